"""Keeps the results of a run's supervised tests, in the process that writes the report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pytest

from conformance.certificate.supervised.summary import causes_of_tests
from conformance.config.skiplist import SkipLists
from conformance.model import TestFile, TestReport, TestResult


@dataclass(frozen=True)
class FailedTogether:
    """The node ids of the tests that failed for one cause, and that of the one to show."""

    ids: list[str]
    example: str


class TestLog:
    """The files and the results so far. `earlier` has those from before a resume."""

    __test__ = False  # pytest would collect it by its name

    def __init__(self, earlier: TestReport) -> None:
        self._files = earlier.files
        self._results = {result.id: result for result in earlier.results}
        self._collected: Mapping[str, TestFile] = {}
        self._nodeids: dict[str, str] = {}

    @property
    def report(self) -> TestReport:
        return TestReport(files=self._files, results=list(self._results.values()))

    def plan(self, files: Mapping[str, TestFile], skiplists: SkipLists) -> bool:
        """Take the run's files, by node id. Return False if another worker has told them."""
        if self._collected or not files:
            return False
        kept = self.report.carried_over(files.values())
        self._collected, self._files = files, kept.files
        self._results = {result.id: skiplists.attach_to_test(result) for result in kept.results}
        return True

    def is_supervised(self, nodeid: str) -> bool:
        return nodeid.partition("::")[0] in self._collected

    def add(self, report: pytest.TestReport) -> TestResult | None:
        """Keep the result that a pytest report carries, and return it if it is new."""
        if not hasattr(report, "conformance_test"):
            return None
        result = TestResult.model_validate_json(report.conformance_test)
        self._nodeids[result.id] = report.nodeid
        return result if self._results.setdefault(result.id, result) is result else None

    def causes(self) -> list[FailedTogether]:
        found = (
            [self._nodeids[each.id] for each in cause.results if each.id in self._nodeids]
            for cause in causes_of_tests(self._results.values())
        )
        return [FailedTogether(ids, ids[0]) for ids in found if ids]
