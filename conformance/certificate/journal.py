"""Reads results.jsonl: a line of the run's facts, and then a line for each result."""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import ValidationError

from conformance.config.errors import ConfigError
from conformance.model import Result, Run

RESULTS = "results.jsonl"


def read_journal(directory: Path) -> tuple[Run, list[Result]]:
    """A last line without its line break was torn by a kill or a full disk, and is left out."""
    path = directory / RESULTS
    try:
        first, *lines = path.read_bytes().split(b"\n")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    run = read_header(path, first)
    results = []
    for number, line in enumerate(lines, start=2):
        try:
            if line.strip():
                results.append(Result.model_validate_json(line))
        except ValidationError as error:
            if number <= len(lines):
                raise ConfigError(f"{path}:{number}: not a result: {_first(error)}") from None
    return run, results


def read_header(path: Path, line: bytes) -> Run:
    try:
        return Run.model_validate_json(line)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("schema",):
            schema = json.loads(line)["schema"]
            raise ConfigError(f"{path}:1: this kit reads schema 1, not {schema!r}") from None
        raise ConfigError(f"{path}:1: not the start of a report: {_first(error)}") from None


def _first(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))} {problem['msg']}".strip()
