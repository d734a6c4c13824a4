"""Names and reads the reproducers in a report directory.

A script's name ends in a hash of its text. So shards never give one name to two scripts, and a file
that someone has added or edited can be told from the kit's.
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
    return f"{FOLDER}/{label}{_hash_suffix(text.encode())}"


def read_scripts(directory: Path, results: Iterable[Result]) -> dict[str | None, str]:
    """Read the results' reproducers that the directory still has, by name."""
    scripts: dict[str | None, str] = {}
    for name in filter(None, set(map(reproducer, results))):
        with suppress(ConfigError, UnicodeDecodeError):
            if not (directory / FOLDER).is_symlink():
                scripts[name] = read_file(directory / name).decode()
    return scripts


def own_scripts(directory: Path) -> Iterator[str]:
    """Yield the names of the reproducers whose text still matches the hash in their name."""
    for path in sorted((directory / FOLDER).glob("*.py")):
        with suppress(ConfigError):
            if path.name.endswith(_hash_suffix(read_file(path))):
                yield f"{FOLDER}/{path.name}"


def _hash_suffix(content: bytes) -> str:
    return f"_{hashlib.sha256(content).hexdigest()[:8]}.py"
