"""Every operator of torch's OpInfo database, with the arguments that it lists."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from conformance.checks.registry import EAGER, Trials, check
from conformance.numerics.data import Data
from conformance.numerics.dtypes import FLOAT32, WITH_COMPLEX
from conformance.numerics.forms import every_form, every_layout
from conformance.numerics.layouts import EXPANDED
from conformance.numerics.trial import Operator, Trial
from conformance.operators import database, rulings
from conformance.operators.database import Entry
from conformance.operators.host import HostRefusesError
from conformance.operators.oracle import gradient

ENTRIES = {
    name: kept
    for name, variants in database.entries().items()
    if (kept := [entry for entry in variants if not rulings.why_left_out(entry)])
}
BASIS = "the CPU in float64, within a calibrated bound"

# Some entries have over a thousand samples. float32 takes them all, and any other dtype its own draw.
MOST_SAMPLES = 100
MOST_VARIANTS = 40  # layouts or forms, for one entry


def operators(wanted: Callable[[Entry], object] = bool) -> list[Operator]:
    return [rulings.judged(entries[0]) for entries in ENTRIES.values() if any(map(wanted, entries))]


def samples_of(
    op: Operator, data: Data, varied: bool = False
) -> Iterator[tuple[Entry, list[Trial]]]:
    """For each variant that has the dtype, its samples in a seeded order."""
    for entry in ENTRIES[op.name]:
        if data.dtype.name in entry.dtypes(data.device_type, varied):
            seed = int(data.rng.integers(2**31))
            found = entry.samples(rulings.judged(entry), data.dtype, seed, varied)
            order = data.rng.permutation(len(found))[
                : None if data.dtype is FLOAT32 else MOST_SAMPLES
            ]
            yield entry, [rulings.adapted(entry, found[number]) for number in order]


def is_valid(trial: Trial) -> bool:
    """A few samples are meant to raise, or are for another device."""
    try:
        trial.expectation()
    except HostRefusesError:
        return False
    return True


def variants_of(
    trials: list[Trial], vary: Callable[[Trial], Iterable[Trial]], data: Data
) -> Iterator[tuple[Trial, list[Trial]]]:
    """Each valid trial with a seeded share of its variants, so that all samples get some."""
    worthwhile = [t for t in trials if any(x.values.size > 1 for x in t.operands)][:MOST_VARIANTS]
    for trial in filter(is_valid, trials):
        found = list(vary(trial)) if trial in worthwhile else []
        share = data.rng.permutation(len(found))[: MOST_VARIANTS // max(len(worthwhile), 1)]
        yield trial, [replace(found[number], tentative=True) for number in share]


@check(*operators(), dtypes=WITH_COMPLEX, modes=EAGER, basis=BASIS)
def samples(op: Operator, data: Data) -> Trials:
    """Every sample gives the right result, in any layout, and changes no input."""
    # Expanding changes the values, and so would spoil a matrix or a list of indices.
    layouts = [layout for layout in data.layouts if layout is not EXPANDED]
    for entry, trials in samples_of(op, data):
        usable = [] if rulings.selects(rulings.BOUND_TO_STORAGE, entry) else layouts
        for trial, laid_out in variants_of(trials, lambda t, u=usable: every_layout(t, u), data):
            yield from (trial, *laid_out)


def has_forms(entry: Entry) -> bool:
    op = rulings.judged(entry)
    return bool(op.in_place or op.takes_out)


@check(*operators(has_forms), dtypes=WITH_COMPLEX, modes=EAGER, basis=BASIS)
def forms(op: Operator, data: Data) -> Trials:
    """The in-place and out= forms write the same result, and only where they should."""
    for _, trials in samples_of(op, data):
        chosen = variants_of(trials[:MOST_VARIANTS], lambda t: every_form(t, data.targets), data)
        for number, (trial, written) in enumerate(chosen):
            yield from written if number else (trial, *written)


def has_gradient(entry: Entry) -> bool:
    return bool(entry.dtypes("cpu", backward=True)) and not rulings.selects(
        rulings.NO_UNIQUE_GRADIENT, entry
    )


@check(*operators(has_gradient), dtypes=WITH_COMPLEX, modes=EAGER, basis=BASIS, backward=True)
def gradients(op: Operator, data: Data) -> Trials:
    """The gradient of every input is right, for the first outputs that have one."""
    for entry, trials in samples_of(op, data, varied=True):
        bound = rulings.usual_bound(entry)
        for trial, output in itertools.product(
            trials[: 2 * MOST_SAMPLES] * has_gradient(entry), (0, 1)
        ):
            try:
                backward = gradient(trial, data, trial.varied, bound, output)
            except (HostRefusesError, IndexError):
                continue
            if trial.varied and is_valid(backward):
                yield backward
