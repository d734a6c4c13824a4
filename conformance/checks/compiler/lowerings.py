"""Checks of every operator in torch's OpInfo database, compiled, forward and backward.

Each call costs a kernel, so an operator gets only a few. The family `lowerings` has the modes and
dtypes that show most for their compile time, and `more_lowerings` has the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

from conformance.checks.compiler import options, variations, wrappers
from conformance.checks.compiler.traceable import is_declined, is_traced, traced_entries
from conformance.checks.kinds.samples import GraphSharing, Samples, check
from conformance.checks.ops.opinfo import gradient_samples, has_gradient, operators, samples_of
from conformance.devices.graph import signature
from conformance.model import Case, Mode
from conformance.numerics import tolerances
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT8, UINT8
from conformance.opinfo import overrides
from conformance.opinfo.database import Entry
from conformance.opinfo.oracle import is_valid, raw_outputs
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

_MOST_CANDIDATES = 96  # of the samples of one variant
_MANY_OPERANDS = 6
# The gradients of these are long chains of library calls, with a small kernel between each two.
_FROM_LIBRARIES = f"{overrides.LINEAR_ALGEBRA} fft.* stft istft ormqr *_lowrank"
_DIVIDE_BY_A_SIZE = "*mean var std nn.functional.*_norm nn.functional.*avg_pool2d *mse_loss"
# Their mask must be bool. Eager mode does not check that, so it would accept an invalid mix.
_UNCHECKED_MASK = "_unsafe_masked_index*"
# Their samples give equal values for equal indices. With other values, the result is open.
_REPEATS_INDICES = "nn.functional.max_unpool?d"
_STATIC_ONLY = "histogram histogramdd"  # with symbolic sizes, PyTorch runs them eagerly on purpose
_NOT_SUMMED = "chalf"  # the CPU has no sum of its result
_RESTATED = "masked.* __r*__ *_copy"  # these reach a compiler as other operators of the database


def _chosen(samples: list[Sample], data: InputGenerator, most: int) -> list[Sample]:
    """Choose the samples that cover the options, among those that PyTorch traces.

    Only float32 with static sizes takes more than one.
    """
    most = most if (data.mode, data.dtype) == (Mode.COMPILED, FLOAT32) else 1
    covering = options.covering(samples[:_MOST_CANDIDATES], data.dtype, _is_usable)
    return list(islice(covering, most))


def _is_usable(sample: Sample) -> bool:
    """Return whether the CPU accepts the call, its result is not empty, and PyTorch traces it."""
    outputs = documented(sample.expectation()) if is_valid(sample) else ()
    return any(each.value.size for each in outputs) and not is_declined(sample)


def _first(samples: Iterable[Sample], count: int = 1) -> Samples:
    return islice(filter(_is_usable, samples), count)


def _at_two_sizes(
    sample: Sample, data: InputGenerator, calls_of: Callable[[Sample], Iterable[Sample]]
) -> Samples:
    """Yield the sample's call with symbolic sizes, and a smaller one that fits the same kernel."""
    for call in calls_of(sample):
        first = variations.with_symbolic_sizes(call, step=0)
        yield first
        for cut in _first(variations.with_other_sizes(sample, data.dtype)):
            for smaller in calls_of(cut):
                if smaller.grad_output and call.grad_output:
                    smaller = smaller.backward(
                        smaller.grad_output.laid_out(call.grad_output.layout)
                    )
                second = variations.with_symbolic_sizes(smaller, step=1)
                if signature(second) == signature(first):
                    yield second


def _in_order_of_size(calls: Samples) -> Samples:
    """Put the calls at the first sizes before the others, since the graph is built from them."""
    yield from sorted(calls, key=lambda call: call.step)


def forward(op: Operator, data: InputGenerator) -> Samples:
    """Compiled, the operator gives the right values, dtypes, strides and aliasing.

    That holds for each option, for mixed dtypes and layouts, for sizes of 1, for special values,
    and for operands that are constants of the graph.
    """
    return _in_order_of_size(_forward_of_each_variant(op, data))


def _forward_of_each_variant(op: Operator, data: InputGenerator) -> Samples:
    for entry, samples in samples_of(op, data):
        if is_traced(entry) and (chosen := _chosen(samples, data, most=3)):
            for sample in _forward_calls(entry, chosen, samples, data):
                is_open = variations.has_rival_orders(sample)
                # An operator that computes, such as dropout, never promises to return its input.
                may_view = _is_exact(entry)
                yield replace(sample, strides="" if is_open else "eager", keeps_views=may_view)


def _forward_calls(
    entry: Entry, chosen: list[Sample], samples: list[Sample], data: InputGenerator
) -> Samples:
    def laid_out(sample: Sample) -> Sample:
        is_fixed = overrides.selects(overrides.DEPENDS_ON_STORAGE, entry)
        return sample if is_fixed else variations.in_mixed_layouts(sample, data)

    best = chosen[0]
    if data.mode is Mode.DYNAMIC:
        yield from _at_two_sizes(best, data, lambda sample: [sample])
        return
    for sample in chosen:
        sample = sample if data.dtype is FLOAT32 and sample is not best else laid_out(sample)
        yield sample
        if not overrides.selects(_REPEATS_INDICES, entry):
            yield from variations.with_special_values(sample, data)
    # The sample with the most operands has the optional ones too.
    fullest = max(
        [*chosen, *_first(sorted(samples, key=_fullness, reverse=True))],
        key=lambda sample: min(len(variations.data_operands(sample, data.dtype)), _MANY_OPERANDS),
    )
    if not (data.dtype is BOOL and overrides.selects(_UNCHECKED_MASK, entry)):
        mixes = variations.in_mixed_dtypes(fullest, data.dtype)
        yield from _first(mixes, 2 if data.dtype.accumulator is not data.dtype else 1)
    if data.dtype is FLOAT32:
        yield from _first(variations.with_a_size_of_one(chosen[-1], data))
    if data.dtype.accumulator is data.dtype:
        yield from _first(_on_constants(entry, best, data))


def _fullness(sample: Sample) -> tuple[int, ...]:
    is_filled, *rest = options.worth(sample)
    return is_filled, len(sample.operands), *rest


def _on_constants(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """Yield the sample with its data made in the graph: all of it, or all but the first operand."""
    operands = [x for x in variations.data_operands(sample, data.dtype) if x.values.size]
    constants = operands[1:] if len(operands) > 1 and data.choice([True, False]) else operands
    if constants and not overrides.selects(
        f"{overrides.LINEAR_ALGEBRA} {overrides.DEPENDS_ON_STORAGE}", entry
    ):
        yield wrappers.with_constants(sample, constants)


def gradients(op: Operator, data: InputGenerator) -> Samples:
    """The compiled backward pass gives the right gradients, for a loss outside the graph."""
    return _in_order_of_size(_gradient_calls(op, data, lambda sample: sample, most=2))


def summed_gradients(op: Operator, data: InputGenerator) -> Samples:
    """The compiled backward pass gives the right gradients, for a sum inside the graph."""
    return _in_order_of_size(_gradient_calls(op, data, wrappers.summed, most=1))


def _gradient_calls(
    op: Operator, data: InputGenerator, wrap: Callable[[Sample], Sample], most: int
) -> Samples:
    for entry, samples in samples_of(op, data, backward=True):
        if not _is_differentiated(entry):
            continue
        calls_of = partial(_gradient_call, entry, data, wrap)
        for sample in _chosen([each for each in samples if each.grad_inputs], data, most):
            is_symbolic = data.mode.has_symbolic_sizes
            yield from _at_two_sizes(sample, data, calls_of) if is_symbolic else calls_of(sample)


def _gradient_call(
    entry: Entry, data: InputGenerator, wrap: Callable[[Sample], Sample], sample: Sample
) -> Samples:
    """Yield the gradient of the sample's first result that has one."""
    wrapped = wrap(sample)
    for backward in islice(gradient_samples(entry, wrapped, data), 1):
        has_several_results = len(raw_outputs(wrapped)) > 1
        yield wrappers.with_one_result(backward) if has_several_results else backward


def _is_differentiated(entry: Entry) -> bool:
    return is_traced(entry) and has_gradient(entry)


def _is_usual(case: Case) -> bool:
    """Return whether the case is among those most likely to show a defect, for what they cost."""
    is_static, entries = case.mode is Mode.COMPILED, traced_entries(case.op)
    if case.check.endswith(".forward"):
        return is_static and case.dtype in ("float32", "float16", "int8", "bool")
    if case.dtype != "float32" or overrides.selects(_FROM_LIBRARIES, entries[0]):
        return False
    # Symbolic sizes and an expanded gradient mostly change how a kernel indexes its operands.
    is_indexed = any(map(_moves_values, entries))
    if case.check.endswith(".summed_gradients"):
        return is_static and is_indexed
    return is_static or is_indexed or overrides.selects(_DIVIDE_BY_A_SIZE, entries[0])


def _moves_values(entry: Entry) -> bool:
    if entry.kind or overrides.selects(_RESTATED, entry):
        return False
    return _is_exact(entry) or overrides.selects("*scatter* index_* put", entry)


def _is_exact(entry: Entry) -> bool:
    return overrides.bound_of(entry, tolerances.normwise) is tolerances.exact


def _is_further(case: Case) -> bool:
    """Return whether the case is of `more_lowerings`. Only float32 has symbolic sizes."""
    entry = traced_entries(case.op)[0]
    if _is_usual(case):
        return False
    if case.check.endswith(".summed_gradients") and overrides.selects(_NOT_SUMMED, entry):
        return False
    can_be_symbolic = case.dtype == "float32" and not overrides.selects(_STATIC_ONLY, entry)
    return case.mode is Mode.COMPILED or can_be_symbolic


for _family, _only in (("lowerings", _is_usual), ("more_lowerings", _is_further)):
    _check = partial(check, modes=(Mode.COMPILED, Mode.DYNAMIC), only=_only, family=_family)
    _check(*operators(is_traced), dtypes=(FLOAT32, FLOAT16, BFLOAT16, INT8, UINT8, BOOL))(forward)
    for _body, _dtypes in ((gradients, (FLOAT32, BFLOAT16)), (summed_gradients, (FLOAT32,))):
        _check(
            *operators(_is_differentiated),
            dtypes=_dtypes,
            sharing=GraphSharing.CHECK,
            backward=True,
        )(_body)
