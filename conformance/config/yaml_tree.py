"""Turns a YAML file into lists, mappings and text that remember their lines.

Every scalar stays text until its schema converts it, because YAML's own typing reads `2.10` as
2.1 and `off` as false. The tree is built from the parser's events, so that a file beyond the
limits is refused before it has cost much.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from conformance.config.errors import ConfigError

MOST_BYTES = 32 * 2**20
MOST_DEPTH = 20
MOST_VALUES = 2_000_000  # with every alias expanded

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Mapping(dict[str, Any]):
    """A YAML mapping that knows the line of each key."""

    lines: dict[str | int, int]


class Sequence(list[Any]):
    """A YAML list that knows the line of each item."""

    lines: dict[str | int, int]


def read_tree(path: Path) -> Any:
    text = read_text(path)
    try:
        return _Builder(path, yaml.parse(text, Loader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabbed = "\t" in "".join(text.split("\n")[line - 1 : line])
        hint = "; indent with spaces, not tabs" if tabbed else ""
        raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise ConfigError(f"{path}:{line}: not valid YAML: {error.reason}") from None


def read_text(path: Path) -> str:
    """Read a file in UTF-8, UTF-16 or UTF-32, or raise a ConfigError."""
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MOST_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MOST_BYTES // 2**20} MiB")
    # Without a byte order mark, UTF-16 is recognised by the zero byte in its first character.
    unmarked = {0: "utf-16-be", 1: "utf-16-le"}.get(raw.find(0, 0, 2), "utf-8-sig")
    encoding = next(
        (name for mark, name in _BYTE_ORDER_MARKS.items() if raw.startswith(mark)), unmarked
    )
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


class _Builder:
    """Builds the tree from the parser's events, and enforces the limits on size and depth."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._values = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self._deepest = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, 0)
                if found is not None and value is not None:
                    raise self._error(event, "a second YAML document starts here; keep only one")
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no complete anchor &{event.anchor} stands before this")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        before, deepest, self._deepest = self._values, self._deepest, depth
        self._count(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else event.value.strip()
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth + 1)
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _sequence(self, depth: int) -> Sequence:
        items = Sequence()
        items.lines = {}
        for event in self._members():
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> Mapping:
        mapping = Mapping()
        mapping.lines = {}
        for event in self._members():
            key = self._value(event, depth)
            if not isinstance(key, str):
                raise self._error(event, "a key must be plain text")
            if key in mapping:
                first = mapping.lines[key]
                raise self._error(event, f"the key {key!r} appears twice, first on line {first}")
            mapping.lines[key] = event.start_mark.line + 1
            mapping[key] = self._value(next(self._events), depth)
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, Mapping):
                line = mapping.lines["<<"]
                raise ConfigError(f"{self._path}:{line}: `<<` takes a mapping or a list of them")
            for key in other.keys() - mapping.keys():
                mapping[key], mapping.lines[key] = other[key], other.lines[key]
        return mapping

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MOST_DEPTH:
            raise self._error(event, f"nested deeper than the limit of {MOST_DEPTH} levels")
        if self._values > MOST_VALUES:
            limit = f"the limit of {MOST_VALUES:,} values"
            raise self._error(event, f"with its aliases expanded, the file exceeds {limit}")

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self._path}:{event.start_mark.line + 1}: {message}")
