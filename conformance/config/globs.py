"""Finds the globs that match a text, without trying each of thousands."""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cache

# Generated names share all their short pieces, so a glob is filed under as long a one as it has.
_PIECE_SIZES = (32, 16, 8, 4)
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
            pattern: _longest_pieces(pattern)
            for pattern in self._patterns
            if glob.has_magic(pattern)
        }
        counts = Counter(piece for some in pieces.values() for piece in some)
        self._short = [pattern for pattern, some in pieces.items() if not some]
        self._filed: dict[str, list[str]] = defaultdict(list)
        for pattern, some in pieces.items():
            if some:
                self._filed[min(some, key=counts.__getitem__)].append(pattern)
        self._sizes = set(map(len, self._filed))

    def matching(self, text: str) -> set[str]:
        """Return the patterns that match the text. One that equals it does, brackets and all."""
        shared = {p for size in self._sizes for p in _pieces(text, size) if p in self._filed}
        near = [*self._short, *(pattern for piece in shared for pattern in self._filed[piece])]
        found = {pattern for pattern in near if matcher(pattern)(text)}
        return found | {text} if text in self._patterns else found


def _longest_pieces(pattern: str) -> list[str]:
    literals = _WILDCARD.split(pattern)
    by_size = ([p for text in literals for p in _pieces(text, size)] for size in _PIECE_SIZES)
    return next(filter(None, by_size), [])


def _pieces(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(len(text) - size + 1)]
