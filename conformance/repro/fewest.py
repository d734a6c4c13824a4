"""Shrinks a list to the fewest items that still cause a failure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")

_MOST_TRIES = 64  # each try compiles a graph


def fewest(
    items: Sequence[Item], shows: Callable[[list[Item]], bool], least: int = 0
) -> list[Item]:
    """Return a short sublist, of at least `least` items, for which `shows` is still true.

    It tries removing ever shorter runs of items, and keeps the order. `shows` must be true of the
    whole list.
    """
    kept, tries = list(items), 0
    length = (len(kept) + 1) // 2
    while length:
        start = 0
        while start < len(kept) and tries < _MOST_TRIES:
            rest = kept[:start] + kept[start + length :]
            is_long_enough = len(rest) >= least
            if is_long_enough:
                tries += 1
            if is_long_enough and shows(rest):
                kept = rest
            else:
                start += length
        length = (min(length, len(kept)) + 1) // 2 if length > 1 else 0
    return kept
