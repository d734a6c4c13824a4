"""The `check` decorator, and the catalogue of cases that it builds."""

from __future__ import annotations

import importlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from conformance.model import FAMILIES_OF, LEVEL_OF, LEVELS, MODES, Case
from conformance.numerics.data import Data
from conformance.numerics.dtypes import DTYPES, EVERY_DTYPE, DType
from conformance.numerics.trial import Operator, Trial

FAMILIES = tuple(LEVEL_OF)

EAGER = ("eager",)
STATIC = ("eager", "compiled")
# Each kernel takes a compiler's time, so at the full level it gets these dtypes.
TRACED_DTYPES = {
    "compiled": ("float32", "bfloat16", "int8", "uint8", "int16", "int32", "int64", "bool"),
    "dynamic": ("float32", "float16", "int32", "int64", "bool"),
}
_MOST_OPERATORS_IN_A_GRAPH = 32

Trials = Iterator[Trial]
Body = Callable[[Operator, Data], Trials]


@dataclass(frozen=True)
class Check:
    name: str
    body: Body
    ops: Sequence[Operator]
    dtypes: Sequence[DType]
    modes: Sequence[str]
    basis: str
    apart: bool
    alone: Callable[[Case], bool]
    backward: bool
    only: Callable[[Case], bool]

    @property
    def claim(self) -> str:
        """The first paragraph of the body's docstring."""
        return " ".join((inspect.getdoc(self.body) or "").partition("\n\n")[0].split())

    def cases(self) -> Iterator[Case]:
        for op in self.ops:
            for dtype in self.dtypes:
                if dtype in op.dtypes:
                    cases = (Case(self.name, op.name, dtype.name, mode) for mode in self.modes)
                    yield from filter(self.only, cases)

    def trials(self, case: Case, device_type: str = "cpu") -> Trials:
        (op,) = (op for op in self.ops if op.name == case.op)
        trials = self.body(op, Data(case, device_type))
        if case.mode == "eager":
            return trials
        if case.level != "core":
            trials = (replace(trial, strides="eager") for trial in trials)
        return map(op.traced, trials)


_CHECKS: dict[str, Check] = {}


def check(
    *ops: Operator,
    dtypes: Sequence[DType] = EVERY_DTYPE,
    modes: Sequence[str] = MODES,
    basis: str = "the operator's documentation",
    apart: bool = False,
    alone: bool | Callable[[Case], bool] = False,
    backward: bool = False,
    only: Callable[[Case], bool] = lambda _: True,
    family: str = "",
) -> Callable[[Body], Body]:
    """Make a case for each operator, mode, and dtype that the operator takes.

    The body yields calls of the operator. The runner makes each one, holds its outputs against
    the operator's reference, and sees that it changed no other memory.

    `apart` keeps its cases out of other checks' graphs: a backward pass or a changing scalar
    would alter how those compile. `alone` gives each case, or those that it selects, a graph to
    itself. `backward` leaves out the dtypes in which the device has no gradient, and `only` any
    other cases. `family` is for a driver that serves several, and is otherwise the name of the
    body's module.
    """

    def register(body: Body) -> Body:
        name = f"{family or body.__module__.rpartition('.')[2]}.{body.__name__}"
        solo = alone if callable(alone) else lambda _: alone
        _CHECKS[name] = Check(name, body, ops, dtypes, modes, basis, apart, solo, backward, only)
        return body

    return register


def check_of(case: Case) -> Check:
    importlib.import_module(f"conformance.checks.{case.family}")
    return _CHECKS[case.check]


@cache
def catalogue(level: str = "core", device_type: str = "cpu") -> dict[Case, Check]:
    """Every case, with those of one batch side by side and the eager ones first.

    Above the core level, the installed torch says which dtypes an operator has on the device.
    """
    levels = LEVELS[: LEVELS.index(level) + 1]
    families = [family for each in levels for family in FAMILIES_OF[each]]
    for family in families:
        importlib.import_module(f"conformance.checks.{family}")
    checks = {
        case: check
        for check in _CHECKS.values()
        if check.name.partition(".")[0] in families
        for case in check.cases()
        if case.level == "core" or _is_offered(case, check, device_type)
    }
    order = {name: n for names in (MODES, FAMILIES, DTYPES) for n, name in enumerate(names)}

    def place(case: Case) -> tuple[int, int, str, int]:
        return order[case.mode], order[case.family], case.batch, order[case.dtype]

    return {case: checks[case] for case in sorted(checks, key=place)}


def _is_offered(case: Case, check: Check, device_type: str) -> bool:
    from conformance.operators import database

    if case.level == "full" and case.dtype not in TRACED_DTYPES.get(case.mode, [case.dtype]):
        return False
    return case.dtype in database.dtypes(case.op, device_type, check.backward)


def groups(level: str = "core", device_type: str = "cpu") -> dict[str, str]:
    """For the id of each case, the group of cases that may share a graph with it."""
    found = {}
    operators: dict[str, dict[str, int]] = defaultdict(dict)
    for case, check in catalogue(level, device_type).items():
        group = f"{case.batch} {check.name}" if check.apart else case.batch
        number = operators[group].setdefault(case.op, len(operators[group]))
        part = number // _MOST_OPERATORS_IN_A_GRAPH
        found[case.id] = case.id if check.alone(case) else f"{group} {part}" if part else group
    return found
