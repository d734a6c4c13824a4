"""Chooses which calls to judge, and how much of each."""

from __future__ import annotations

import random
from collections import Counter

THOROUGH = 2**17  # the elements in each tensor of a part
LIGHT = 2**13

_FIRST_CALLS = 2
_THOROUGH_FOR_AN_OPERATOR = 128  # generation has new shapes, and so new signatures, for each token
_MOST_PLACES = 2**17


class Sampler:
    """Takes the first calls of a signature, its first at each site, and ever fewer later ones.

    It has a seeded generator of its own, and leaves the script's alone.
    """

    def __init__(self, takes_all: bool = False) -> None:
        self._takes_all = takes_all
        self._random = random.Random(0)
        self._thorough = Counter[str]()
        self._places: set[tuple[int, int]] = set()

    def limit(self, op: str, kind: int, count: int, site: int) -> int:
        """Return the size of the part to judge, of call number `count` of its kind, or 0."""
        is_new_place = (kind, site) not in self._places and len(self._places) < _MOST_PLACES
        if is_new_place:
            self._places.add((kind, site))
        is_first = count <= _FIRST_CALLS
        if self._takes_all or (is_first and self._thorough[op] < _THOROUGH_FOR_AN_OPERATOR):
            self._thorough[op] += 1
            return THOROUGH
        is_drawn = self._random.random() * count < _FIRST_CALLS
        return LIGHT if is_new_place or is_drawn else 0
