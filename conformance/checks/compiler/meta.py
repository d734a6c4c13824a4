"""Checks of what each operator's fake or meta kernel tells a compiler: the family `meta`."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from conformance.checks.compiler import options
from conformance.checks.compiler.traceable import is_declined, is_traced
from conformance.checks.kinds.fake_kernels import FakeKernels
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.opinfo import operators, samples_of
from conformance.numerics.dtypes import FLOAT16, FLOAT32, INT8
from conformance.numerics.layouts import CHANNELS_LAST, STEP_SLICED, TRANSPOSED
from conformance.opinfo import overrides
from conformance.opinfo.oracle import is_valid
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_layout

_LAYOUTS = (TRANSPOSED, CHANNELS_LAST, STEP_SLICED)
# How many samples are chosen for their options, and how many at random. The other dtypes mostly
# show the result's dtype, and take one of each.
_IN_FLOAT32 = 4


def _is_usable(sample: Sample) -> bool:
    return is_valid(sample) and not is_declined(sample)


@check(
    *operators(is_traced),
    dtypes=(FLOAT32, FLOAT16, INT8),
    modes=EAGER,
    kind=FakeKernels,
    basis="torch.compile plans memory and indexing from what the fake kernel gives",
)
def forms(op: Operator, data: InputGenerator) -> Samples:
    """The fake kernel gives the shapes, dtypes and strides that the device does."""
    count = _IN_FLOAT32 if data.dtype is FLOAT32 else 1
    for entry, samples in samples_of(op, data):
        if not is_traced(entry):
            continue
        chosen = list(islice(options.covering(samples, data.dtype, _is_usable), count))
        others = (sample for sample in samples if sample not in chosen and _is_usable(sample))
        yield from (*chosen, *islice(others, count))
        if data.dtype is FLOAT32 and not overrides.selects(overrides.DEPENDS_ON_STORAGE, entry):
            for number, sample in enumerate(chosen[:2]):
                singly = number == 0 and len(sample.operands) <= 3
                for variant in every_layout(sample, _LAYOUTS, singly):
                    yield replace(variant, may_be_rejected=True)
