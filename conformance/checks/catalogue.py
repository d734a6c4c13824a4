"""Lists the cases of a level, and the groups of them that share a compiled graph."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from conformance.config.batches import batch_of
from conformance.config.families import FAMILIES, families_up_to
from conformance.execution.check import Check, GraphSharing, checks_of
from conformance.model import MODES, Case, Mode
from conformance.numerics.dtypes import DTYPES

# The dtypes that a check with the option `few_compiled_dtypes` compiles.
FEW_COMPILED_DTYPES = {
    Mode.COMPILED: ("float32", "bfloat16", "int8", "uint8", "int16", "int32", "int64", "bool"),
    Mode.DYNAMIC: ("float32", "float16", "int32", "int64", "bool"),
}
_MOST_OPERATORS_IN_A_GRAPH = 32


@cache
def catalogue(level: str = "core", device_type: str = "cpu") -> dict[Case, Check]:
    """Map every case of the level to its check. Eager cases come first, and batches are whole."""
    checks = {
        case: check
        for family in families_up_to(level)
        for check in checks_of(family)
        for case in check.cases()
        if _is_offered(case, check, device_type)
    }
    order = {name: n for names in (MODES, FAMILIES, DTYPES) for n, name in enumerate(names)}

    def position(case: Case) -> tuple[int, int, str, int]:
        return order[case.mode], order[case.family], batch_of(case), order[case.dtype]

    return {case: checks[case] for case in sorted(checks, key=position)}


def _is_offered(case: Case, check: Check, device_type: str) -> bool:
    """Return whether the check's options, and OpInfo if they ask for it, allow the case's dtype."""
    compiles_few = check.options.few_compiled_dtypes and case.mode.is_compiled
    if compiles_few and case.dtype not in FEW_COMPILED_DTYPES[case.mode]:
        return False
    if not check.options.opinfo_dtypes:
        return True
    from conformance.opinfo import database  # takes seconds, and the core level does not need it

    return case.dtype in database.dtypes(case.op, device_type, check.backward)


def groups(level: str = "core", device_type: str = "cpu") -> dict[str, str]:
    """Map each case's id to the name of the group of cases that may share its compiled graph."""
    found = {}
    operators: dict[str, dict[str, int]] = defaultdict(dict)
    for case, check in catalogue(level, device_type).items():
        sharing = check.graph_sharing(case)
        group = batch_of(case)
        if sharing is GraphSharing.CHECK:
            group = f"{group} {check.name}"
        number = operators[group].setdefault(case.op, len(operators[group]))
        if part := number // _MOST_OPERATORS_IN_A_GRAPH:
            group = f"{group} {part}"
        found[case.id] = case.id if sharing is GraphSharing.NONE else group
    return found
