"""The interface between a check and the worker that runs it, and the registry of checks.

Each kind of check, under `conformance.checks.kinds`, is a subclass of `Check`. The worker knows
no more than this file, and the other processes no more than `conformance.config.families`.
"""

from __future__ import annotations

import importlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from conformance.config.families import CUSTOM, FAMILIES, families_up_to, family_of
from conformance.config.family import CheckOptions, Family
from conformance.config.script_request import ScriptRequest
from conformance.model import LEVELS, Case, Diagnosis

if TYPE_CHECKING:  # these load torch, which pytest's own process must not
    from conformance.execution.context import Context
    from conformance.judging.judge import Judge
    from conformance.judging.rules import Rules

_PACKAGE = "conformance.checks"


class GraphSharing(Enum):
    """Says which other cases a compiled case may share a graph with."""

    BATCH = auto()  # any case of the same batch
    # Only cases of the same check. A backward pass or a changing scalar would alter how other
    # checks' calls compile.
    CHECK = auto()
    NONE = auto()  # each case gets its own graph


@dataclass(frozen=True)
class Explanation:
    """What `conformance explain` says of one case, beside its check's claim."""

    basis: str
    reference: str
    bound: str
    calls: list[str]


@dataclass(frozen=True, kw_only=True)
class Check(ABC):
    """Tests one claim about PyTorch, in a case for each operator, dtype and mode."""

    family: Family
    body: Callable[..., Any]  # its name is the check's, and its docstring the claim
    options: CheckOptions = field(default_factory=CheckOptions)
    basis: str = ""  # the claim's source; if empty, it follows from the kind of reference
    backward: bool = False  # whether it needs the operator's gradient
    declared_in: str = ""  # for a custom check, the vendor's module

    @property
    def name(self) -> str:
        return f"{self.family.name}.{self.body.__name__}"

    @property
    def claim(self) -> str:
        """The first paragraph of the body's docstring."""
        return " ".join((inspect.getdoc(self.body) or "").partition("\n\n")[0].split())

    @abstractmethod
    def cases(self) -> Iterator[Case]:
        """Yield all the check's cases, whatever the device supports."""

    def graph_sharing(self, case: Case) -> GraphSharing:
        return GraphSharing.NONE

    @abstractmethod
    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        """Run one eager case, or compiled ones in one graph, and return a judge for each.

        The first case belongs to this check; the others may belong to other checks. The worker
        watches the whole call for CPU fallbacks.
        """

    def follow_up(self, judge: Judge, context: Context) -> None:  # noqa: B027
        """Do further work for a case after `run`.

        The worker does not watch this for CPU fallbacks, so use `context.watching_fallbacks` around
        the calls under test.
        """

    @abstractmethod
    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        """Write the script that reproduces a failure, without touching the device."""

    def shrink(self, request: ScriptRequest, rules: Rules) -> str:
        """Write as small a script as still fails on the device."""
        return self.transcribe(request, rules)

    def diagnose(self, request: ScriptRequest, rules: Rules) -> Diagnosis | None:
        """Try the failure in other ways on the device, if this kind of check can."""
        return None

    @abstractmethod
    def explain(self, case: Case, device_type: str) -> Explanation:
        """Describe a case, without a device."""


_CHECKS: dict[str, Check] = {}
_CUSTOM_CHECKS: dict[Case, Check] = {}  # by case, since several operators have a check of one name


def register(check: Check) -> None:
    """Add one of the kit's checks. None can be replaced, whatever a profile imports."""
    if _CHECKS.setdefault(check.name, check) is not check:
        raise ValueError(f"the kit already has the check {check.name}, which cannot be replaced")


def register_custom(check: Check) -> None:
    for case in check.cases():
        if (first := _CUSTOM_CHECKS.setdefault(case, check)) is not check:
            raise ValueError(f"{first.declared_in} has already declared {case.id}")


def registered_checks() -> list[Check]:
    """List the kit's checks that have been imported so far."""
    return [*_CHECKS.values()]


def custom_checks() -> dict[Case, Check]:
    """Map each case that a vendor's modules have declared so far to its check."""
    return dict(_CUSTOM_CHECKS)


def checks_of(family: Family) -> list[Check]:
    """Import the family's module, which registers its checks, and list them."""
    importlib.import_module(f"{_PACKAGE}.{family.module}")
    return [check for check in _CHECKS.values() if check.family is family]


def check_of(case: Case) -> Check:
    """Return the check that the case belongs to, importing its family if need be."""
    if family_of(case) is CUSTOM:
        return _CUSTOM_CHECKS[case.plain]
    importlib.import_module(f"{_PACKAGE}.{family_of(case).module}")
    return _CHECKS[case.check]


def family_for(body: Callable[..., Any], name: str = "") -> Family:
    """Find the family of that name, or else the one whose module defines the body."""
    if name:
        return FAMILIES[name]
    for family in families_up_to(LEVELS[-1]):
        if body.__module__ == f"{_PACKAGE}.{family.module}":
            return family
    raise LookupError(f"{body.__module__} needs a row in conformance/config/families.py")
