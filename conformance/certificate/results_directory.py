"""Writes results and their reproducers to a directory, so that a kill at any moment loses none."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from conformance.certificate.files import reproducer
from conformance.certificate.journal import RESULTS, Line
from conformance.certificate.privacy import Scrubber
from conformance.certificate.scripts import FOLDER
from conformance.config.errors import ConfigError
from conformance.model import Result


class ResultsDirectory(ABC):
    """The base of each kind of report. A disk error becomes a ConfigError that names the cause."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path / ".lock", timeout=0)
        self._scrubber = Scrubber()

    def link(self, result: Result, script: str | None = None) -> Result:
        """Save the result's reproducer, if one is given, and return the result.

        If the file is missing or cannot be written, the returned result names no reproducer.
        """
        name = reproducer(result)
        with suppress(OSError):
            if name and script is not None:
                (self._path / FOLDER).mkdir(exist_ok=True)
                self._replace(name, script)
            if result.repro is None or (name and (self._path / name).is_file()):
                return result
        return result.model_copy(update={"repro": None})

    def append(self, result: Result) -> None:
        with self._writing(), self._journal.open("ab") as journal:
            journal.write(self._line(result).encode())

    def close(self) -> None:
        self._lock.release()

    @property
    def has_report(self) -> bool:
        return self._journal.exists()

    @property
    def _journal(self) -> Path:
        return self._path / RESULTS

    def _line(self, result: Result) -> str:
        return f"{Line.sealed(self._scrubber.result(result)).to_json()}\n"

    @abstractmethod
    def _check_first_line(self, line: bytes) -> None:
        """Raise a ConfigError unless results.jsonl begins as this kind of report does."""

    def _claim(self, pages: Iterable[str]) -> None:
        """Lock the directory. Refuse it if its results or pages are not such a report's."""
        with self._writing():
            self._path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise ConfigError(f"another run is writing to {self._path}") from None
        present = [name for name in (RESULTS, *pages) if os.path.lexists(self._path / name)]
        if not present:
            return
        try:
            with self._journal.open("rb") as journal:
                self._check_first_line(journal.readline())
        except (OSError, ConfigError) as error:
            raise ConfigError(
                f"{self._path / present[0]} is not part of a report that this kit can replace "
                f"({error}); move it, or choose another directory"
            ) from None

    def _replace(self, name: str, text: str) -> None:
        """Write a file atomically."""
        draft = self._path / f".{Path(name).name}.{os.getpid()}.draft"
        try:
            draft.write_bytes(text.encode())
            draft.replace(self._path / name)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(f"cannot write to {self._path}: {error.strerror or error}") from None
