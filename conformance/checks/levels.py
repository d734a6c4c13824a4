"""Loads a level's cases. The levels above core need OpInfo, torch's operator database."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable

from conformance.checks.catalogue import catalogue
from conformance.config.errors import ConfigError, suggestion
from conformance.devices.launch import load_no_extensions
from conformance.execution.check import Check
from conformance.model import FIXED_LEVELS, LEVELS, Case


def parse_level(name: str) -> str:
    if name not in LEVELS:
        raise ConfigError(f"unknown level {name!r}; {suggestion(name, LEVELS)}")
    return name


def open_level(level: str, device_type: str) -> dict[Case, Check]:
    """Return the level's catalogue. Raise a short ConfigError if OpInfo cannot be loaded."""
    load_no_extensions()
    if level not in FIXED_LEVELS:
        _require_database(level)
    return catalogue(level, device_type)


def left_out_of(level: str, device_type: str) -> dict[str, str]:
    """Return what the level excludes from OpInfo, with the reasons.

    The two lowest levels do not claim to cover OpInfo, so they have no exclusions.
    """
    if level in FIXED_LEVELS:
        return {}
    load_no_extensions()
    _require_database(level)
    from conformance.opinfo.exclusions import left_out

    return left_out(device_type)


def no_such_case(name: str, cases: Iterable[Case]) -> str:
    """Return the error message for an unknown id, with a suggestion.

    If the id's check exists, the suggestion is one of its cases, and otherwise a check.
    """
    by_check = defaultdict(list)
    for case in cases:
        by_check[case.id.partition("[")[0]].append(case.id)
    check = name.partition("[")[0]
    sought, known = (name, by_check[check]) if check in by_check else (check, [*by_check])
    nearest = difflib.get_close_matches(sought, sorted(known), n=1)
    advice = (
        f"did you mean {nearest[0]!r}?" if nearest else "`conformance list checks` has the checks"
    )
    return f"no case {name!r}; {advice}"


def _require_database(level: str) -> None:
    try:
        from conformance.opinfo import database

        database.entries()
    except Exception as raised:
        is_missing = isinstance(raised.__cause__, ModuleNotFoundError)
        error = raised.__cause__ if is_missing else raised
        cause = f"{type(error).__name__} ({str(error).strip().partition(chr(10))[0][:200]})"
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        advice = f"; install {missing}" if missing and "." not in missing else ""
        raise ConfigError(
            f"the {level} level needs torch's operator database, whose import fails with "
            f"{cause}{advice}"
        ) from None
