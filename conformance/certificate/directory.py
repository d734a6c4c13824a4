"""Writes the report directory of a run of the suite: its results, and then its certificate."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from conformance.certificate.files import SIGNATURE
from conformance.certificate.journal import RESULTS, Header, read_header, read_unedited
from conformance.certificate.model import Certificate
from conformance.certificate.render import RENDERINGS
from conformance.certificate.results_directory import ResultsDirectory
from conformance.certificate.scripts import own_scripts
from conformance.certificate.verdict import report_of
from conformance.model import Result, Run


class ReportDirectory(ResultsDirectory):
    """Writes the files of one report."""

    def open(self, resume: bool = False) -> tuple[Run | None, list[Result]]:
        """Lock the directory. With `resume`, also return the run and the results that it has."""
        self._claim(RENDERINGS)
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

    def finish(self, run: Run, results: Sequence[Result]) -> Certificate:
        """Work out the certificate, and write it with the pages and the badge."""
        run, results = self._scrubber.run(run), [*map(self._scrubber.result, results)]
        report = report_of(run, results)
        with self._writing():
            for name, render in RENDERINGS.items():
                self._replace(name, render(report))
        return report.certificate

    def _check_first_line(self, line: bytes) -> None:
        read_header(self._journal, line)
