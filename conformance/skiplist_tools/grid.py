"""Converts between sets of cases and the selectors that pick them out.

A box is a selector's patterns for each field. It selects every combination of them.
"""

from __future__ import annotations

import glob
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_

from conformance.config.selector import CASE_FIELDS, Selector, as_bits, field_of, folded, matches
from conformance.model import Case

Box = dict[str, tuple[str, ...]]  # the patterns for each field of a selector

_WITHIN_AN_OP = ("check", "dtype", "mode", "configuration")
_ORDERS = [(*order, "configuration") for order in itertools.permutations(_WITHIN_AN_OP[:3])]


class Grid:
    """Finds the cases that a selector selects. It is the inverse of `config.selector.Index`.

    A set of cases is held as an integer, in which bit i stands for case i.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._having: dict[str, dict[str, int]] = {}
        self._matching: dict[tuple[str, str], int] = {}
        for name in CASE_FIELDS:
            positions = defaultdict(list)
            for position, case in enumerate(cases):
                positions[folded(field_of(case, name))].append(position)
            self._having[name] = {value: as_bits(found) for value, found in positions.items()}

    def selected(self, box: Box) -> int:
        """Return the bit set of the cases that the box selects."""
        each = (reduce(or_, (self._match(n, p) for p in patterns)) for n, patterns in box.items())
        return reduce(and_, each)

    def members(self, bits: int) -> list[Case]:
        """List the cases in a bit set."""
        return [self._cases[one.start()] for one in re.finditer("1", f"{bits:b}"[::-1])]

    def _match(self, name: str, pattern: str) -> int:
        having = self._having[name]
        if not glob.has_magic(pattern):
            return having.get(folded(pattern), 0)
        if (name, pattern) not in self._matching:
            found = (bits for value, bits in having.items() if matches(value, [pattern]))
            self._matching[name, pattern] = reduce(or_, found, 0)
        return self._matching[name, pattern]


def box_of(selector: Selector) -> Box:
    return {name: getattr(selector, name) for name in CASE_FIELDS}


def cover(wanted: Sequence[Case], excluded: Sequence[Case], preferred: Box) -> list[Box]:
    """Find a few boxes that select every wanted case once, and no excluded one.

    A field keeps its `preferred` patterns if they select nothing wrong. Otherwise it lists values.
    """
    excluded_by_op = _by_op(excluded)
    ops_by_rest = defaultdict(list)
    for op, cases in _by_op(wanted).items():
        for box in _cover_one_op(cases, excluded_by_op[op], preferred):
            ops_by_rest[tuple(box.items())].append(glob.escape(op))
    boxes = [{**dict(rest), "op": tuple(ops)} for rest, ops in ops_by_rest.items()]
    if "op" not in preferred:
        return boxes
    grid = Grid(excluded)
    wider = [box | {"op": preferred["op"]} for box in boxes]
    return [box if grid.selected(wide) else wide for box, wide in zip(boxes, wider, strict=True)]


def _cover_one_op(wanted: list[Case], excluded: list[Case], preferred: Box) -> Iterator[Box]:
    """Cover one operator's cases greedily.

    Each box grows from the first uncovered case, along the fields in whichever order covers most.
    """
    grid = Grid([*wanted, *excluded])
    left = (1 << len(wanted)) - 1
    values = {n: sorted({glob.escape(field_of(c, n)) for c in wanted}) for n in _WITHIN_AN_OP}

    def are_all_uncovered(bits: int) -> bool:
        return not bits & ~left

    def grown(seed: Case, order: Iterable[str]) -> Box:
        box: Box = {name: (glob.escape(field_of(seed, name)),) for name in _WITHIN_AN_OP}
        for name in order:
            rest = grid.selected({other: box[other] for other in box if other != name})
            slices = ((value, rest & grid.selected({name: (value,)})) for value in values[name])
            box[name] = tuple(value for value, bits in slices if bits and are_all_uncovered(bits))
        return box

    while left:
        seed = wanted[(left & -left).bit_length() - 1]
        boxes = (grown(seed, order) for order in _ORDERS)
        box = max(boxes, key=lambda box: grid.selected(box).bit_count())
        for name in _WITHIN_AN_OP:
            if name in preferred and are_all_uncovered(
                grid.selected(box | {name: preferred[name]})
            ):
                box[name] = preferred[name]
        left &= ~grid.selected(box)
        yield box


def _by_op(cases: Iterable[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.op].append(case)
    return groups
