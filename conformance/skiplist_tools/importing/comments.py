"""Finds the comments of a Python or YAML file, and the items of a list that each one explains."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterator, Sequence

import yaml

from conformance.config.yaml_tree import Loader

_DISABLED_ITEM = re.compile(r"""(["']\S+["'],?|- \w+::\S+)\s*(#.*)?""")
_RULER = re.compile(r"^[-=#*]{3,}|[-=#*]{3,}$")


class Comments:
    """The comments of a file by line. It remembers those that have not become a reason."""

    def __init__(self, text: str = "", starts: Sequence[tuple[int, int]] = ()) -> None:
        """Take each comment's line, counted from 1, and the column of its `#`."""
        self._lines = ["", *text.split("\n")]
        self._texts = {n: self._lines[n][column:].lstrip("#").strip() for n, column in starts}
        self._alone = {n for n, column in starts if not self._lines[n][:column].strip()}
        self._used: set[int] = set()

    @classmethod
    def of_python(cls, text: str) -> Comments:
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        return cls(text, [token.start for token in tokens if token.type == tokenize.COMMENT])

    @classmethod
    def of_yaml(cls, text: str) -> Comments:
        lines = text.split("\n")
        code_ends = [0] * (len(lines) + 1)  # a `#` before this column is part of a scalar
        for token in yaml.scan(text, Loader):
            if isinstance(token, yaml.ScalarToken):
                last = min(token.end_mark.line, len(lines))
                for number in range(token.start_mark.line, last):
                    code_ends[number] = len(lines[number])
                code_ends[last] = token.end_mark.column
        found = ((n + 1, line.find("#", code_ends[n])) for n, line in enumerate(lines))
        return cls(text, [start for start in found if start[1] >= 0])

    def at(self, line: int) -> str:
        """Return the comments directly above a line, and the one at its end."""
        return f"{self._above(line)} {self._beside(line)}".strip()

    def of_items(self, lines: Sequence[int], default: str) -> Iterator[str]:
        """Yield the reason for each item of a list, given their lines.

        A comment above an item also explains those that follow, up to the next gap or comment.
        """
        heading, previous = "", None
        for line in lines:
            if previous is None or line > previous + 1:
                heading = self._above(line)
            previous = line
            yield f"{heading} {self._beside(line)}".strip() or default

    def unused(self) -> Iterator[tuple[int, str]]:
        return ((n, text) for n, text in self._texts.items() if text and n not in self._used)

    def _above(self, line: int) -> str:
        """Join the comments above a line. Those above an item that is commented out are its own."""
        first = line
        while first - 1 in self._alone and not _DISABLED_ITEM.fullmatch(self._texts[first - 1]):
            first -= 1
        return " ".join(map(self._take, range(first, line))).strip()

    def _beside(self, line: int) -> str:
        return self._take(line) if line in self._texts else ""

    def _take(self, line: int) -> str:
        self._used.add(line)
        return _RULER.sub("", self._texts[line]).strip()
