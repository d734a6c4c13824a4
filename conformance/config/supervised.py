"""Selects supervised tests by their fields, without trying each of thousands of selectors."""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Annotated, Any

from pydantic import Field, model_validator

from conformance.config.document import Section
from conformance.config.globs import Globs
from conformance.config.selector import ANYTHING, OneOrMore, Ops, Patterns, folded, known
from conformance.model import COMMON_DTYPE_NAMES, DTYPE_NAMES, TestId

# An entry with any of these fields selects supervised tests.
NAME_FIELDS: tuple[str, ...] = ("file", "cls", "method", "name", "stem", "keyword")
TEST_DTYPE_NAMES = (*DTYPE_NAMES, "qint8", "quint8", "qint32", "quint4x2", "quint2x4")
Dtypes: Any = Annotated[
    tuple[Annotated[str, known(TEST_DTYPE_NAMES, "dtype", globs=True)], ...],
    Field(min_length=1),
    OneOrMore,
]

_REMEMBERED_TEXTS = 2048
# What PyTorch's `remove_device_and_dtype_suffixes` removes. It knows no other device by name.
_SUFFIXES = re.compile(rf"(_(cpu|cuda|privateuse1))?_({'|'.join(COMMON_DTYPE_NAMES)})$")


class ByName(Section):
    """Selects supervised tests by name. Each field takes a name, a glob or a list."""

    selecting_keys = (*NAME_FIELDS, "class", "op", "dtype")

    file: Patterns = ()
    cls: Patterns = Field((), alias="class")
    method: Patterns = ()
    name: Patterns = ()
    stem: Patterns = ()
    keyword: Patterns = ()


class Exclusion(ByName):
    """The tests that an entry leaves out."""

    op: Ops = ANYTHING
    dtype: Dtypes = ANYTHING

    @model_validator(mode="after")
    def _selects_something(self) -> Exclusion:
        if not self.model_fields_set:
            raise ValueError("an item of `except` needs a key, such as `method`")
        return self


@dataclass(frozen=True)
class _Field:
    """Says how one key matches: a glob made of its pattern must match one of a test's texts."""

    texts: Callable[[TestId], tuple[str, ...]]
    globs: Callable[[str], Iterable[str]] = lambda pattern: (pattern,)


def _keywords(test: TestId) -> tuple[str, ...]:
    """Return the names that pytest's -k searches, less the markers."""
    return tuple(map(str.lower, (*test.file.split("/"), test.generated_class, test.name)))


def _node_globs(pattern: str) -> tuple[str, ...]:
    """Spell as globs what `test` selects: a node id or a glob, or all the tests under one."""
    literal = glob.escape(pattern.lower())
    return pattern.lower(), f"{literal}::*", f"{literal}[[]*"


_FIELDS = {
    "file": _Field(lambda test: (test.file,)),
    # PyTorch reads a class whose name has a dot as the part after it.
    "cls": _Field(lambda t: (t.cls, t.generated_class, t.generated_class.rpartition(".")[2])),
    "method": _Field(lambda test: (test.method,)),
    "name": _Field(lambda test: (test.name,)),
    "stem": _Field(lambda test: (test.name, _SUFFIXES.sub("", test.name))),
    "keyword": _Field(_keywords, lambda word: (f"*{glob.escape(word.lower())}*",)),
    "op": _Field(lambda test: (folded(test.op),), lambda op: (folded(op),)),
    "dtype": _Field(lambda test: (test.dtype,)),
    # pytest's own id for one of PyTorch's tests starts at the checkout, above `test/`.
    "test": _Field(lambda test: (test.id.lower(), f"test/{test.id.lower()}"), _node_globs),
}

Rule = dict[str, frozenset[str]]  # for each field that narrows a selection, its patterns
Matches = dict[str, set[str]]  # for each field, the patterns that match one test


def rule_of(selector: ByName) -> Rule:
    given = ((name, getattr(selector, name, ())) for name in _FIELDS)
    return {name: frozenset(patterns) for name, patterns in given if patterns not in ((), ANYTHING)}


class _FieldIndex:
    """Finds the patterns of one field that match a test."""

    def __init__(self, field: _Field, patterns: Iterable[str]) -> None:
        self._field = field
        self._origins: dict[str, list[str]] = defaultdict(list)
        for pattern in patterns:
            for each in field.globs(pattern):
                self._origins[each].append(pattern)
        self._globs = Globs(self._origins)
        # Neighbouring tests share their file, their class and most else.
        self._of_text = lru_cache(_REMEMBERED_TEXTS)(self._matching_text)

    def matching(self, test: TestId) -> set[str]:
        return set().union(*map(self._of_text, self._field.texts(test)))

    def _matching_text(self, text: str) -> set[str]:
        return {pattern for each in self._globs.matching(text) for pattern in self._origins[each]}


class SupervisedIndex:
    """Finds the selectors that select a test.

    A selector is filed under all its fields that have one pattern, and under that one of its lists
    which it shares with the fewest others. It is tried only on the tests that match there.
    """

    def __init__(self, selectors: Sequence[ByName]) -> None:
        self._rules = [rule_of(selector) for selector in selectors]
        self._exclusions = [list(map(rule_of, getattr(s, "exclusions", ()))) for s in selectors]
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for rule in (*self._rules, *(rule for some in self._exclusions for rule in some)):
            for name, patterns in rule.items():
                counts[name].update(patterns)
        self._fields = {name: _FieldIndex(_FIELDS[name], counts[name]) for name in counts}
        # For each combination of fields, and each of their patterns, the selectors' positions.
        self._filed: dict[tuple[str, ...], dict[tuple[str, ...], list[int]]] = defaultdict(dict)
        for position, rule in enumerate(self._rules):
            sharing = {n: max(counts[n][p] for p in rule[n]) for n in rule if len(rule[n]) > 1}
            rarest = min(sharing, key=sharing.__getitem__, default=None)
            names = tuple(name for name in rule if name == rarest or name not in sharing)
            for key in product(*(rule[name] for name in names)):
                self._filed[names].setdefault(key, []).append(position)

    def matches(self, test: TestId) -> Matches:
        return {name: index.matching(test) for name, index in self._fields.items()}

    def selecting(self, matches: Matches) -> list[int]:
        """Return, in order, the positions of the selectors that select a test with such matches."""

        def holds(rule: Rule) -> bool:
            return not any(patterns.isdisjoint(matches[name]) for name, patterns in rule.items())

        near: set[int] = set()
        for names, filed in self._filed.items():
            for key in product(*map(matches.__getitem__, names)):
                near.update(filed.get(key, ()))
        return sorted(
            i for i in near if holds(self._rules[i]) and not any(map(holds, self._exclusions[i]))
        )
