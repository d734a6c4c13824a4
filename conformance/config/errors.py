"""The error for settings that a user has to correct."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class ConfigError(Exception):
    """A bad option, profile or skip-list, or an absent device. The message says what to do."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest the known word that is closest to `word`, or list them all if none is close."""
    options = list(known)
    nearest = difflib.get_close_matches(word, options, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(options)}"


def one_of(word: str, known: Iterable[str], what: str) -> str:
    """Return the word if it is known. Otherwise raise a ValueError with a suggestion."""
    options = list(known)
    if word not in options:
        raise ValueError(f"unknown {what} {word!r}; {suggestion(word, options)}")
    return word
