"""Writes a report directory, so that a kill at any moment loses no result."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from conformance.certificate.files import SIGNATURE, reproducer
from conformance.certificate.journal import RESULTS, Header, Line, read_header, read_unedited
from conformance.certificate.model import Certificate, Report
from conformance.certificate.privacy import Scrubber
from conformance.certificate.render import RENDERINGS
from conformance.certificate.scripts import FOLDER, own_scripts
from conformance.certificate.verdict import certify
from conformance.config.errors import ConfigError
from conformance.model import Result, Run


class ReportDirectory:
    """Writes the files of one report. A disk error becomes a ConfigError that names the cause."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path / ".lock", timeout=0)
        self._scrubber = Scrubber()

    def open(self, resume: bool = False) -> tuple[Run | None, list[Result]]:
        """Lock the directory. With `resume`, also return the run and the results that it has."""
        with self._writing():
            self._path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise ConfigError(f"another run is writing to {self._path}") from None
            self._refuse_foreign_files()
        if not (resume and self._journal.exists()):
            return None, []
        run, results = read_unedited(self._path, "resume")
        return run, [self.link(result) for result in results]

    def begin(self, run: Run, results: Iterable[Result] = ()) -> None:
        """Replace the report that was there. No old certificate stays beside new results."""
        results = list(results)
        with self._writing():
            unused = set(own_scripts(self._path)) - {result.repro for result in results}
            for name in (*RENDERINGS, SIGNATURE, *unused):
                (self._path / name).unlink(missing_ok=True)
            header = f"{Header.sealed(self._scrubber.run(run)).to_json()}\n"
            self._replace(RESULTS, header + "".join(map(self._line, results)))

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

    def finish(self, run: Run, results: Sequence[Result]) -> Certificate:
        """Work out the certificate, and write it with the pages and the badge."""
        run, results = self._scrubber.run(run), [*map(self._scrubber.result, results)]
        report = Report(run, results, certify(run, results))
        with self._writing():
            for name, render in RENDERINGS.items():
                self._replace(name, render(report))
        return report.certificate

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

    def _refuse_foreign_files(self) -> None:
        """Refuse to overwrite a report's file names, unless the kit wrote the results.jsonl."""
        present = [name for name in (RESULTS, *RENDERINGS) if os.path.lexists(self._path / name)]
        if not present:
            return
        try:
            with self._journal.open("rb") as journal:
                read_header(self._journal, journal.readline())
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
