"""Finds the profiles and skip-lists that come with the kit."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: str) -> dict[str, Path]:
    """The files by name. A wheel has them inside the package, a source tree beside it."""
    root = _PACKAGE if (_PACKAGE / folder).is_dir() else _PACKAGE.parent
    return {
        path.stem: path for path in sorted((root / folder).glob("*.yaml"), key=lambda p: p.stem)
    }
