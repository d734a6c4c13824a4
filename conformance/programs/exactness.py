"""Finds whether a line is exact, and what a rounding error in its operands can do to it."""

from __future__ import annotations

import torch

from conformance.numerics.dtypes import DType
from conformance.programs import runtime, source
from conformance.programs.program import Line
from conformance.programs.state import CPU, State, finite, largest, refusals
from conformance.programs.step import Continuity, Rounding

_FINEST_FRACTION = 4  # an exact value has at most this many bits after the point
_KINK_MARGIN = 1000  # in roundings of the program's largest value


def operands_fit(state: State, line: Line, precision: DType) -> bool:
    """Return whether the operands, and any partial sum of them, need no rounding."""
    tensors = {name: state.wide[name].detach() for name in line.operands}
    fractions = [*map(_fraction_bits, tensors.values())]
    if not all(_fits(t, bits, precision) for t, bits in zip(tensors.values(), fractions)):  # noqa: B905
        return False
    if line.step.rounding is not Rounding.IN_SUMS:
        return True
    magnitudes = {name: t if t.dtype is torch.bool else t.abs() for name, t in tensors.items()}
    with refusals():
        sums = eval(source.in_float64(line.text), source.namespace(CPU) | magnitudes)
    return _fits(sums, sum(fractions) + max(fractions), precision)  # an operand may be squared


def is_exact(state: State, name: str, precision: DType) -> bool:
    wide = state.wide[name].detach()
    own = state.tensor(name).detach().to(wide.dtype)
    is_same = bool(((own == wide) | (own.isnan() & wide.isnan())).all())
    return is_same and _fits(wide, _fraction_bits(wide), precision)


def tolerates_rounding(state: State, line: Line, precision: DType) -> bool:
    """Return whether small errors in the operands change the line's results only a little."""
    continuity = line.step.continuity
    if continuity is not Continuity.KINKED or not state.program.is_training:
        return continuity is not Continuity.JUMPS
    if not line.step.has_result:
        return False
    scale = max(largest(state.wide[name]) for name in state.variables)
    margin = _KINK_MARGIN * precision.eps * max(scale, 1)
    above, below = (_gradients(state, line, shift) for shift in (margin, -margin))
    return all(map(torch.equal, above, below))


def _gradients(state: State, line: Line, shift: float) -> list[torch.Tensor]:
    """Return one line's gradients, with each element moved by its own share of `shift`."""
    generator, names = torch.Generator().manual_seed(0), source.namespace(CPU)
    for name in line.operands:
        x = state.wide[name].detach().double()
        shares = torch.rand(x.shape, dtype=x.dtype, generator=generator)
        names[name] = (x + shift * shares).requires_grad_()
    with refusals():
        result = eval(source.in_float64(line.text), names)
        return list(runtime.gradients([result], [names[n] for n in line.operands], seeds=[0]))


def _fraction_bits(tensor: torch.Tensor) -> int:
    """Return how many bits after the point the values need, or more than any dtype has."""
    if not tensor.is_floating_point():
        return 0
    values = finite(tensor)
    whole = (bits for bits in range(_FINEST_FRACTION + 1) if not (values * 2**bits).frac().any())
    return next(whole, 64)


def _fits(tensor: torch.Tensor, fraction_bits: int, precision: DType) -> bool:
    """Return whether the values fit the type with a bit to spare, for a compiler's rewrites."""
    return bool(max(largest(tensor), 1) * 2.0**fraction_bits <= 2 ** (precision.digits - 1))
