"""Writes the report directory of a run of the suite: its results, and then its certificate."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from conformance.certificate.files import SIGNATURE
from conformance.certificate.journal import RESULTS, Header, read_header, read_unedited
from conformance.certificate.model import Certificate
from conformance.certificate.rendering.render import RENDERINGS
from conformance.certificate.results_directory import ResultsDirectory
from conformance.certificate.scripts import own_scripts
from conformance.certificate.supervised.results import (
    TESTS,
    header_line,
    read_unedited_tests,
    result_line,
)
from conformance.certificate.verdict import report_of
from conformance.model import NO_TESTS, Result, Run, TestReport, TestResult


class ReportDirectory(ResultsDirectory):
    """Writes the files of one report."""

    def open(self, resume: bool = False) -> tuple[Run | None, list[Result]]:
        """Lock the directory. With `resume`, also return the run and the results that it has."""
        self._claim((*RENDERINGS, TESTS))
        if not (resume and self._journal.exists()):
            return None, []
        run, results = read_unedited(self._path, "resume")
        return run, [self.link(result) for result in results]

    def tests_of(self, resumed: Run | None) -> TestReport:
        """Return the supervised tests of the run that `open` returned."""
        return read_unedited_tests(self._path, resumed, "resume") if resumed else NO_TESTS

    def begin(self, run: Run, results: Iterable[Result] = (), tests: TestReport = NO_TESTS) -> None:
        """Replace the report that was there. No old certificate stays beside new results."""
        results = list(results)
        with self._writing():
            unused = set(own_scripts(self._path)) - {result.repro for result in results}
            for name in (*RENDERINGS, SIGNATURE, *unused, *([] if tests.files else [TESTS])):
                (self._path / name).unlink(missing_ok=True)
            header = f"{Header.sealed(self._scrubber.run(run)).to_json()}\n"
            self._replace(RESULTS, header + "".join(map(self._line, results)))
        if tests.files:
            self.begin_tests(run, tests)

    def begin_tests(self, run: Run, tests: TestReport) -> None:
        """Replace the supervised tests, after `begin`."""
        tests = self._scrubber.record(tests)
        header = header_line(self._scrubber.run(run), tests.files)
        with self._writing():
            self._replace(TESTS, header + "".join(map(result_line, tests.results)))

    def append_test(self, result: TestResult) -> None:
        with self._writing(), (self._path / TESTS).open("ab") as journal:
            journal.write(result_line(self._scrubber.record(result)).encode())

    def finish(
        self, run: Run, results: Sequence[Result], tests: TestReport = NO_TESTS
    ) -> Certificate:
        """Work out the certificate, and write it with the pages and the badge."""
        run, results = self._scrubber.run(run), [*map(self._scrubber.result, results)]
        report = replace(report_of(run, results), tests=self._scrubber.record(tests))
        with self._writing():
            for name, render in RENDERINGS.items():
                self._replace(name, render(report))
        return report.certificate

    def _check_first_line(self, line: bytes) -> None:
        read_header(self._journal, line)
