"""Escapes and shortens text from a device or a vendor, so that it is safe to display."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

# Control codes other than tab and line break, and the marks that reverse the direction of text.
_CONTROL_CODES = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_MARKDOWN = re.compile(
    r"[\\`*\[\]|~$#@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word, an underscore is plain
    r"|:(?=//)|(?<=www)\."  # bare addresses would become links
)


def without_control_codes(text: str) -> str:
    """Replace control codes and text-direction marks with spaces. Tabs and line breaks stay."""
    return _CONTROL_CODES.sub(" ", text)


def one_line(text: str) -> str:
    """Replace unprintable characters, so that text cannot control a terminal or start a line."""
    return "".join(c if c.isprintable() else " " for c in text)


def markdown(text: str) -> str:
    """Escape text for use inside a line of Markdown, or in a cell of a table."""
    return html.escape(
        _MARKDOWN.sub(r"\\\g<0>", " ".join(without_control_codes(text).split())), quote=False
    )


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def short_list(names: Sequence[str], most: int = 4) -> str:
    """Join the first `most` names, and say how many more there are."""
    more = len(names) - most
    shown = ", ".join(names[:most])
    return f"{shown} and {more} more" if more > 0 else shown
