"""Finds a few rules that select exactly some of a run's supervised tests."""

from __future__ import annotations

import glob
import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from conformance.config.supervised import TEST_DTYPE_NAMES, Exclusion, SupervisedIndex
from conformance.model import TestId

Keys = dict[str, tuple[str, ...]]  # the patterns for each key, as a file spells them

# The fields that a rule may name beside its file. Of two that select as much, the earlier is used.
_SHAPES = [
    ("cls", "method"),
    ("method",),
    ("cls", "method", "dtype"),
    ("cls", "method", "op"),
    ("cls", "method", "op", "dtype"),
    ("cls", "op"),
    ("cls", "dtype"),
    ("cls", "op", "dtype"),
    ("cls",),
    ("op",),
    ("dtype",),
    ("op", "dtype"),
    (),
]
_BY_NAME = ("cls", "name")
_LISTED = ("name", "dtype", "op", "method", "class")


def cover(
    wanted: Sequence[TestId], unwanted: Sequence[TestId], whole_files: Collection[str]
) -> list[Keys]:
    """Return rules that select every wanted test, and no unwanted one.

    In a file that ran only in part, tests are listed by name, since a wider rule might select some
    that did not run.
    """
    wanted_in, unwanted_in = _by_file(wanted), _by_file(unwanted)
    rules = []
    for file, tests in wanted_in.items():
        shapes = [*_SHAPES, _BY_NAME] if file in whole_files else [_BY_NAME]
        found = list(_cover_one_file(tests, unwanted_in[file], shapes))
        for key in _LISTED:
            found = _merged(found, key)
        rules += [{"file": (glob.escape(file),)} | rule for rule in found]
    return rules


def selected_by(rules: Sequence[Keys], tests: Sequence[TestId]) -> list[list[TestId]]:
    """List the tests that each rule selects."""
    index = SupervisedIndex([Exclusion.model_validate(rule) for rule in rules])
    selected: list[list[TestId]] = [[] for _ in rules]
    for test in tests:
        for position in index.selecting(index.matches(test)):
            selected[position].append(test)
    return selected


def _cover_one_file(
    wanted: list[TestId], unwanted: list[TestId], shapes: Sequence[tuple[str, ...]]
) -> Iterator[Keys]:
    """Take, again and again, the rule that selects the most of the tests that are left."""
    heap: list[tuple[int, int, int, dict[str, str], list[TestId]]] = []
    for rank, shape in enumerate(shapes):
        # With `file` twice, the result is a tuple for every shape.
        values_of = attrgetter("file", "file", *shape)
        barred = set(map(values_of, unwanted))
        groups = defaultdict(list)
        for test in wanted:
            groups[values_of(test)].append(test)
        for values, tests in groups.items():
            rule = dict(zip(shape, values[2:], strict=True))
            can_be_written = all(values) and rule.get("dtype", "bool") in TEST_DTYPE_NAMES
            if can_be_written and values not in barred:
                heap.append((-len(tests), rank, len(heap), rule, tests))
    heapq.heapify(heap)
    left = set(wanted)
    while left and heap:
        size, rank, number, rule, tests = heapq.heappop(heap)
        if len(new := [test for test in tests if test in left]) == -size:
            left.difference_update(new)
            yield {"class" if k == "cls" else k: (glob.escape(v),) for k, v in rule.items()}
        elif new:
            heapq.heappush(heap, (-len(new), rank, number, rule, new))
    for test in (test for test in wanted if test in left):  # such as a function in no class
        named = {"class": test.generated_class, "name": test.name}
        yield {key: (glob.escape(value),) for key, value in named.items() if value}


def _merged(rules: list[Keys], key: str) -> list[Keys]:
    """Join the rules that differ in this key alone."""
    groups = defaultdict(list)
    for rule in rules:
        groups[tuple((k, () if k == key else v) for k, v in rule.items())].append(rule)
    return [
        same[0]
        | ({key: tuple(sorted({p for r in same for p in r[key]}))} if key in same[0] else {})
        for same in groups.values()
    ]


def _by_file(tests: Sequence[TestId]) -> dict[str, list[TestId]]:
    groups = defaultdict(list)
    for test in tests:
        groups[test.file].append(test)
    return groups
