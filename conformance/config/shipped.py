"""Finds the profiles and skip-lists that come with the kit."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: str) -> dict[str, Path]:
    """Return the YAML files of a shipped folder, by name.

    A wheel has the folder inside the package, and a source tree has it beside the package.
    """
    root = _PACKAGE if (_PACKAGE / folder).is_dir() else _PACKAGE.parent
    return {
        path.stem: path for path in sorted((root / folder).glob("*.yaml"), key=lambda p: p.stem)
    }
