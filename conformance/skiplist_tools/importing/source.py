"""One of another project's lists, and what has been made of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from conformance.certificate.text import one_line
from conformance.config.errors import ConfigError
from conformance.config.skiplist_entry import Entry
from conformance.skiplist_tools.importing.comments import Comments

_LINK = re.compile(r"https?://\S*[^\s.,;:)'\"]")


@dataclass
class Source:
    """A file that is being imported. A reader adds entries, and names what it cannot carry over."""

    path: Path
    text: str
    format: str
    items: int = 0  # the names and strings that the file lists
    comments: Comments = field(default_factory=Comments)
    notes: list[str] = field(default_factory=list)
    _groups: dict[str, tuple[dict[str, Any], str, dict[str, None]]] = field(default_factory=dict)

    def add(self, key: str, pattern: str, reason: str = "", **fields: Any) -> None:
        """Add a pattern for one key. Those that agree in all else share an entry."""
        fields["reason"] = reason
        self._groups.setdefault(f"{key} {fields}", (fields, key, {}))[2][pattern] = None

    def note(self, line: int | None, text: str) -> None:
        """Tell the user something that the entries cannot."""
        self.notes.append(one_line(f"{self.place(line)}: {text}"))

    def lose(self, line: int | None, text: str) -> None:
        self.note(line, f"not carried over: {text}")

    def error(self, line: int | None, text: str) -> ConfigError:
        return ConfigError(f"{self.place(line)}: {text}")

    def place(self, line: int | None) -> str:
        return f"{self.path}:{line}" if line else str(self.path)

    def entries(self) -> Iterator[Entry]:
        for fields, key, patterns in self._groups.values():
            reason = " ".join(one_line(fields["reason"]).split())
            link = _LINK.search(reason)
            reason = reason or f"No reason is given in {one_line(self.path.name)}."
            why = {"reason": reason, "issue": link and link[0]}
            try:
                yield Entry.model_validate({key: list(patterns)} | fields | why)
            except ValidationError as invalid:
                problem = invalid.errors()[0]["msg"].removeprefix("Value error, ")
                raise self.error(None, f"{next(iter(patterns))}: {problem}") from None
