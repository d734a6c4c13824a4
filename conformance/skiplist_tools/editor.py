"""Edits a skip-list as text, so that every line of an entry that stays is kept to the byte.

A round trip through a YAML library would lay the whole file out anew, and would drop the comment
above an entry along with the entry before it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from conformance.config.skiplist import read_skiplist
from conformance.config.skiplist_entry import Entry
from conformance.config.yaml_tree import Loader, read_text
from conformance.skiplist_tools.writing import LINE, OPENING, dumped, save

_CODECS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_DASH = re.compile(r"( *)-\s")


@dataclass
class _Item:
    """The range of lines of one entry, and the YAML anchors that it defines and uses."""

    start: int
    stop: int = 0
    anchors: set[str] = field(default_factory=set)
    aliases: set[str] = field(default_factory=set)


class Editor:
    """Replaces and adds entries in a skip-list file. A file that does not exist counts as empty."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.listed = read_skiplist(path) if path.exists() else []
        text, raw = (read_text(path), path.read_bytes()) if path.exists() else ("", b"")
        self._codec = next(c for c in _CODECS if _byte_order_mark(raw, text, c) is not None)
        self._byte_order_mark = _byte_order_mark(raw, text, self._codec) or b""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        is_terminated = not text or text.endswith(("\r", "\n"))
        self._lines = LINE.findall(text if is_terminated else text + self._newline)
        self._bare = list(self._lines)  # without scalars, so that any # starts a comment
        self._items = self._locate(text)

    def write(self, replaced: Mapping[int, list[Entry]], added: Sequence[Entry]) -> None:
        """Replace the entries at some positions, and append `added`. An empty list deletes one."""
        if self._path.exists() and not (replaced or added):
            return
        each = [replaced.get(i, [listed.entry]) for i, listed in enumerate(self.listed)]
        entries = [*(entry for some in each for entry in some), *added]
        if self._items:
            text = "".join(self._spliced(each, set(replaced), added))
        else:  # no dashes to edit between, as in JSON
            comments = "".join(self._comments(0, len(self._lines), ""))
            text = comments + self._native(OPENING) + self._dumped(entries, "  ")
        save(self._path, self._byte_order_mark + text.encode(self._codec), entries)

    def _spliced(
        self, each: Sequence[list[Entry]], changed: set[int], added: Sequence[Entry]
    ) -> Iterator[str]:
        """Yield the new text, copying the lines of each unchanged entry.

        An entry that uses an anchor of a rewritten entry is rewritten too.
        """
        indent = self._lines[self._items[0].start].partition("-")[0]
        lost_anchors: set[str] = set()
        done, after_blank = 0, False
        for position, (item, entries) in enumerate(zip(self._items, each, strict=True)):
            between = self._lines[done : item.start]
            yield from between[1:] if after_blank and _is_blank(between[:1]) else between
            after_blank = not entries and (_is_blank(between[-1:]) if between else after_blank)
            done = item.stop
            if position not in changed and not item.aliases & lost_anchors:
                yield from self._lines[item.start : item.stop]
            else:
                lost_anchors |= item.anchors
                if entries:
                    yield from self._comments(item.start, item.stop, indent)
                yield self._dumped(entries, indent)
        # Comments at the end stay with the entry that they follow.
        rest = self._lines[done:]
        notes = next((i for i, line in enumerate(rest) if line.strip()[:1] not in "#"), len(rest))
        yield from (*rest[:notes], self._dumped(added, indent), *rest[notes:])

    def _locate(self, text: str) -> list[_Item]:
        """Find the lines of each entry. Return [] unless the entries are a list with dashes."""
        items: list[_Item] = []
        depth, is_listed = 0, False
        events: Iterator[Any] = yaml.parse(text, Loader)
        for event in events:
            is_end = isinstance(event, yaml.CollectionEndEvent)
            if is_end:
                depth -= 1
            if depth == 1 and isinstance(event, yaml.CollectionStartEvent):
                is_listed = isinstance(event, yaml.SequenceStartEvent) and not event.flow_style
            if isinstance(event, yaml.ScalarEvent):
                self._blank(event.start_mark, event.end_mark)
            if is_listed and depth >= 2:
                if depth == 2 and not is_end:
                    above = range(event.start_mark.line, -1, -1)
                    items.append(_Item(next(i for i in above if _DASH.match(self._lines[i]))))
                _extend(items[-1], event)
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
        return items

    def _blank(self, start: Any, end: Any) -> None:
        """Overwrite a scalar with spaces in `_bare`."""
        for number in range(start.line, min(end.line + 1, len(self._bare))):
            line = self._bare[number]
            first = start.column if number == start.line else 0
            last = end.column if number == end.line else len(line)
            self._bare[number] = line[:first] + " " * (last - first) + line[last:]

    def _comments(self, start: int, stop: int, indent: str) -> Iterator[str]:
        for line in self._bare[start:stop]:
            if "#" in line:
                yield f"{indent}{line[line.index('#') :]}"

    def _dumped(self, entries: Sequence[Entry], indent: str) -> str:
        return self._native(dumped(entries, indent))

    def _native(self, text: str) -> str:
        """Convert line breaks to those that the file uses."""
        return text.replace("\n", self._newline)


def _byte_order_mark(raw: bytes, text: str, codec: str) -> bytes | None:
    """Return the file's byte order mark, which may be empty, or None for the wrong codec."""
    marks = (b"", "\ufeff".encode(codec))
    return next((mark for mark in marks if raw == mark + text.encode(codec)), None)


def _extend(item: _Item, event: Any) -> None:
    """Extend an entry's range of lines over a parser event, and record its anchor or alias."""
    start, end = event.start_mark, event.end_mark
    # The end of a block has no text, and is placed at whatever comes next.
    if (start.line, start.column) != (end.line, end.column) or isinstance(event, yaml.ScalarEvent):
        item.stop = max(item.stop, end.line + (end.column > 0))
    if anchor := getattr(event, "anchor", None):
        (item.aliases if isinstance(event, yaml.AliasEvent) else item.anchors).add(anchor)


def _is_blank(lines: Sequence[str]) -> bool:
    return bool(lines) and not "".join(lines).strip()
