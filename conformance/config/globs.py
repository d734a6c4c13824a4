"""Finds the globs that match a text, without trying each of thousands."""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cache

_PIECE = 6  # characters; long enough that few names share the rarest piece of one
_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")


@cache
def matcher(pattern: str) -> Callable[[str], object]:
    """Compile a glob. On older Pythons, fnmatch's own cache is too small for a long skip-list."""
    return re.compile(translate(pattern)).match


class Globs:
    """A set of names and globs, which are matched in their own letter case.

    A name is looked up. A glob is filed under the rarest piece of its literal text, and is tried
    only on texts that contain that piece.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = set(patterns)
        pieces = {
            pattern: [piece for text in _WILDCARD.split(pattern) for piece in _pieces(text)]
            for pattern in self._patterns
            if glob.has_magic(pattern)
        }
        counts = Counter(piece for some in pieces.values() for piece in some)
        self._short = [pattern for pattern, some in pieces.items() if not some]
        self._filed: dict[str, list[str]] = defaultdict(list)
        for pattern, some in pieces.items():
            if some:
                self._filed[min(some, key=counts.__getitem__)].append(pattern)

    def matching(self, text: str) -> set[str]:
        """Return the patterns that match the text. One that equals it does, brackets and all."""
        shared = self._filed.keys() & _pieces(text) if self._filed else ()
        near = [*self._short, *(pattern for piece in shared for pattern in self._filed[piece])]
        found = {pattern for pattern in near if matcher(pattern)(text)}
        return found | {text} if text in self._patterns else found


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1)]
