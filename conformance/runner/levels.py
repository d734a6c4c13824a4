"""Loads the levels above the core one, which come from the installed torch's operator database."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from conformance.checks.registry import Check, catalogue
from conformance.config.errors import ConfigError, suggestion
from conformance.devices.launch import load_no_extensions
from conformance.model import LEVELS, Case

if TYPE_CHECKING:
    from conformance.devices.device import Device

# The database lists dtypes for these, and any other device type has the CPU's.
DEVICE_TYPES = ("cpu", "cuda", "xpu", "mps")


def parse_level(name: str) -> str:
    if name not in LEVELS:
        raise ConfigError(f"unknown level {name!r}; {suggestion(name, LEVELS)}")
    return name


def open_level(level: str, device_type: str) -> dict[Case, Check]:
    """The catalogue, or a ConfigError of one sentence if torch cannot give its database."""
    load_no_extensions()
    if level != "core":
        _require_database(level)
    return catalogue(level, device_type)


def left_out_of(level: str, device_type: str) -> dict[str, str]:
    """The core level makes no claim to cover the database, and so leaves nothing out."""
    if level == "core":
        return {}
    load_no_extensions()
    _require_database(level)
    from conformance.operators.omissions import left_out

    return left_out(device_type)


def _require_database(level: str) -> None:
    try:
        from conformance.operators import database

        database.entries()
    except Exception as error:
        cause = f"{type(error).__name__} ({str(error).strip().partition(chr(10))[0][:200]})"
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        advice = f"; install {missing}" if missing and "." not in missing else ""
        raise ConfigError(
            f"the {level} level needs torch's operator database, whose import fails with "
            f"{cause}{advice}"
        ) from None


class Beyond:
    """What the higher levels add, for settings that serve them all. Asking takes seconds."""

    def __init__(self, device_types: Sequence[str] = DEVICE_TYPES) -> None:
        self._device_types = list(device_types)
        self.trouble = ""  # why they could not be consulted, once that was tried

    def cases(self) -> list[Case]:
        return self._known[0]

    def left_out(self) -> list[str]:
        return self._known[1]

    @cached_property
    def _known(self) -> tuple[list[Case], list[str]]:
        ids, left_out, refusal = self._ask()
        if refusal:
            self.trouble = f"only the core level was consulted, since {refusal}"
        return [*map(Case.parse, ids)], left_out

    def _ask(self) -> tuple[list[str], list[str], str]:
        return above_core(None, self._device_types)


def above_core(_: Device | None, device_types: list[str]) -> tuple[list[str], list[str], str]:
    """The ids and what is left out, or else why they cannot be had. A worker can answer this."""
    try:
        cases = {case: None for kind in device_types for case in open_level(LEVELS[-1], kind)}
        left_out = {what for kind in device_types for what in left_out_of("full", kind)}
    except ConfigError as error:
        return [], [], str(error)
    return [case.id for case in cases if case.level != "core"], [*left_out], ""
