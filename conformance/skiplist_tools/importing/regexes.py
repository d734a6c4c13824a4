"""Rewrites the simple regular expressions that name tests as globs."""

from __future__ import annotations

import re

_MOST_GLOBS = 1000
_INNERMOST_GROUP = re.compile(r"\((?:\?:)?([^()]*)\)(\??)(?![*+{])")
_WILDCARDS = {".*": "*", ".+": "?*", ".": "?", r"\d": "[0-9]"}
_TOKEN = re.compile(r"\.[*+]?|\\d|\[[\w-]+\]|[\w-]")


def as_globs(regex: str) -> list[str] | None:
    """Return globs that match what the whole expression does, or None if there are none."""
    pending, globs = [f"({regex.removeprefix('^').removesuffix('$')})"], []
    while pending:
        text = pending.pop()
        if group := _INNERMOST_GROUP.search(text):
            choices = [*group[1].split("|"), *[""] * len(group[2])]
            pending += [text[: group.start()] + c + text[group.end() :] for c in choices[::-1]]
        elif "".join(tokens := _TOKEN.findall(text)) == text:
            globs.append("".join(_WILDCARDS.get(token, token) for token in tokens))
        else:
            return None
        if len(pending) + len(globs) > _MOST_GLOBS:
            return None
    return list(dict.fromkeys(filter(None, globs)))
