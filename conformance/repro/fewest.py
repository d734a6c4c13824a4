"""Narrows a list down to the fewest items that still show something."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")

_MOST_TRIES = 64  # each costs a graph


def fewest(
    items: Sequence[Item], shows: Callable[[list[Item]], bool], least: int = 0
) -> list[Item]:
    """Remove ever shorter runs of items, in their order. What is left has been seen to show it."""
    kept, tries = list(items), 0
    length = (len(kept) + 1) // 2
    while length:
        start = 0
        while start < len(kept) and tries < _MOST_TRIES:
            rest = kept[:start] + kept[start + length :]
            tries += len(rest) >= least
            if len(rest) >= least and shows(rest):
                kept = rest
            else:
                start += length
        length = (min(length, len(kept)) + 1) // 2 if length > 1 else 0
    return kept
