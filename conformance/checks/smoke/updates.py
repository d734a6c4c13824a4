"""Checks of what a training step does after its backward pass."""

from __future__ import annotations

from conformance.checks.core import max_norm, optimizers
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator

_SHAPES: list[tuple[int, ...]] = [(5, 67), (3,)]


@check(optimizers.ADAMW, optimizers.SGD, modes=EAGER, basis="the optimizer's documentation")
def steps(op: Operator, data: InputGenerator) -> Samples:
    """A step updates the parameters and the state as documented: plain, foreach and fused."""
    settings = optimizers.SGD_SETTINGS if op is optimizers.SGD else optimizers.ADAM_SETTINGS
    for form, options in {
        "plain": settings[0],
        "fused": settings[0],
        "foreach": settings[1],
    }.items():
        forms = {name: name == form for name in ("foreach", "fused")}
        yield optimizers.step(op, data, _SHAPES, options | forms)


@check(max_norm.CLIP, modes=EAGER)
def clipping(op: Operator, data: InputGenerator) -> Samples:
    """Gradients are scaled by their total norm, which is returned. Below max_norm none changes."""
    for scale in (1, 2.0**-9):
        yield op([data.nonzero(*shape) * scale for shape in _SHAPES], 1.5)
    yield op([data.nonzero(*shape) for shape in [(3,), (0,), *_SHAPES]], 1.5)
