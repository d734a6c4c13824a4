"""The reproducers in a report directory.

A script's name ends in a digest of its text. So shards never disagree about a name, and a file
that someone has added or edited is known not to be the kit's.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from conformance.certificate.files import read_file, reproducer
from conformance.config.errors import ConfigError
from conformance.model import Case, Result

FOLDER = "repro"


def script_name(case: Case, text: str) -> str:
    label = re.sub(r"\W", "_", f"{case.op}_{case.dtype}_{case.mode}", flags=re.ASCII)
    return f"{FOLDER}/{label}{_ending(text.encode())}"


def read_scripts(directory: Path, results: Iterable[Result]) -> dict[str | None, str]:
    """By name, those of the results that the directory still has."""
    scripts: dict[str | None, str] = {}
    for name in filter(None, set(map(reproducer, results))):
        with suppress(ConfigError, UnicodeDecodeError):
            if not (directory / FOLDER).is_symlink():
                scripts[name] = read_file(directory / name).decode()
    return scripts


def own_scripts(directory: Path) -> Iterator[str]:
    """The names of the files that are as the kit wrote them."""
    for path in sorted((directory / FOLDER).glob("*.py")):
        with suppress(ConfigError):
            if path.name.endswith(_ending(read_file(path))):
                yield f"{FOLDER}/{path.name}"


def _ending(content: bytes) -> str:
    return f"_{hashlib.sha256(content).hexdigest()[:8]}.py"
