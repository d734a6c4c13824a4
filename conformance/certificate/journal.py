"""Reads results.jsonl: a line of the run's facts, and then a line for each result."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import TypeVar

from pydantic import Field, ValidationError

from conformance.certificate.files import read_file
from conformance.certificate.text import one_line
from conformance.config.conventions import CONVENTIONS
from conformance.config.errors import ConfigError
from conformance.model import Result, Run

RESULTS = "results.jsonl"

Read = TypeVar("Read", bound=Result)

_CHECKSUM_DIGITS = 12


class Line(Result):
    """A result as the file has it."""

    checksum: str = Field("", description="Shows which line was edited. It is not a signature.")

    @classmethod
    def sealed(cls, result: Result) -> Line:
        return cls.model_validate({**vars(result), "checksum": digest(result)[:_CHECKSUM_DIGITS]})

    @property
    def intact(self) -> bool:
        return self.checksum == digest(self)[:_CHECKSUM_DIGITS]


def digest(result: Result) -> str:
    """Of the contents: neither the spacing counts, nor a field that a later release adds."""
    fields = result.model_dump(mode="json", exclude={"checksum"}, exclude_defaults=True)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def read_journal(directory: Path) -> tuple[Run, list[Result]]:
    return read_lines(directory, Result)


def read_lines(directory: Path, model: type[Read]) -> tuple[Run, list[Read]]:
    """A last line without its line break was torn by a kill or a full disk, and is left out."""
    path = directory / RESULTS
    first, *lines = read_file(path).split(b"\n")
    run = read_header(path, first)
    results = []
    for number, line in enumerate(lines, start=2):
        try:
            if line.strip():
                results.append(model.model_validate_json(line))
                _require_known_conventions(results[-1], path, number)
        except ValidationError as error:
            if number <= len(lines):
                raise ConfigError(f"{path}:{number}: not a result: {_first(error)}") from None
    return run, results


def read_header(path: Path, line: bytes) -> Run:
    try:
        return Run.model_validate_json(line)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("schema",):
            schema = error.errors()[0]["input"]
            raise ConfigError(f"{path}:1: this kit reads schema 1, not {schema!r:.60}") from None
        raise ConfigError(f"{path}:1: not the start of a report: {_first(error)}") from None


def _require_known_conventions(result: Result, path: Path, number: int) -> None:
    for seen in result.conventions:
        known = CONVENTIONS.get(seen.convention)
        if known is None or not known.values.keys() >= {*seen.declared, *seen.measured}:
            unknown = (
                f"{seen.convention!r:.60} with the values {seen.declared + seen.measured!r:.99}"
            )
            raise ConfigError(f"{path}:{number}: this kit knows no convention {unknown}")


def _first(error: ValidationError) -> str:
    problem = error.errors()[0]
    return one_line(f"{'.'.join(map(str, problem['loc'])):.100} {problem['msg']}".strip())
