"""Checks of every operator in torch's OpInfo database, on its own samples, against the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from conformance import __version__
from conformance.certificate.minimum import load_minimum
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import scaling
from conformance.numerics import tolerances
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import DTYPES, FLOAT32, FLOATS, WITH_COMPLEX
from conformance.numerics.expected import Anything
from conformance.numerics.layouts import COLUMN_MAJOR, EXPANDED, Layout
from conformance.opinfo import canonical, database, overrides
from conformance.opinfo.cpu import CpuRefusesError
from conformance.opinfo.database import Entry, SamplesError
from conformance.opinfo.oracle import gradient, is_valid, raw_outputs, with_dense_grad_output
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_form, every_layout

ENTRIES = {
    name: kept
    for name, variants in database.entries().items()
    if (kept := [entry for entry in variants if not overrides.why_left_out(entry)])
}

# Some entries have over a thousand samples. float32 runs them all. Every other dtype runs a seeded
# choice of this many, with fewer layouts and out= variants.
MOST_SAMPLES = 36
MOST_VARIANTS = {FLOAT32: 36}
FEWER_VARIANTS = 12
LARGE = 20_000  # elements; of the samples above this size, only the smallest runs


def operators(wanted: Callable[[Entry], object] = bool) -> list[Operator]:
    """Return the operators that have at least one wanted variant."""
    return [
        overrides.judged(entries[0]) for entries in ENTRIES.values() if any(map(wanted, entries))
    ]


def samples_of(
    op: Operator, data: InputGenerator, backward: bool = False
) -> Iterator[tuple[Entry, list[Sample]]]:
    """Yield each variant that supports the dtype, with its samples in a seeded order."""
    # An operator's variants share one case id, so a missing variant must be detected here.
    required = load_minimum(__version__).variants.get(op.name, ())
    if gone := sorted({*required} - {entry.variant for entry in ENTRIES[op.name]}):
        raise SamplesError(f"torch's operator database lacks the variants {gone} of {op.name}")
    for entry in ENTRIES[op.name]:
        if data.dtype.name in entry.dtypes(data.device_type, backward):
            seed = int(data.rng.integers(2**31))
            found = entry.samples(overrides.judged(entry), data.dtype, seed, backward)
            order = data.rng.permutation(len(found))[
                : None if data.dtype is FLOAT32 else MOST_SAMPLES
            ]
            samples = [overrides.adapted(entry, found[number]) for number in order]
            large = sorted((sample for sample in samples if size_of(sample) > LARGE), key=size_of)
            yield entry, [sample for sample in samples if sample not in large[1:]]


def size_of(sample: Sample) -> int:
    return sum(x.values.size for x in sample.operands)


def assign_layouts(
    samples: list[Sample], layouts: Sequence[Layout], data: InputGenerator
) -> dict[Sample, list[Layout]]:
    """Share the layouts out, in turn, among the first samples with more than one element."""
    most = MOST_VARIANTS.get(data.dtype, FEWER_VARIANTS) // 2  # a layout gives about two calls
    worthwhile = [t for t in samples if any(x.values.size > 1 for x in t.operands)][:most]
    assigned: dict[Sample, list[Layout]] = {}
    for turn, sample in zip(range(most), itertools.cycle(worthwhile)):
        dims = max(x.ndim for x in sample.operands)
        own = assigned.setdefault(sample, [])
        left = [layout for layout in layouts if layout.min_dims <= dims and layout not in own]
        if left:
            own.append(left[turn % len(left)])
    return assigned


def as_optional(variants: Iterable[Sample], data: InputGenerator) -> list[Sample]:
    """Pick up to three of the variants, each of which the device may reject if the CPU does.

    OpInfo does not say which layouts and forms an operator accepts.
    """
    found = list(variants)
    return [replace(found[n], may_be_rejected=True) for n in data.rng.permutation(len(found))[:3]]


def with_a_value(calls: Iterable[Sample], spares: Iterable[Sample]) -> Samples:
    """Yield the calls, and one of the spares if all their results are empty or unspecified."""

    def has_a_value(sample: Sample) -> bool:
        expected = documented(sample.expectation()) if is_valid(sample) else ()
        return any(each.value.size and not isinstance(each, Anything) for each in expected)

    found = False
    for sample in calls:
        found = found or (not sample.may_be_rejected and has_a_value(sample))
        yield sample
    if not found:
        yield from itertools.islice(filter(has_a_value, spares), 1)


def a_plain_call(samples: list[Sample], needs: tuple[str, ...] = ()) -> Samples:
    """Yield one valid sample, if possible one whose result has a value to judge.

    It `needs` the capabilities that the case is about, or a device without them would pass on it.
    """
    valid = itertools.chain(with_a_value((), samples), filter(is_valid, samples))
    for sample in itertools.islice(valid, 1):
        yield replace(sample, op=replace(sample.op, needs=needs))


@check(*operators(), dtypes=WITH_COMPLEX, modes=EAGER)
def samples(op: Operator, data: InputGenerator) -> Samples:
    """Every sample gives the right result, in any layout, and changes no input."""
    # Expanding makes all rows equal, which would spoil a matrix or a list of indices.
    layouts = [layout for layout in data.layouts if layout is not EXPANDED]
    for entry, samples in samples_of(op, data):
        usable = [] if overrides.selects(overrides.DEPENDS_ON_STORAGE, entry) else layouts
        assigned = assign_layouts(samples, usable, data)
        for sample in filter(is_valid, samples):
            yield sample
            for layout in assigned.get(sample, ()):
                yield from as_optional(every_layout(sample, [layout]), data)


@check(
    *operators(partial(overrides.selects, overrides.LINEAR_ALGEBRA)),
    dtypes=WITH_COMPLEX,
    modes=EAGER,
)
def column_major(op: Operator, data: InputGenerator) -> Samples:
    """A column-major matrix, which LAPACK could use in place, is not overwritten as workspace."""
    for _, samples in samples_of(op, data):
        for sample in itertools.islice(
            filter(is_valid, sorted(samples, key=size_of, reverse=True)), 3
        ):
            yield sample
            yield from as_optional(every_layout(sample, [COLUMN_MAJOR], singly=False), data)


def has_forms(entry: Entry) -> bool:
    op = overrides.judged(entry)
    return bool(op.in_place or op.takes_out)


@check(*operators(has_forms), dtypes=WITH_COMPLEX, modes=EAGER)
def forms(op: Operator, data: InputGenerator) -> Samples:
    """In-place and out= calls give the same result, and write only their targets."""

    def calls(samples: list[Sample]) -> Samples:
        yield from itertools.islice(filter(is_valid, samples), 1)
        for sample, layouts in assign_layouts(samples, data.targets, data).items():
            if is_valid(sample):
                for layout in layouts:
                    yield from as_optional(every_form(sample, [layout]), data)

    for _, samples in samples_of(op, data):
        yield from with_a_value(calls(samples), samples)


def computes(entry: Entry) -> bool:
    """Return whether the entry does inexact arithmetic, and is not unary, binary or foreach.

    Those three kinds are checked at every magnitude in their own families.
    """
    return not entry.kind and overrides.bound_of(entry, tolerances.normwise) is tolerances.normwise


@check(*operators(computes), dtypes=FLOATS, modes=EAGER)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Tiny and huge inputs give the right result: no hidden epsilon, no early overflow."""

    def calls(samples: list[Sample]) -> Samples:
        larger_first = sorted(samples[:12], key=lambda sample: -size_of(sample))
        for sample in itertools.islice(
            filter(is_valid, larger_first), 4 if data.dtype is FLOAT32 else 2
        ):
            yield sample
            yield from scaling.rescaled(sample, data.dtype)

    for _, samples in samples_of(op, data):
        yield from with_a_value(calls(samples), samples)


def checks_its_shapes(entry: Entry) -> bool:
    return not overrides.selects(overrides.TRUSTS_ITS_SHAPES, entry)


def has_gradient(entry: Entry) -> bool:
    return bool(entry.dtypes("cpu", backward=True)) and not overrides.selects(
        overrides.NO_UNIQUE_GRADIENT, entry
    )


@check(*operators(has_gradient), dtypes=WITH_COMPLEX, modes=EAGER, backward=True)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """Every input's gradient is right, for the first two differentiable outputs."""
    for entry, samples in samples_of(op, data, backward=True):
        most = 4 * MOST_SAMPLES if data.dtype is FLOAT32 else MOST_SAMPLES // 2
        if not has_gradient(entry):
            continue
        for sample in samples[:most]:
            if sample.grad_inputs:
                yield from itertools.islice(gradient_samples(entry, sample, data), 2)


def gradient_samples(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """Yield a gradient sample for each checked output that has a float or complex dtype."""
    bound = overrides.usual_bound(entry, tolerances.derived)
    with suppress(CpuRefusesError):
        outputs = raw_outputs(sample)[: 1 if sample.op.canonical_form is canonical.first else None]
        for output, like in enumerate(outputs):
            if DTYPES[like.dtype].is_inexact:
                backward = gradient(sample, data, sample.grad_inputs, bound, output, like)
                if backward.grad_output and overrides.selects(overrides.DEPENDS_ON_STORAGE, entry):
                    backward = with_dense_grad_output(backward)
                yield from filter(is_valid, [backward])
