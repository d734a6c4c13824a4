"""Records how a device treats the invalid calls whose refusal PyTorch does not promise."""

from __future__ import annotations

from functools import partial
from itertools import islice

from conformance.checks.errors import spoiling
from conformance.checks.kinds.refusals import InvalidCalls
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.opinfo import a_plain_call, checks_its_shapes, operators, samples_of
from conformance.numerics.dtypes import FLOAT32
from conformance.opinfo import overrides
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator

_BASIS = "what PyTorch's own devices do; a difference is only recorded"
# The CPU checks the indices of these. With others, such as pivots, it reads where it is told.
_INDEXING = """
    __getitem__ gather index_add index_copy index_fill index_put index_reduce index_select put
    scatter scatter_add scatter_reduce take take_along_dim nn.functional.cross_entropy
    nn.functional.embedding nn.functional.embedding_bag nn.functional.nll_loss
"""


@check(
    *operators(checks_its_shapes), dtypes=[FLOAT32], modes=EAGER, kind=InvalidCalls, basis=_BASIS
)
def arguments(op: Operator, data: InputGenerator) -> Samples:
    """A wrong dimension, shape, device or out= is refused, and a valid call then works."""
    spoilers = [spoiling.dim_out_of_range, spoiling.misfit, spoiling.overlapping_target]
    spoilers += [] if data.device_type == "cpu" else [spoiling.on_two_devices]
    for _, samples in samples_of(op, data):
        for spoiler in spoilers:
            yield from spoiling.spoiled(samples, spoiler)
        yield from a_plain_call(samples)


@check(
    *operators(partial(overrides.selects, _INDEXING)),
    dtypes=[FLOAT32],
    modes=EAGER,
    kind=InvalidCalls,
    basis=_BASIS,
)
def indices(op: Operator, data: InputGenerator) -> Samples:
    """An index that is out of range is refused, if only by an assertion in the kernel."""
    for _, samples in islice(samples_of(op, data), 1):
        yield from spoiling.spoiled(samples, spoiling.index_out_of_range, most=1)
