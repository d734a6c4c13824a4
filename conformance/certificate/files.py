"""Reads the files of a report directory, which may have come from anyone."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

from conformance.config.errors import ConfigError
from conformance.model import Result

SIGNATURE = "certificate.dsse.json"
MOST_BYTES = 512 * 2**20

_REPRODUCER = re.compile(r"repro/\w[\w.+-]{0,200}", re.ASCII)
_IGNORED = (".lock", ".DS_Store")


def read_file(path: Path) -> bytes:
    """Read a regular file of limited size, or raise a ConfigError.

    A link could lead out of the directory, and a pipe or a device might never end.
    """
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            raise ConfigError(f"cannot read {path}: not a plain file")
        if status.st_size > MOST_BYTES:
            raise ConfigError(f"{path}: larger than the limit of {MOST_BYTES // 2**20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def list_files(directory: Path) -> list[str]:
    """List the relative path of every file. A link counts as a file, and is not followed."""
    found, folders = [], [directory]
    try:
        while folders:
            for entry in list(os.scandir(folders.pop())):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
                elif entry.name not in _IGNORED:
                    found.append(Path(entry).relative_to(directory).as_posix())
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None
    return sorted(found)


def reproducer(result: Result) -> str | None:
    """Return the path of the result's reproducer, if it is one that a page can safely link to."""
    return result.repro if result.repro and _REPRODUCER.fullmatch(result.repro) else None
