"""Writes each result as it arrives, and the certificate and the verdict at the end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from typing import Any

import pytest

from conformance import __version__
from conformance.certificate.directory import ReportDirectory
from conformance.certificate.merge import require_alike
from conformance.certificate.minimum import in_brief, unlisted
from conformance.certificate.model import Cause, Certificate
from conformance.certificate.rendering.terminal import closing_lines
from conformance.certificate.supervised.summary import lines_about_tests
from conformance.certificate.text import one_line
from conformance.certificate.verdict import cases
from conformance.config.errors import ConfigError
from conformance.config.families import area_of, is_custom
from conformance.config.settings import RunSettings, WorkerInfo
from conformance.config.skiplist import SkipLists
from conformance.model import Case, Reason, Result, Run, Status, TestResult, Verdict
from conformance.pytest_plugin.selector_lint import SelectorLint
from conformance.pytest_plugin.supervised.log import FailedTogether, TestLog
from conformance.pytest_plugin.supervised.plugin import Collected
from conformance.system.signals import first_interrupt_ignored, sigterm_as_interrupt

_COLOURS = {Verdict.NOT_CONFORMANT: "red", Verdict.INCOMPLETE: "yellow"}
_NOT_OFFERED = (
    "This release requires it, and torch's operator database did not offer it in this run, "
    "so the verdict is incomplete at best."
)


class Recorder:
    """The plugin that writes the report directory and sets pytest's exit code.

    It runs only in the process that the user started, also under pytest-xdist.
    """

    def __init__(self, settings: RunSettings) -> None:
        self._directory = ReportDirectory(settings.out)
        try:
            self._earlier_run, earlier = self._directory.open(settings.resume)
            earlier_tests = self._directory.tests_of(self._earlier_run)
        except ConfigError:
            self.close()
            raise
        if self._earlier_run and (level := self._earlier_run.level) != settings.worker.level:
            self.close()
            raise ConfigError(
                f"cannot resume {settings.out} at the {settings.worker.level} level: it was begun "
                f"with --conformance-level={one_line(level):.40}"
            )
        self.settings = settings.model_copy(
            update={"earlier": earlier, "earlier_tests": earlier_tests}
        )
        self._tests = TestLog(earlier_tests)
        self._skiplists: SkipLists | None = None
        self._run: Run | None = None
        self._lacking: list[Case] = []  # required by the release, but absent from the catalogue
        self._writing = False
        self._results: dict[str, Result] = {}
        self._provisional: dict[str, Result] = {}  # from before a resume; a rerun replaces them
        self._certificate: Certificate | None = None
        self._notes: list[str] = []
        self._problems: list[str] = []  # these fail the run, though no item does
        self._session: pytest.Session | None = None

    def begin(self, info: WorkerInfo | ConfigError) -> None:
        """Start the run, or check that a further worker has the same environment.

        This is called once for each process that has opened the device. An earlier report is not
        overwritten before the first call.
        """
        if isinstance(info, ConfigError):
            raise info
        run = self._with_the_minimum(self._describe(info))
        if self._run is not None:
            require_alike(self._run, run, "the workers cannot share a certificate")
            return
        if self._earlier_run is not None:
            refusal = f"cannot resume {self.settings.out}"
            require_alike(self._earlier_run, run, refusal)
            if self._earlier_run.shard != run.shard:
                raise ConfigError(f"{refusal}: it was begun with another --conformance-shard")
            run = self._earlier_run
        self._skiplists = skiplists = SkipLists(self.settings.entries, info.environment)
        self._notes += skiplists.expired()
        lint = SelectorLint(self.settings.worker, info)
        lint.require_known_names()
        self._problems += lint.entries(skiplists)
        for result in skiplists.carry_over(self.settings.earlier):
            (self._provisional if result.provisional else self._results)[result.id] = result
        self._run = run
        # An earlier report stays until a case starts, so that a mistyped -k does not wipe it.
        if self.settings.shard or self.settings.resume or not self._directory.has_report:
            self._start_writing()

    def plan_tests(self, collected: Collected) -> None:
        """Take the supervised files that a process has collected, after `begin`."""
        if self._run is None or self._skiplists is None:
            return
        if self._tests.plan(collected.files, self._skiplists) and self._writing:
            with self._ending_if_unwritable():
                self._directory.begin_tests(self._run, self._tests.report)

    def is_recorded(self, nodeid: str) -> bool:
        """Say whether the item is a case or a supervised test."""
        return self._tests.is_supervised(nodeid) or Case.from_id(nodeid) is not None

    def _start_writing(self) -> None:
        if self._run is not None and not self._writing:
            self._directory.begin(self._run, self._results.values(), self._tests.report)
            self._writing = True

    def certify(self) -> None:
        """Write the certificate for the results so far."""
        if self._run is None or not self._writing:
            return
        try:
            for case_id in sorted(self._provisional.keys() - self._results.keys()):
                self._results[case_id] = self._provisional[case_id]
                self._directory.append(self._results[case_id])
            results = list(self._results.values())
            self._certificate = self._directory.finish(self._run, results, self._tests.report)
        except ConfigError as error:
            self._problems.append(str(error))

    def causes(self) -> list[Cause | FailedTogether]:
        """List the causes of the failures, once the certificate is written."""
        of_cases = self._certificate.every_cause if self._certificate else []
        return [*of_cases, *self._tests.causes()]

    def close(self) -> None:
        self._directory.close()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        until_the_end = ExitStack()
        until_the_end.enter_context(sigterm_as_interrupt())
        session.config.add_cleanup(until_the_end.close)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._writing and self.is_recorded(nodeid):
            with self._ending_if_unwritable():
                self._start_writing()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if test := self._tests.add(report):
            with self._ending_if_unwritable():
                self._directory.append_test(test)
            if hasattr(report, "conformance_gone"):
                self._problems.append(report.conformance_gone)
        result = result_of(report)
        if result is None or result.id in self._results or self._run is None:
            return
        with self._ending_if_unwritable():
            self._start_writing()
            result = result.model_copy(update={"area": area_of(result.case)})
            result = self._directory.link(result, getattr(report, "conformance_script", None))
            self._directory.append(result)
        self._results[result.id] = result
        if hasattr(report, "conformance_gone"):
            self._problems.append(report.conformance_gone)
        elif result.status is Status.SKIPPED and result.unexpected:
            self._problems.append(result.message)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._run is None:
            return
        with first_interrupt_ignored():
            self.certify()
        self._report_lacking()
        code = session.exitstatus
        if code == pytest.ExitCode.NO_TESTS_COLLECTED and (self._results or self._run.shard):
            code = pytest.ExitCode.OK
        if code == pytest.ExitCode.INTERRUPTED and self._problems:  # as xdist ends such a run
            code = pytest.ExitCode.TESTS_FAILED
        results: list[Result | TestResult] = [*self._results.values(), *self._tests.report.results]
        if code == 0 and not self._problems and any(result.unexpected for result in results):
            self._problems.append("an earlier part of this run has unexpected results")
        if self._problems:
            _fail_in_junit(session.config, "\n".join(dict.fromkeys(self._problems)))
        session.exitstatus = pytest.ExitCode.TESTS_FAILED if self._problems and code == 0 else code

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Any:
        """Print the verdict. This late hook puts it after pytest's own summary."""
        terminal = self._session and self._session.config.pluginmanager.getplugin(
            "terminalreporter"
        )
        if terminal and self._run is not None:
            self._write_closing(terminal)
        return (yield)

    @contextmanager
    def _ending_if_unwritable(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self._problems.append(str(error))
            pytest.exit(str(error), pytest.ExitCode.TESTS_FAILED)

    def _write_closing(self, terminal: Any) -> None:
        terminal.write_line("")
        for note in self._notes:
            terminal.write_line(note, yellow=True)
        if self._certificate is not None:
            tests = lines_about_tests(self._tests.report, self._certificate.environment)
            for line in (*tests, *closing_lines(self._certificate)):
                terminal.write_line(line)
        for problem in dict.fromkeys(self._problems):
            terminal.write_line(f"ERROR: {problem}", red=True)
        if self._certificate is not None:
            verdict = self._certificate.verdict
            terminal.write_line(f"Certificate: {self.settings.out / 'certificate.html'}")
            colour = {_COLOURS.get(verdict, "green"): True}
            terminal.write_line(f"Verdict: {verdict}", bold=True, **colour)

    def _with_the_minimum(self, run: Run) -> Run:
        """Add the cases that the release requires and the catalogue lacks to `run.required`."""
        lacking, profile = unlisted(run), self.settings.worker.profile
        repeats = [each for case in lacking for each in profile.repeats(case, run.environment)]
        self._lacking = [*lacking, *repeats]
        counts = sorted(Counter(case.op for case in self._lacking).items())
        named = {f"{op} ({cases(count)})": _NOT_OFFERED for op, count in counts}
        required = [*run.required, *(case.id for case in self._lacking)]
        return run.model_copy(update={"required": required, "left_out": run.left_out | named})

    def _report_lacking(self) -> None:
        """Report the required cases that the catalogue lacks.

        They fail a run that has every other case. A run of a selection only gets a note.
        """
        if not self._lacking:
            return
        level = self.settings.worker.level
        message = (
            f"the {level} level cannot be completed: torch's operator database "
            f"does not offer {cases(len(self._lacking))} that release {__version__} requires, "
            f"{in_brief(self._lacking)}; an import may have pruned it, or this torch dropped them"
        )
        is_whole = self._certificate is not None and self._certificate.missing == len(self._lacking)
        (self._problems if is_whole else self._notes).append(message)

    def _describe(self, info: WorkerInfo) -> Run:
        settings = self.settings
        return Run(
            kit=__version__,
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            level=settings.worker.level,
            exact=settings.exact,
            waivers=settings.waivers,
            shard=settings.shard,
            profile=settings.worker.profile.name,
            profile_digest=settings.worker.profile.digest,
            environment=info.environment,
            required=[case_id for case_id in info.groups if not is_custom(case_id)],
            custom=[*filter(is_custom, info.groups)],
            left_out=info.left_out,
        )


def _fail_in_junit(config: pytest.Config, message: str) -> None:
    """Add a failed test to the JUnit XML, for a run that fails though no case does."""
    plugins: set[Any] = config.pluginmanager.get_plugins()
    for junit in (plugin for plugin in plugins if type(plugin).__name__ == "LogXML"):
        where: tuple[str, Any, Any] = "conformance::run", ("conformance", 0, "run"), {}
        junit.pytest_runtest_logreport(pytest.TestReport(*where, "failed", message, "call"))
        junit.pytest_runtest_logreport(pytest.TestReport(*where, "passed", None, "teardown"))


def result_of(report: pytest.TestReport) -> Result | None:
    """Return the result that a pytest report carries, or None if it is not a case's."""
    if hasattr(report, "conformance"):
        return Result.model_validate_json(report.conformance)
    case = Case.from_id(report.nodeid)
    if case is None or not report.failed:
        return None
    # The kit itself raised, or one of pytest-xdist's workers died.
    return Result.because(case, Reason.KIT_FAULT, report.longreprtext)
