"""Flattens nested arguments and results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def leaves(value: Any) -> Iterator[Any]:
    """Yield the items of nested lists and tuples, without the Nones."""
    for item in value if isinstance(value, (list, tuple)) else (value,):
        if isinstance(item, (list, tuple)):
            yield from leaves(item)
        elif item is not None:
            yield item
