"""Every operator of torch's OpInfo database, with the arguments that it lists."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from conformance import __version__
from conformance.certificate.minimum import load_minimum
from conformance.checks import scaling
from conformance.checks.registry import EAGER, Trials, check
from conformance.numerics import calibration
from conformance.numerics.approx import documented
from conformance.numerics.data import Data
from conformance.numerics.dtypes import DTYPES, FLOAT32, FLOATS, WITH_COMPLEX
from conformance.numerics.expected import Anything
from conformance.numerics.forms import every_form, every_layout
from conformance.numerics.layouts import COLUMN_MAJOR, DENSE, EXPANDED, Layout
from conformance.numerics.trial import Operator, Trial
from conformance.operators import database, digests, rulings
from conformance.operators.database import Entry, SamplesError
from conformance.operators.host import HostRefusesError
from conformance.operators.oracle import gradient, is_valid, undigested

ENTRIES = {
    name: kept
    for name, variants in database.entries().items()
    if (kept := [entry for entry in variants if not rulings.why_left_out(entry)])
}
BASIS = "the CPU in float64, within a calibrated bound"

# Some entries have over a thousand samples. float32 takes them all, and each other dtype its own
# seeded draw, with fewer layouts and forms.
MOST_SAMPLES = 36
MOST_VARIANTS = {FLOAT32: 36}
FEWER_VARIANTS = 12
LARGE = 20_000  # elements; a case takes only the smallest of such samples


def operators(wanted: Callable[[Entry], object] = bool) -> list[Operator]:
    return [rulings.judged(entries[0]) for entries in ENTRIES.values() if any(map(wanted, entries))]


def samples_of(
    op: Operator, data: Data, varied: bool = False
) -> Iterator[tuple[Entry, list[Trial]]]:
    """For each variant that has the dtype, its samples in a seeded order."""
    # The variants share their cases, so the list of cases cannot show that one has gone.
    required = load_minimum(__version__).variants.get(op.name, ())
    if gone := sorted({*required} - {entry.variant for entry in ENTRIES[op.name]}):
        raise SamplesError(f"torch's operator database lacks the variants {gone} of {op.name}")
    for entry in ENTRIES[op.name]:
        if data.dtype.name in entry.dtypes(data.device_type, varied):
            seed = int(data.rng.integers(2**31))
            found = entry.samples(rulings.judged(entry), data.dtype, seed, varied)
            order = data.rng.permutation(len(found))[
                : None if data.dtype is FLOAT32 else MOST_SAMPLES
            ]
            trials = [rulings.adapted(entry, found[number]) for number in order]
            large = sorted((trial for trial in trials if size_of(trial) > LARGE), key=size_of)
            yield entry, [trial for trial in trials if trial not in large[1:]]


def size_of(trial: Trial) -> int:
    return sum(x.values.size for x in trial.operands)


def shares(trials: list[Trial], layouts: Sequence[Layout], data: Data) -> dict[Trial, list[Layout]]:
    """Deals layouts out to the first trials that have a tensor of several elements."""
    most = MOST_VARIANTS.get(data.dtype, FEWER_VARIANTS) // 2  # each gives about two calls
    worthwhile = [t for t in trials if any(x.values.size > 1 for x in t.operands)][:most]
    dealt: dict[Trial, list[Layout]] = {}
    for turn, trial in zip(range(most), itertools.cycle(worthwhile)):
        dims = max(x.ndim for x in trial.operands)
        own = dealt.setdefault(trial, [])
        left = [layout for layout in layouts if layout.min_dims <= dims and layout not in own]
        own += [left[turn % len(left)]] if left else []
    return dealt


def tentatively(variants: Iterable[Trial], data: Data) -> list[Trial]:
    """Three of them at most. The database does not say which of them an operator takes."""
    found = list(variants)
    return [replace(found[n], tentative=True) for n in data.rng.permutation(len(found))[:3]]


def with_a_value(calls: Iterable[Trial], samples: Iterable[Trial]) -> Trials:
    """Give the calls, and one more sample if all their results are empty or undefined."""

    def has_a_value(trial: Trial) -> bool:
        expected = documented(trial.expectation()) if is_valid(trial) else ()
        return any(each.value.size and not isinstance(each, Anything) for each in expected)

    found = False
    for trial in calls:
        found = found or (not trial.tentative and has_a_value(trial))
        yield trial
    yield from itertools.islice(filter(has_a_value, () if found else samples), 1)


@check(*operators(), dtypes=WITH_COMPLEX, modes=EAGER, basis=BASIS)
def samples(op: Operator, data: Data) -> Trials:
    """Every sample gives the right result, in any layout, and changes no input."""
    # Expanding changes the values, and so would spoil a matrix or a list of indices.
    layouts = [layout for layout in data.layouts if layout is not EXPANDED]
    for entry, trials in samples_of(op, data):
        usable = [] if rulings.selects(rulings.BOUND_TO_STORAGE, entry) else layouts
        dealt = shares(trials, usable, data)
        for trial in filter(is_valid, trials):
            yield trial
            for layout in dealt.get(trial, ()):
                yield from tentatively(every_layout(trial, [layout]), data)


@check(
    *operators(partial(rulings.selects, rulings.LINEAR_ALGEBRA)),
    dtypes=WITH_COMPLEX,
    modes=EAGER,
    basis=BASIS,
)
def column_major(op: Operator, data: Data) -> Trials:
    """Matrices that lie as LAPACK wants them are not taken for its workspace."""
    for _, trials in samples_of(op, data):
        for trial in itertools.islice(
            filter(is_valid, sorted(trials, key=size_of, reverse=True)), 3
        ):
            yield trial
            yield from tentatively(every_layout(trial, [COLUMN_MAJOR], singly=False), data)


def has_forms(entry: Entry) -> bool:
    op = rulings.judged(entry)
    return bool(op.in_place or op.takes_out)


@check(*operators(has_forms), dtypes=WITH_COMPLEX, modes=EAGER, basis=BASIS)
def forms(op: Operator, data: Data) -> Trials:
    """The in-place and out= forms write the same result, and only where they should."""

    def calls(trials: list[Trial]) -> Trials:
        yield from itertools.islice(filter(is_valid, trials), 1)
        for trial, layouts in shares(trials, data.targets, data).items():
            for layout in layouts if is_valid(trial) else ():
                yield from tentatively(every_form(trial, [layout]), data)

    for _, trials in samples_of(op, data):
        yield from with_a_value(calls(trials), trials)


def computes(entry: Entry) -> bool:
    """The classes have the elementwise operators at every size."""
    return not entry.kind and rulings.bound_of(entry, calibration.normwise) is calibration.normwise


@check(*operators(computes), dtypes=FLOATS, modes=EAGER, basis=BASIS)
def scales(op: Operator, data: Data) -> Trials:
    """Tiny and huge inputs meet no hidden epsilon, and overflow no intermediate."""

    def calls(trials: list[Trial]) -> Trials:
        larger_first = sorted(trials[:12], key=lambda trial: -size_of(trial))
        for trial in itertools.islice(
            filter(is_valid, larger_first), 4 if data.dtype is FLOAT32 else 2
        ):
            yield trial
            yield from scaling.rescaled(trial, data.dtype)

    for _, trials in samples_of(op, data):
        yield from with_a_value(calls(trials), trials)


def has_gradient(entry: Entry) -> bool:
    return bool(entry.dtypes("cpu", backward=True)) and not rulings.selects(
        rulings.NO_UNIQUE_GRADIENT, entry
    )


@check(*operators(has_gradient), dtypes=WITH_COMPLEX, modes=EAGER, basis=BASIS, backward=True)
def gradients(op: Operator, data: Data) -> Trials:
    """The gradient of every input is right, for the first outputs that have one."""
    for entry, trials in samples_of(op, data, varied=True):
        most = 4 * MOST_SAMPLES if data.dtype is FLOAT32 else MOST_SAMPLES // 2
        for trial in trials[:most] if has_gradient(entry) else ():
            if trial.varied:
                yield from itertools.islice(backwards(entry, trial, data), 2)


def backwards(entry: Entry, trial: Trial, data: Data) -> Trials:
    """One for each judged output that has a gradient."""
    bound = rulings.usual_bound(entry, calibration.derived)
    with suppress(HostRefusesError):
        outputs = undigested(trial)[: 1 if trial.op.digest is digests.first else None]
        for output, like in enumerate(outputs):
            if DTYPES[like.dtype].is_inexact:
                backward = gradient(trial, data, trial.varied, bound, output, like)
                if backward.cotangent and rulings.selects(rulings.BOUND_TO_STORAGE, entry):
                    backward = backward.backward(backward.cotangent.laid_out(DENSE))
                yield from filter(is_valid, [backward])
