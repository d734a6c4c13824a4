"""The results of supervised tests, which are PyTorch's or a vendor's and decide no verdict."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from conformance.model.record import Record, Text
from conformance.model.result import Attempt, ExpectedFailure, with_status
from conformance.model.status import FAILING, Status
from conformance.model.supervised_id import TestId


class TestFile(Record):
    """What one file of tests gave when it was collected."""

    __test__ = False  # pytest would collect it by its name

    file: Text
    digest: str = Field(description="The start of the SHA-256 of its source.")
    tests: int = Field(0, description="How many tests it has for the device.")
    left_out: int = Field(0, description="How many more it has that are not device-generic.")
    problem: Text = Field("", description="Why it gave no test.")
    version: Text = Field("", description="The version of PyTorch's checkout, if it is in one.")
    commit: str = Field("", description="That checkout's commit, if git knows it.")


class TestResult(Record):
    """The result of one supervised test, which makes a line of tests.jsonl."""

    __test__ = False

    test: TestId
    status: Status = Field(
        description="`unsupported` if the test's own file skips it or expects its failure, and "
        "`skipped` if a skip-list kept it from running or the device was gone."
    )
    by_file: Literal["", "skip", "xfail"] = Field("", description="Why it is `unsupported`.")
    message: Text = Field("", description="The exception or the reason for the skip.")
    detail: Text = Field("", description="The traceback, and what the test printed.")
    seconds: float | None = None
    fallback: Text = Field("", description="The evidence of a fallback to the CPU, if any.")
    excuse: ExpectedFailure | None = None
    retry: Attempt | None = None
    flaky: bool = Field(False, description="True if the retry ended with another status.")

    @property
    def id(self) -> str:
        return self.test.id

    def retried(self, second: TestResult) -> TestResult:
        """Return this result with its retry attached, marked flaky if the statuses differ."""
        retry = Attempt.after(self.status, second.status, second.message)
        return self.model_copy(update={"retry": retry, "flaky": retry.status is not self.status})

    @property
    def excused(self) -> bool:
        """Whether a skip-list expected this status. One that skips a test expects any failure."""
        if self.excuse is None:
            return False
        if self.excuse.expects is Status.SKIPPED:
            return self.status in (Status.SKIPPED, *FAILING)
        return self.excuse.expects is self.status and not (self.flaky or self.excuse.unmet)

    @property
    def unexpected(self) -> bool:
        """Whether this result fails the pytest run."""
        if self.status is Status.PASS:
            return self.excuse is not None and self.excuse.expects is not Status.SKIPPED
        return not self.excused and self.status is not Status.UNSUPPORTED

    @property
    def failure_text(self) -> str:
        """The message, with what else a reader of a failure needs to know."""
        lines = [with_status(self.status, self.message)]
        if self.flaky and self.retry:
            lines.append(self.retry.flaky_line)
        elif self.excuse and self.excuse.unmet:
            lines.append(f"{self.excuse.source} expects {self.excuse.unmet}")
        elif self.excuse and not self.excused:
            lines.append(self.excuse.mismatch_line(self.status))
        if self.fallback:
            lines.append(f"fell back to the CPU: {self.fallback}")
        return "\n".join([*lines, "", self.detail]).strip()


class TestReport(Record):
    """The supervised tests of one run."""

    __test__ = False

    files: list[TestFile] = []
    results: list[TestResult] = []

    @property
    def missing(self) -> int:
        """How many of the files' tests have no result."""
        return sum(file.tests for file in self.files) - len(self.results)

    @property
    def is_clean(self) -> bool:
        """Whether every file gave tests, and every test has a result that was expected."""
        has_problem = any(file.problem for file in self.files)
        return not (has_problem or self.missing or any(r.unexpected for r in self.results))

    def carried_over(self, files: Iterable[TestFile]) -> TestReport:
        """Return what a resumed run of these files begins with.

        A file that has changed runs again, and so do the tests that were skipped or not judged.
        """
        before, now = ({file.file: file for file in each} for each in (self.files, files))
        same = {
            name
            for name in before.keys() & now.keys()
            if (before[name].digest, before[name].tests) == (now[name].digest, now[name].tests)
        }
        kept = [
            result
            for result in self.results
            if result.test.file not in now
            or (result.test.file in same and result.status not in (Status.SKIPPED, Status.ERROR))
        ]
        return TestReport(files=list((before | now).values()), results=kept)


NO_TESTS = TestReport()
