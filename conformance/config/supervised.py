"""Selects supervised tests by their fields, without trying each of thousands of selectors."""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, model_validator

from conformance.config.document import Section
from conformance.config.globs import Globs
from conformance.config.selector import ANYTHING, OneOrMore, Ops, Patterns, folded, known
from conformance.model import DTYPE_NAMES, TestId

# An entry with any of these fields selects supervised tests.
NAME_FIELDS: tuple[str, ...] = ("file", "cls", "method", "name", "stem", "keyword")
TEST_DTYPE_NAMES = (
    *DTYPE_NAMES,
    *("uint16", "uint32", "uint64", "complex32", "float4_e2m1fn_x2"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    *("qint8", "quint8", "qint32", "quint4x2", "quint2x4"),
)
Dtypes: Any = Annotated[
    tuple[Annotated[str, known(TEST_DTYPE_NAMES, "dtype", globs=True)], ...],
    Field(min_length=1),
    OneOrMore,
]

# What PyTorch's `remove_device_and_dtype_suffixes` removes. It knows no other device by name.
_SUFFIXES = re.compile(rf"(_(cpu|cuda|privateuse1))?_({'|'.join(DTYPE_NAMES)})$")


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
    has_few_texts: bool = True


def _keywords(test: TestId) -> tuple[str, ...]:
    """Return the names that pytest's -k searches, less the markers."""
    return tuple(map(str.lower, (*test.file.split("/"), test.generated_class, test.name)))


def _node_globs(pattern: str) -> tuple[str, ...]:
    """Spell as globs what `test` selects: a node id or a glob, or all the tests under one."""
    literal = glob.escape(pattern.lower())
    return pattern.lower(), f"{literal}::*", f"{literal}[[]*"


_FIELDS = {
    "file": _Field(lambda test: (test.file,)),
    "cls": _Field(lambda test: (test.cls, test.generated_class)),
    "method": _Field(lambda test: (test.method,)),
    "name": _Field(lambda test: (test.name,), has_few_texts=False),
    "stem": _Field(lambda test: (test.name, _SUFFIXES.sub("", test.name)), has_few_texts=False),
    "keyword": _Field(_keywords, lambda word: (f"*{glob.escape(word.lower())}*",), False),
    "op": _Field(lambda test: (folded(test.op),), lambda op: (folded(op),)),
    "dtype": _Field(lambda test: (test.dtype,)),
    # pytest's own id for one of PyTorch's tests starts at the checkout, above `test/`.
    "test": _Field(lambda test: (test.id.lower(), f"test/{test.id.lower()}"), _node_globs, False),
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
        self._known: dict[tuple[str, ...], set[str]] = {}

    def matching(self, test: TestId) -> set[str]:
        texts = self._field.texts(test)
        if texts in self._known:
            return self._known[texts]
        globs = (each for text in texts for each in self._globs.matching(text))
        found = {pattern for each in globs for pattern in self._origins[each]}
        if self._field.has_few_texts:
            self._known[texts] = found
        return found


class SupervisedIndex:
    """Finds the selectors that select a test.

    Each selector is filed under the field whose patterns it shares with the fewest others, and is
    tried only on the tests that match there.
    """

    def __init__(self, selectors: Sequence[ByName]) -> None:
        self._rules = [rule_of(selector) for selector in selectors]
        self._exclusions = [list(map(rule_of, getattr(s, "exclusions", ()))) for s in selectors]
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for rule in (*self._rules, *(rule for some in self._exclusions for rule in some)):
            for name, patterns in rule.items():
                counts[name].update(patterns)
        self._fields = {name: _FieldIndex(_FIELDS[name], counts[name]) for name in counts}
        self._unfiled = [position for position, rule in enumerate(self._rules) if not rule]
        self._filed: dict[tuple[str, str], list[int]] = defaultdict(list)
        for position, rule in enumerate(self._rules):
            sharing = {name: max(counts[name][p] for p in rule[name]) for name in rule}
            for name in sorted(sharing, key=sharing.__getitem__)[:1]:
                for pattern in rule[name]:
                    self._filed[name, pattern].append(position)

    def matches(self, test: TestId) -> Matches:
        return {name: index.matching(test) for name, index in self._fields.items()}

    def selecting(self, matches: Matches) -> list[int]:
        """Return, in order, the positions of the selectors that select a test with such matches."""

        def holds(rule: Rule) -> bool:
            return not any(patterns.isdisjoint(matches[name]) for name, patterns in rule.items())

        near = set(self._unfiled)
        for name, patterns in matches.items():
            for pattern in patterns:
                near.update(self._filed.get((name, pattern), ()))
        return sorted(
            i for i in near if holds(self._rules[i]) and not any(map(holds, self._exclusions[i]))
        )
