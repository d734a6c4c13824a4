"""Derives variants of a sample: other memory layouts, and the in-place and out= forms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from conformance.numerics.approx import documented
from conformance.numerics.layouts import CONJUGATED, DENSE, EXPANDED, STRIDED, Layout
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand, poison
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Sample


def every_layout(
    sample: Sample, layouts: Sequence[Layout] = STRIDED, singly: bool = True
) -> Iterator[Sample]:
    """Yield the sample with all its operands in each layout and, if `singly`, with each alone."""
    for layout in layouts:
        fitting = [x for x in sample.operands if _fits(x, layout, written=x in sample.written)]
        if fitting:
            yield laid_out(sample, layout, fitting)
        if singly and len(fitting) > 1:
            yield from (laid_out(sample, layout, [operand]) for operand in fitting)


def every_form(sample: Sample, layouts: Sequence[Layout] = (DENSE, *STRIDED)) -> Iterator[Sample]:
    """Yield the sample's in-place and out= forms, with the written tensors in each layout."""
    blanks = _blank_outputs(sample) if sample.op.in_place or sample.op.takes_out else []
    forms = [(x.dtype, x.values.shape) for x in leaves(sample.args[:1]) if isinstance(x, Operand)]
    for layout in layouts:
        if sample.op.in_place and forms == [(out.dtype, out.values.shape) for out in blanks]:
            in_place = sample.in_place()
            if all(_fits(target, layout, written=True) for target in in_place.written):
                yield laid_out(in_place, layout, in_place.written)
        if sample.op.takes_out and all(_fits(out, layout, written=True) for out in blanks):
            yield sample.into(*(out.laid_out(layout) for out in blanks))


def mixed(sample: Sample, data: InputGenerator, expands: bool = True) -> Iterator[Sample]:
    """Yield the sample with a random layout per operand, then an in-place or out= form of it."""
    layouts = [layout for layout in (DENSE, *data.layouts) if expands or layout is not EXPANDED]
    drawn = {
        x: x.laid_out(
            data.choice([each for each in layouts if _fits(x, each, x in sample.written)])
        )
        for x in sample.operands
    }
    yield (sample := sample.replacing(drawn))
    if forms := [*optional_forms(sample, [data.choice(data.targets)])]:
        yield data.choice(forms)


def optional_forms(sample: Sample, layouts: Sequence[Layout] = (DENSE,)) -> Iterator[Sample]:
    """Yield the samples of `every_form`, which a device may reject if the CPU rejects them too."""
    return (replace(form, may_be_rejected=True) for form in every_form(sample, layouts))


def overwriting(sample: Sample, operands: Sequence[Operand]) -> Iterator[Sample]:
    """Yield out= forms that write into each of `operands` with the result's dtype and shape."""
    blanks = _blank_outputs(sample)
    if not sample.op.takes_out:
        return
    for out in blanks[:1]:
        fitting = [
            x for x in operands if (x.dtype, x.values.shape) == (out.dtype, out.values.shape)
        ]
        yield from (replace(sample.into(x), may_be_rejected=True) for x in fitting)


def laid_out(sample: Sample, layout: Layout, operands: Sequence[Operand]) -> Sample:
    return sample.substituted(lambda x: x.laid_out(layout) if x in operands else x)


def _fits(operand: Operand, layout: Layout, written: bool) -> bool:
    if layout is CONJUGATED and not operand.dtype.is_complex:
        return False
    return operand.ndim >= layout.min_dims and not (written and layout in (EXPANDED, CONJUGATED))


def _blank_outputs(sample: Sample) -> list[Operand]:
    """Return an out= operand for each output, poisoned so that unwritten elements show."""
    outputs = documented(sample.expectation())
    return [Operand.of(poison(e.value.shape, e.dtype), e.dtype) for e in outputs]
