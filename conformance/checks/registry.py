"""The `check` decorator, and the catalogue of cases that it builds."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from conformance.model import MODES, Case
from conformance.numerics.data import Data
from conformance.numerics.dtypes import DTYPES, EVERY_DTYPE, DType
from conformance.numerics.trial import Operator, Trial

FAMILIES = ("max_norm", "welford", "extremes", "totals", "arithmetic", "optimizers")

EAGER = ("eager",)
STATIC = ("eager", "compiled")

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

    @property
    def claim(self) -> str:
        """The first paragraph of the body's docstring."""
        return " ".join((inspect.getdoc(self.body) or "").partition("\n\n")[0].split())

    def cases(self) -> Iterator[Case]:
        for op in self.ops:
            for dtype in self.dtypes:
                if dtype in op.dtypes:
                    yield from (Case(self.name, op.name, dtype.name, m) for m in self.modes)

    def trials(self, case: Case) -> Trials:
        (op,) = (op for op in self.ops if op.name == case.op)
        trials = self.body(op, Data(case))
        return trials if case.mode == "eager" else map(op.traced, trials)


_CHECKS: dict[str, Check] = {}


def check(
    *ops: Operator,
    dtypes: Sequence[DType] = EVERY_DTYPE,
    modes: Sequence[str] = MODES,
    basis: str = "the operator's documentation",
    apart: bool = False,
) -> Callable[[Body], Body]:
    """Make a case for each operator, mode, and dtype that the operator takes.

    The body yields calls of the operator. The runner makes each one, holds its outputs against
    the operator's reference, and sees that it changed no other memory.

    `apart` keeps its cases out of other checks' graphs: a backward pass or a changing scalar
    would alter how those compile.
    """

    def register(body: Body) -> Body:
        name = f"{body.__module__.rpartition('.')[2]}.{body.__name__}"
        _CHECKS[name] = Check(name, body, ops, dtypes, modes, basis, apart)
        return body

    return register


@cache
def catalogue() -> dict[Case, Check]:
    """Every case, with those of one batch side by side and the eager ones first."""
    for family in FAMILIES:
        importlib.import_module(f"conformance.checks.{family}")
    checks = {case: check for check in _CHECKS.values() for case in check.cases()}

    def place(case: Case) -> tuple[int, int, str, int]:
        dtype = list(DTYPES).index(case.dtype)
        return MODES.index(case.mode), FAMILIES.index(case.family), case.batch, dtype

    return {case: checks[case] for case in sorted(checks, key=place)}


def groups() -> dict[str, str]:
    """For the id of each case, the group of cases that may share a graph with it."""
    return {
        case.id: f"{case.batch} {check.name}" if check.apart else case.batch
        for case, check in catalogue().items()
    }
