"""Sets of cases, and the few selectors that pick out such a set."""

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
    """Finds the cases that a selector selects, as Index finds the selectors for a case.

    A set of cases is an integer, whose bit i stands for the i-th.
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
        each = (reduce(or_, (self._match(n, p) for p in patterns)) for n, patterns in box.items())
        return reduce(and_, each)

    def members(self, bits: int) -> list[Case]:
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


def cover(wanted: Sequence[Case], shunned: Sequence[Case], preferred: Box) -> list[Box]:
    """Few boxes that hold every wanted case once, and no shunned one.

    A field lists its values, unless its preferred patterns will do.
    """
    shunned_by_op = _by_op(shunned)
    ops_by_rest = defaultdict(list)
    for op, cases in _by_op(wanted).items():
        for box in _cover_one_op(cases, shunned_by_op[op], preferred):
            ops_by_rest[tuple(box.items())].append(glob.escape(op))
    boxes = [{**dict(rest), "op": tuple(ops)} for rest, ops in ops_by_rest.items()]
    if "op" not in preferred:
        return boxes
    grid = Grid(shunned)
    wider = [box | {"op": preferred["op"]} for box in boxes]
    return [box if grid.selected(wide) else wide for box, wide in zip(boxes, wider, strict=True)]


def _cover_one_op(wanted: list[Case], shunned: list[Case], preferred: Box) -> Iterator[Box]:
    """Greedy: grows a box around the first case that is left, in whichever order gains most."""
    grid = Grid([*wanted, *shunned])
    left = (1 << len(wanted)) - 1
    values = {n: sorted({glob.escape(field_of(c, n)) for c in wanted}) for n in _WITHIN_AN_OP}

    def is_clean(bits: int) -> bool:
        return not bits & ~left

    def grown(seed: Case, order: Iterable[str]) -> Box:
        box: Box = {name: (glob.escape(field_of(seed, name)),) for name in _WITHIN_AN_OP}
        for name in order:
            rest = grid.selected({other: box[other] for other in box if other != name})
            slices = ((value, rest & grid.selected({name: (value,)})) for value in values[name])
            box[name] = tuple(value for value, bits in slices if bits and is_clean(bits))
        return box

    while left:
        seed = wanted[(left & -left).bit_length() - 1]
        boxes = (grown(seed, order) for order in _ORDERS)
        box = max(boxes, key=lambda box: grid.selected(box).bit_count())
        for name in _WITHIN_AN_OP:
            if name in preferred and is_clean(grid.selected(box | {name: preferred[name]})):
                box[name] = preferred[name]
        left &= ~grid.selected(box)
        yield box


def _by_op(cases: Iterable[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.op].append(case)
    return groups
