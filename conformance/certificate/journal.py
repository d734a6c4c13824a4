"""Reads results.jsonl, the journal of a run, and adds the checksums to its lines.

The first line describes the run, and each further line is one result. A line is called sealed once
it has its checksum.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import Field, ValidationError

from conformance.certificate.files import read_file
from conformance.certificate.release import BEFORE_0_3, load_release
from conformance.certificate.text import one_line, short_list
from conformance.config.conventions import CONVENTIONS
from conformance.config.errors import ConfigError
from conformance.model import Record, Result, Run

RESULTS = "results.jsonl"

Read = TypeVar("Read", bound=Result)

_CHECKSUM_DIGITS = 12
# Every release that seals the first line also writes these fields, and no earlier one does.
_NEWER_FACTS = {"torch_commit", "fallback_observers", "builds", "capabilities", "devices"}
_NEWER_FIELDS = {"dropped", "reference", "defects", "graph_cases"}


class Header(Run):
    """The first line of results.jsonl: the description of the run, with a checksum."""

    checksum: str = Field("", description="Detects an edit of this line. Absent before 0.3.0.")

    @classmethod
    def sealed(cls, run: Run) -> Header:
        return cls.model_validate({**vars(run), "checksum": checksum(run)})

    @property
    def run(self) -> Run:
        return Run.model_validate(vars(self))


class Line(Result):
    """A later line of results.jsonl: one result, with a checksum."""

    checksum: str = Field("", description="Detects an edit of this line. It is not a signature.")

    @classmethod
    def sealed(cls, result: Result) -> Line:
        # Take the checksum after a round trip, because JSON turns an infinite error into null.
        line = cls.model_validate_json(result.to_json())
        return line.model_copy(update={"checksum": checksum(line)})

    @property
    def intact(self) -> bool:
        return self.checksum == checksum(self)


def digest(record: Record) -> str:
    """Return the SHA-256 of a record's contents.

    Spacing does not count. Nor do fields at their defaults, so a later release can add fields.
    Nor does a case's duration, so that two runs with the same outcome have the same digest.
    """
    fields = record.model_dump(mode="json", exclude={"checksum", "seconds"}, exclude_defaults=True)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def checksum(record: Record) -> str:
    """Return the start of the record's digest, which is enough to detect an edit."""
    return digest(record)[:_CHECKSUM_DIGITS]


def edits(header: Header, lines: Sequence[Line]) -> Iterator[str]:
    """Name each line that does not match its checksum."""
    if header.checksum:
        is_intact = header.checksum == checksum(header)
    else:  # only old releases wrote none, so check that the report really is an old one
        is_newer = _NEWER_FACTS & header.environment.model_fields_set or any(
            _NEWER_FIELDS & line.model_fields_set for line in lines
        )
        is_intact = header.kit in BEFORE_0_3 and not is_newer
    if not is_intact:
        yield f"the first line of {RESULTS}"
    yield from (line.id for line in lines if not line.intact)


def read_journal(directory: Path) -> tuple[Run, list[Result]]:
    """Read the run and its results, without checking the checksums."""
    header, results = read_lines(directory, Result)
    return header.run, results


def read_unedited(directory: Path, action: str) -> tuple[Run, Sequence[Result]]:
    """Read the run and its results, and refuse them if a line was edited.

    Resuming and merging write new checksums, which would hide the edit for good. `action` is the
    verb for the error message.
    """
    header, lines = read_lines(directory, Line)
    if edited := [one_line(name)[:200] for name in edits(header, lines)]:
        load_release(header.kit)  # a later release's checksums cover fields that this one lacks
        raise ConfigError(
            f"cannot {action} {directory}: {short_list(edited)} {'were' if edited[1:] else 'was'} "
            "edited after the run; restore the file, or run the cases again"
        )
    return header.run, lines


def read_lines(directory: Path, model: type[Read]) -> tuple[Header, list[Read]]:
    """Read the header, and each result as an instance of `model`.

    An invalid last line without a line break was cut off by a kill or a full disk, and is ignored.
    """
    path = directory / RESULTS
    first, *lines = read_file(path).split(b"\n")
    header = read_header(path, first)
    results = []
    for number, line in enumerate(lines, start=2):
        try:
            if line.strip():
                results.append(model.model_validate_json(line))
                _require_known_conventions(results[-1], path, number)
        except ValidationError as error:
            if number <= len(lines):
                raise ConfigError(
                    f"{path}:{number}: not a result: {first_problem(error)}"
                ) from None
    return header, results


def read_header(path: Path, line: bytes) -> Header:
    try:
        return Header.model_validate_json(line)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("schema",):
            schema = error.errors()[0]["input"]
            raise ConfigError(f"{path}:1: this kit reads schema 1, not {schema!r:.60}") from None
        raise ConfigError(f"{path}:1: not the start of a report: {first_problem(error)}") from None


def _require_known_conventions(result: Result, path: Path, number: int) -> None:
    for seen in result.conventions:
        known = CONVENTIONS.get(seen.convention)
        if known is None or not known.values.keys() >= {*seen.declared, *seen.measured}:
            unknown = (
                f"{seen.convention!r:.60} with the values {seen.declared + seen.measured!r:.99}"
            )
            raise ConfigError(f"{path}:{number}: this kit knows no convention {unknown}")


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return one_line(f"{'.'.join(map(str, problem['loc'])):.100} {problem['msg']}".strip())
