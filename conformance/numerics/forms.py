"""Strategies that turn one trial into others with the same answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from conformance.numerics.approx import documented
from conformance.numerics.data import Data
from conformance.numerics.layouts import CONJUGATED, DENSE, EXPANDED, STRIDED, Layout
from conformance.numerics.operand import Operand, poison
from conformance.numerics.trial import Trial, leaves


def every_layout(
    trial: Trial, layouts: Sequence[Layout] = STRIDED, singly: bool = True
) -> Iterator[Trial]:
    """All the operands in each layout and, if `singly`, one at a time too."""
    for layout in layouts:
        fitting = [x for x in trial.operands if _fits(x, layout, written=x in trial.written)]
        if fitting:
            yield laid_out(trial, layout, fitting)
        if singly and len(fitting) > 1:
            yield from (laid_out(trial, layout, [operand]) for operand in fitting)


def every_form(trial: Trial, layouts: Sequence[Layout] = (DENSE, *STRIDED)) -> Iterator[Trial]:
    """The in-place and out= forms that the call has, with their targets in each layout."""
    blanks = _blank_outputs(trial) if trial.op.in_place or trial.op.takes_out else []
    forms = [(x.dtype, x.values.shape) for x in leaves(trial.args[:1]) if isinstance(x, Operand)]
    for layout in layouts:
        if trial.op.in_place and forms == [(out.dtype, out.values.shape) for out in blanks]:
            in_place = trial.in_place()
            if all(_fits(target, layout, written=True) for target in in_place.written):
                yield laid_out(in_place, layout, in_place.written)
        if trial.op.takes_out and all(_fits(out, layout, written=True) for out in blanks):
            yield trial.into(*(out.laid_out(layout) for out in blanks))


def mixed(trial: Trial, data: Data, expands: bool = True) -> Iterator[Trial]:
    """Each operand in a layout of its own, and then a form of that call, all by a seeded draw."""
    layouts = [layout for layout in (DENSE, *data.layouts) if expands or layout is not EXPANDED]
    drawn = {
        x: x.laid_out(data.choice([each for each in layouts if _fits(x, each, x in trial.written)]))
        for x in trial.operands
    }
    yield (trial := trial.replacing(drawn))
    if forms := [*tentative_forms(trial, [data.choice(data.targets)])]:
        yield data.choice(forms)


def tentative_forms(trial: Trial, layouts: Sequence[Layout] = (DENSE,)) -> Iterator[Trial]:
    """As `every_form`, for calls of which PyTorch itself refuses some."""
    return (replace(form, tentative=True) for form in every_form(trial, layouts))


def overwriting(trial: Trial, operands: Sequence[Operand]) -> Iterator[Trial]:
    """The out= form with each of the operands as its target, where that has the result's form."""
    for out in _blank_outputs(trial)[: trial.op.takes_out]:
        fitting = [
            x for x in operands if (x.dtype, x.values.shape) == (out.dtype, out.values.shape)
        ]
        yield from (replace(trial.into(x), tentative=True) for x in fitting)


def laid_out(trial: Trial, layout: Layout, operands: Sequence[Operand]) -> Trial:
    return trial.substituted(lambda x: x.laid_out(layout) if x in operands else x)


def _fits(operand: Operand, layout: Layout, written: bool) -> bool:
    if layout is CONJUGATED and not operand.dtype.is_complex:
        return False
    return operand.ndim >= layout.min_dims and not (written and layout in (EXPANDED, CONJUGATED))


def _blank_outputs(trial: Trial) -> list[Operand]:
    outputs = documented(trial.expectation())
    return [Operand.of(poison(e.value.shape, e.dtype), e.dtype) for e in outputs]
