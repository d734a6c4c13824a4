"""Makes a failing sequence of calls simpler, one edit at a time, while it still fails."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from conformance.numerics.dtypes import BOOL, Array
from conformance.numerics.expected import identical
from conformance.numerics.layouts import DENSE
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand, Symbolic
from conformance.samples.sample import Sample

Calls = list[Sample]  # the last one fails, and the others lead up to it

_READABLE = 8  # an operand with this few elements has them rounded, and not replaced
_MOST_TO_ROUND = 4096
_PERIODS = (1, 2, 16)
# Operators that overwrite elements by an index, with the position of that argument.
_OVERWRITING = {"index_copy": 2, "scatter": 2, "index_put": 1, "put": 1} | {
    f"nn.functional.max_unpool{rank}d": 1 for rank in (1, 2, 3)
}


class _OutOfTimeError(Exception):
    pass


class Shrinker:
    """Simplifies `calls` until the deadline, keeping each edit after which `fails` is true."""

    def __init__(self, calls: Calls, fails: Callable[[Calls], bool], deadline: float) -> None:
        self.calls = calls
        self._fails = fails
        self._deadline = deadline

    def run(self) -> None:
        with suppress(_OutOfTimeError):
            self._drop_earlier_calls()
            self._attempt([*map(repetitive, self.calls[:-1]), self.calls[-1]])
            self._shorten_lists()
            self._make_dense()
            # Halving gains most for the least time, and simple values let more cuts through.
            self._cut_axes(finely=False)
            self._simplify_values(finely=False)
            self._cut_axes(finely=True)
            self._simplify_values(finely=True)
            self._cut_axes(finely=False)

    def shorten(self) -> None:
        """Only halve the lists and the axes, for as long as the calls still fail."""
        with suppress(_OutOfTimeError):
            self._shorten_lists()
            self._cut_axes(finely=False)

    def _attempt(self, calls: Calls) -> bool:
        """Adopt the calls if they still fail, and return whether they did."""
        if time.monotonic() > self._deadline:
            raise _OutOfTimeError
        if calls in ([], self.calls) or not self._fails(calls):
            return False
        self.calls = calls
        return True

    def _drop_earlier_calls(self) -> None:
        *earlier, last = self.calls
        if self._attempt([last]) or any(
            self._attempt([one, last]) for one in (*earlier[:1], *earlier[-1:])
        ):
            return
        for call in earlier:
            self._attempt([other for other in self.calls if other is not call])

    def _shorten_lists(self) -> None:
        lists = [arg for arg in self.calls[-1].args if isinstance(arg, list)]
        self._narrow(max(map(len, lists), default=0), _with_items, finely=True)

    def _make_dense(self) -> None:
        for number, x in enumerate(self.calls[-1].operands):
            if x.layout is not DENSE:
                dense = partial(replace, layout=DENSE)
                self._attempt([_edited(call, number, dense) for call in self.calls])

    def _cut_axes(self, finely: bool) -> None:
        """Shorten the axes. Those of equal length usually must match, so cut them together."""
        lengths = {(n, isinstance(n, Symbolic)) for x in self.calls[-1].operands for n in x.shape}
        for length, symbolic in sorted(lengths, reverse=True):
            self._narrow(length, partial(_cut, symbolic=symbolic), finely)

    def _narrow(self, n: int, cut: Callable[[Calls, int, slice], Calls], finely: bool) -> None:
        """Find a short slice of n items that still fails. `cut` applies a slice to the calls."""
        whole, start, stop = self.calls, 0, n
        if n < 2 or self._attempt(cut(whole, n, slice(0, 1))):
            return
        step = n // 2
        while step > 0:
            for kept in (slice(start, stop - step), slice(start + step, stop)):
                if self._attempt(cut(whole, n, kept)):
                    start, stop = kept.start, kept.stop
                    step = min(step, (stop - start) // 2)
                    break
            else:
                step = step // 2 if finely else 0

    def _simplify_values(self, finely: bool) -> None:
        for number, x in enumerate(self.calls[-1].operands):
            if x in targets(self.calls[-1]):
                continue
            if x.values.size > _READABLE and not self._repeat(number) and finely:
                self._blank(number)
            if x.dtype.is_float and (finely or x.values.size <= _READABLE):
                self._round(number)

    def _repeat(self, number: int) -> bool:
        """Try replacing an operand by its first few values, repeated."""
        flat = self._flat(number)
        periods = [period for period in _PERIODS if 4 * period <= flat.size]
        return any(self._try_values(number, np.resize(flat[:p], flat.size)) for p in periods)

    def _blank(self, number: int) -> None:
        """Overwrite every part of an operand that the failure does not need with one value."""
        flat = self._flat(number)
        median = np.sort(flat)[flat.size // 2]
        # If all values have one sign, the operator may require that, so avoid zero.
        filler = 0 if (flat.real > 0).any() and (flat.real < 0).any() else median
        pieces = deque([(0, flat.size)])
        for _ in range(2 * _READABLE * flat.size.bit_length()):  # enough to single out a few
            if not pieces:
                return
            start, stop = pieces.popleft()
            values = self._flat(number).copy()
            values[start:stop] = filler
            if not self._try_values(number, values) and stop - start > 1:
                middle = (start + stop) // 2
                pieces += [(start, middle), (middle, stop)]

    def _round(self, number: int) -> None:
        flat = self._flat(number)
        kept = (flat == 0) | np.isnan(flat)  # with their signs
        distinct, places = np.unique(flat, return_inverse=True)
        if distinct.size > _MOST_TO_ROUND:
            return
        for digits in (1, 2):
            rounded = np.array([float(f"{value:.{digits}g}") for value in distinct])
            if self._try_values(number, np.where(kept, flat, rounded[places])):
                return

    def _flat(self, number: int) -> Array:
        return self.calls[-1].operands[number].values.ravel()

    def _try_values(self, number: int, flat: Array) -> bool:
        """Give one operand these values if the last call still fails. Return whether it does."""
        *earlier, last = self.calls
        if identical(last.operands[number].dtype.round(flat), self._flat(number)).all():
            return True
        return self._attempt([*earlier, _edited(last, number, partial(_filled, flat=flat))])


def targets(sample: Sample) -> list[Operand]:
    """Return the index operands whose values must not change.

    If shrinking made an index repeat, any of the writes to that element could win.
    """
    place = _OVERWRITING.get(sample.op.name)
    given = [] if place is None else leaves(sample.args[place : place + 1])
    return [x for x in given if isinstance(x, Operand) and x.dtype is not BOOL]


def repetitive(
    sample: Sample, period: int = 1, sparing: Sequence[Operand] = (), around: Sequence[int] = ()
) -> Sample:
    """Return the sample with each long operand replaced by `period` of its values, repeated.

    These are its first values or, given an index of the result in `around`, the ones that keep that
    element's inputs unchanged. Operands in `sparing` are left alone.
    """
    for number, x in enumerate(sample.operands):
        if x.values.size > _READABLE and x not in sparing:
            index = (*[0] * x.values.ndim, *around)[-x.values.ndim :]  # as in broadcasting
            place = np.ravel_multi_index(index, x.values.shape, mode="clip")
            kept = x.values.take(place - place % period + np.arange(period), mode="wrap")
            sample = _edited(sample, number, partial(_filled, flat=np.resize(kept, x.values.size)))
    return sample


def _filled(x: Operand, flat: Array) -> Operand:
    return replace(x, values=x.dtype.round(flat).reshape(x.values.shape)).laid_out(x.layout)


def _edited(sample: Sample, number: int, edit: Callable[[Operand], Operand]) -> Sample:
    old = sample.operands[number]
    new = edit(old)
    return sample.substituted(lambda x: new if x is old else x)


def _with_items(calls: Calls, length: int, kept: slice) -> Calls:
    """Apply the slice to every list argument of that length."""

    def shortened(arg: Any) -> Any:
        return arg[kept] if isinstance(arg, list) and len(arg) == length else arg

    return [replace(sample, args=tuple(map(shortened, sample.args))) for sample in calls]


def _cut(calls: Calls, length: int, kept: slice, symbolic: bool) -> Calls:
    """Apply the slice to every axis of that length.

    A fixed length is cut in all the calls, and a symbolic one only in the last.
    """
    shorter = kept.stop - kept.start
    if symbolic and shorter < 2:  # the compiler takes a length of 1 for a constant
        return []

    def cut(x: Operand) -> Operand:
        chosen = [n == length and isinstance(n, Symbolic) == symbolic for n in x.shape]
        values = np.asarray(x.values[tuple(kept if is_cut else slice(None) for is_cut in chosen)])
        new = Symbolic(shorter, 0) if symbolic else shorter
        shape = tuple(new if is_cut else n for n, is_cut in zip(x.shape, chosen, strict=True))
        return replace(x, values=values, shape=shape)

    def cut_call(sample: Sample) -> Sample:
        cuts = {x: cut(x) for x in sample.operands}  # an operand passed twice stays one tensor
        grad_output = sample.grad_output and cut(sample.grad_output)
        return replace(sample.substituted(lambda x: cuts.get(x, x)), grad_output=grad_output)

    return [*calls[:-1], cut_call(calls[-1])] if symbolic else [*map(cut_call, calls)]
