"""The decorators with which a vendor's module declares checks, and the checks that they make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from conformance.checks.custom import sweep as template
from conformance.checks.custom.operators import dtypes_of
from conformance.checks.kinds.samples import GraphSharing, SampleCheck
from conformance.checks.templates.size_sweep import Builder
from conformance.config.errors import suggestion
from conformance.config.families import CUSTOM
from conformance.execution.check import Explanation, register_custom
from conformance.execution.sample_source import Body, Samples
from conformance.model import MODE_NAMES, Case, Mode
from conformance.numerics.dtypes import DType
from conformance.samples.generator import SPECIAL_VALUES, InputGenerator
from conformance.samples.sample import Operator

_BASIS = "the vendor's formula for its operator"
_WORDING = {"the kit's own formula": "the derived formula", "PyTorch on": "the formula on"}


@dataclass(frozen=True, kw_only=True)
class CustomCheck(SampleCheck):
    """A check of one custom operator."""

    def explain(self, case: Case, device_type: str) -> Explanation:
        explanation = super().explain(case, device_type)
        reference = explanation.reference
        for usual, own in _WORDING.items():
            reference = reference.replace(usual, own)
        return replace(explanation, reference=reference)


def check(
    *ops: Operator,
    dtypes: Sequence[torch.dtype] | None = None,
    modes: Sequence[str] = MODE_NAMES,
) -> Callable[[Body], Body]:
    """Declare a check with a case for each operator, each of its dtypes and each mode.

    The body takes the operator and an InputGenerator, and yields calls. Its name is the check's,
    and its docstring the claim.
    """
    _require_operators("check", ops)
    chosen = _modes(modes)

    def decorate(body: Body) -> Body:
        if body.__name__ in template.NAMES:
            raise ValueError(f"{body.__name__!r} is the name of one of the kit's checks; rename it")
        for op in ops:
            own = op if dtypes is None else replace(op, dtypes=dtypes_of(dtypes))
            _add(body, own, own.dtypes, chosen, body.__module__)
        return body

    return decorate


def sweep(
    *ops: Operator,
    gradients: Sequence[int] = (),
    smallest: int = 1,
    largest: int = 8193,
    special_values: Sequence[float] = SPECIAL_VALUES,
    modes: Sequence[str] = MODE_NAMES,
) -> Callable[[Builder], Builder]:
    """Declare the kit's checks of lengths, layouts, scales, special values and gradients.

    The body takes the operator, an InputGenerator and a length `n` from `smallest` to `largest`,
    and yields at least one call. `gradients` lists the positions, among a call's tensors, of those
    to differentiate by.
    """
    _require_operators("sweep", ops)
    chosen = _modes(modes)
    if not 1 <= smallest <= template.USUAL_LENGTH <= largest:
        raise ValueError(
            f"the lengths must start at 1 or more and include {template.USUAL_LENGTH}, "
            f"and cannot go from {smallest} to {largest}"
        )

    def decorate(build: Builder) -> Builder:
        for op in ops:
            row = template.row(op, _yielding(build), tuple(gradients), smallest, largest)
            for body, dtypes, offered in template.checks(row, special_values):
                own = [mode for mode in chosen if mode in offered]
                _add(body, op, dtypes, own, build.__module__)
        return build

    return decorate


def _add(
    body: Body, op: Operator, dtypes: Sequence[DType], modes: Sequence[Mode], module: str
) -> None:
    check = CustomCheck(
        family=CUSTOM,
        body=body,
        ops=[op],
        dtypes=dtypes,
        modes=modes,
        basis=_BASIS,
        sharing=GraphSharing.NONE,
        only=lambda _: True,
        options=CUSTOM.options,
        declared_in=module,
    )
    register_custom(check)


def _yielding(build: Builder) -> Builder:
    """Make the builder raise where it yields no call, which would leave a length untested."""

    def checked(op: Operator, data: InputGenerator, n: int) -> Samples:
        samples = iter(build(op, data, n))
        if (first := next(samples, None)) is None:
            raise ValueError(f"{build.__name__} yields no call for n = {n}")
        yield first
        yield from samples

    return checked


def _require_operators(decorator: str, ops: Sequence[Operator]) -> None:
    if not ops or not all(isinstance(op, Operator) and op.formula for op in ops):
        raise TypeError(f"@{decorator}(...) takes one or more results of `operator(...)`")


def _modes(names: Sequence[str]) -> list[Mode]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in MODE_NAMES:
            raise ValueError(f"unknown mode {name!r}; {suggestion(name, MODE_NAMES)}")
    return [*map(Mode, names)]
