"""Hashes the contents of a package's files, without reading gigabytes in every worker.

The digest depends only on the files' names and contents, so it is the same on every host. Their
timestamps only decide whether a known checksum is still valid.
"""

from __future__ import annotations

import base64
import getpass
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

_WORTH_CACHING = 2**22  # bytes
_LONGEST_WAIT = 30  # seconds, for another worker that is reading the same files
_CHUNK = 2**20


@dataclass(frozen=True)
class Recorded:
    """A file as the installer listed it in a distribution's RECORD."""

    path: Path
    checksum: str
    size: str
    record: Path | None

    def holds(self, status: os.stat_result) -> bool:
        """Tell whether the file is untouched since the installer wrote the RECORD."""
        return (
            self.record is not None
            and self.checksum.startswith("sha256=")
            and self.size == str(status.st_size)
            and _changed(status) < _changed(self.record.stat())
        )


def digest_of(files: Mapping[str, Path], recorded: Mapping[str, Recorded]) -> str:
    """Return the SHA-256 of the files' names and checksums."""
    statuses = {}
    for name in sorted(files):
        with suppress(OSError):  # such as a dangling link
            statuses[name] = files[name].stat()

    def checksum(name: str) -> str:
        try:
            if name in recorded and recorded[name].holds(statuses[name]):
                return recorded[name].checksum
            return _checksum(files[name])
        except OSError:
            return "unreadable"

    def compute() -> str:
        return _sha256([(name, checksum(name)) for name in statuses])

    if sum(status.st_size for status in statuses.values()) < _WORTH_CACHING:
        return compute()
    state = [
        (name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses.items()
    ]
    return _cached(_sha256(state), compute)


def _changed(status: os.stat_result) -> int:
    """Return when the file last changed. A copy can keep an old mtime, but not an old ctime."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def _checksum(path: Path) -> str:
    """Return the file's checksum as a RECORD writes it."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            state.update(chunk)
    return f"sha256={base64.urlsafe_b64encode(state.digest()).decode().rstrip('=')}"


def _sha256(rows: object) -> str:
    return hashlib.sha256(ascii(rows).encode()).hexdigest()


def _cached(key: str, compute: Callable[[], str]) -> str:
    """Let one process of the host compute the digest. A cache that fails only costs time."""
    user = os.getuid() if sys.platform != "win32" else getpass.getuser()
    digest = ""
    with suppress(OSError):  # the lock's Timeout is an OSError too
        entry = Path(tempfile.gettempdir(), f"torch-conformance-builds-{user}", key)
        entry.parent.mkdir(mode=0o700, exist_ok=True)
        with FileLock(entry.with_suffix(".lock"), timeout=_LONGEST_WAIT):
            stored = entry.read_text(errors="replace") if entry.exists() else ""
            if len(stored) == len(key):
                return stored
            digest = compute()
            entry.write_text(digest)
    return digest or compute()
