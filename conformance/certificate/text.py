"""Keeps what a device or a vendor wrote as text, wherever it is shown."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

# Control codes but for tab and line break, and the marks that reverse the direction of text.
_STEERING = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_MARKDOWN = re.compile(
    r"[\\`*\[\]|~$#@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word, an underscore is plain
    r"|:(?=//)|(?<=www)\."  # bare addresses would become links
)


def inert(text: str) -> str:
    return _STEERING.sub(" ", text)


def one_line(text: str) -> str:
    """Text that can neither steer a terminal nor pose as a line of the kit's."""
    return "".join(c if c.isprintable() else " " for c in text)


def markdown(text: str) -> str:
    """For the middle of a line, or a cell of a table."""
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", " ".join(inert(text).split())), quote=False)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def some(names: Sequence[str], most: int = 4) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + f" and {more} more" * (more > 0)
