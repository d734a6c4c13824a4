"""Turns pytest's reports on one test into its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pytest

from conformance.model import Status, TestId, TestResult

_LONGEST_MESSAGE = 1000
_LONGEST_DETAIL = 4000


def exception_text(error: BaseException) -> str:
    """Give an exception's type and message, without PyTorch's wrapper around it."""
    if type(error) is Exception and error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {error}".strip()


def result_from(test: TestId, reports: Sequence[pytest.TestReport], fallback: str) -> TestResult:
    """Sum up the reports of a test's set-up, call, subtests and teardown."""
    seconds = round(sum(report.duration for report in reports if not _is_subtest(report)), 3)
    fields: dict[str, Any] = {"test": test, "seconds": seconds, "fallback": fallback}
    if failed := next((report for report in reports if report.failed), None):
        where = "" if failed.when == "call" else f"in its {failed.when}: "
        message = where + getattr(failed, "conformance_raised", failed.longreprtext)
        printed = (f"--- {title}\n{_ends(text, 1000)}" for title, text in failed.sections)
        detail = "\n".join([_ends(failed.longreprtext, _LONGEST_DETAIL), *printed])
        return TestResult(
            status=Status.FAIL, message=message[:_LONGEST_MESSAGE], detail=detail, **fields
        )
    if skipped := next((r for r in reports if r.skipped and not _is_subtest(r)), None):
        if hasattr(skipped, "wasxfail"):
            fields |= {"by_file": "xfail", "message": skipped.wasxfail}
        else:
            fields |= {"by_file": "skip", "message": reason_for_skip(skipped)}
        return TestResult(status=Status.UNSUPPORTED, **fields)
    if not any(report.when == "call" for report in reports):
        return TestResult(status=Status.ERROR, message="pytest did not call the test", **fields)
    return TestResult(status=Status.PASS, **fields)


def reason_for_skip(report: pytest.TestReport | pytest.CollectReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason.removeprefix("Skipped: ")[:_LONGEST_MESSAGE]


def _is_subtest(report: pytest.TestReport) -> bool:
    return hasattr(report, "context")


def _ends(text: str, most: int) -> str:
    """Shorten a text in its middle, since a traceback ends with what matters."""
    return text if len(text) <= most else f"{text[: most // 4]}\n…\n{text[-3 * most // 4 :]}"
