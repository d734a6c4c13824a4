"""Reads and seals tests.jsonl, the results of supervised tests.

Its first line lists the files, and each further line is one result. The verdict uses none of it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from conformance.certificate.files import read_file
from conformance.certificate.journal import RESULTS, checksum, first_problem
from conformance.certificate.text import one_line, short_list
from conformance.config.errors import ConfigError
from conformance.model import NO_TESTS, Record, Run, TestFile, TestReport, TestResult

TESTS = "tests.jsonl"


class TestsHeader(Record):
    """The first line of tests.jsonl."""

    __test__ = False  # pytest would collect it by its name

    schema_version: Literal[1] = Field(1, alias="schema")
    run: str = Field(description="The checksum of the first line of results.jsonl.")
    files: list[TestFile]
    checksum: str = Field("", description="Detects an edit of this line. It is not a signature.")


class TestLine(TestResult):
    """A later line of tests.jsonl: one result, with a checksum."""

    checksum: str = Field("", description="Detects an edit of this line. It is not a signature.")


Sealable = TypeVar("Sealable", TestsHeader, TestLine)


def header_line(run: Run, files: Sequence[TestFile]) -> str:
    return _sealed(TestsHeader(run=checksum(run), files=list(files)))


def result_line(result: TestResult) -> str:
    return _sealed(TestLine.model_validate(vars(result)))


def read_test_results(directory: Path) -> list[TestResult]:
    """Read the results of a report's supervised tests. A report that ran none gives []."""
    return list(read_tests(directory).results)


def read_tests(directory: Path) -> TestReport:
    """Read the files and the results, without checking the checksums."""
    header, lines = _read(directory)
    return TestReport(files=header.files, results=[*lines]) if header else NO_TESTS


def read_unedited_tests(directory: Path, run: Run, action: str) -> TestReport:
    """Read the files and the results, and refuse them if they are not as the run wrote them."""
    if found := [one_line(flaw)[:200] for flaw in flaws_of_tests(directory, run)]:
        raise ConfigError(
            f"cannot {action} {directory}: {short_list(found)}; restore {TESTS}, or run the tests "
            "again"
        )
    return read_tests(directory)


def flaws_of_tests(directory: Path, run: Run) -> Iterator[str]:
    """Yield a complaint for each line that was edited, added or taken from another run."""
    header, lines = _read(directory)
    if header is None:
        return
    if header.checksum != checksum(header):
        yield f"the first line of {TESTS} was edited after the run"
    elif header.run != checksum(run):
        yield f"{TESTS} is of another run than {RESULTS}"
    files, seen = {file.file for file in header.files}, set()
    for line in lines:
        if line.checksum != checksum(line):
            yield f"{line.id} was edited after the run"
        elif line.id in seen:
            yield f"{line.id} has several results"
        elif line.test.file not in files:
            yield f"{line.id} is not a test of this run"
        seen.add(line.id)


def _sealed(record: Sealable) -> str:
    return f"{record.model_copy(update={'checksum': checksum(record)}).to_json()}\n"


def _read(directory: Path) -> tuple[TestsHeader | None, list[TestLine]]:
    """Read every line. An invalid last one without a line break was cut off, and is ignored."""
    path = directory / TESTS
    if not os.path.lexists(path):
        return None, []
    first, *rest = read_file(path).split(b"\n")
    try:
        header = TestsHeader.model_validate_json(first)
    except ValidationError as error:
        raise ConfigError(f"{path}:1: not a list of test files: {first_problem(error)}") from None
    lines = []
    for number, line in enumerate(rest, start=2):
        try:
            if line.strip():
                lines.append(TestLine.model_validate_json(line))
        except ValidationError as error:
            if number <= len(rest):
                problem = first_problem(error)
                raise ConfigError(f"{path}:{number}: not a test's result: {problem}") from None
    return header, lines
