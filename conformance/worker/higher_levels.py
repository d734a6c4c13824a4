"""Lists the cases of the levels above a run's own, to check selectors that name them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from conformance import __version__
from conformance.certificate.minimum import DEVICE_TYPES
from conformance.certificate.release import load_release
from conformance.checks.levels import left_out_of, open_level
from conformance.config.errors import ConfigError
from conformance.config.families import level_of
from conformance.model import LEVELS, Case, levels_within

if TYPE_CHECKING:
    from conformance.devices.device import Device


class HigherLevels:
    """Holds the cases and exclusions above the core level, which take seconds to load.

    A profile or a skip-list serves every level, so it may name cases that this run lacks.
    """

    def __init__(self, device_types: Sequence[str] = DEVICE_TYPES) -> None:
        self._device_types = list(device_types)
        self.trouble = ""  # why loading them failed, if it was tried and did

    def cases(self, above: str = "core") -> list[Case]:
        """Return the cases that a run of the given level lacks."""
        others = {*LEVELS} - {*levels_within(above)} if above in LEVELS else ()
        core = load_release(__version__).cases if "core" in others else []
        return (
            core + [case for case in self._known[0] if level_of(case) in others] if others else []
        )

    def left_out(self) -> list[str]:
        """Return the names of what the full level excludes."""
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
    """Return `(case ids, exclusions, error)` for the levels above core.

    If OpInfo cannot be loaded, the lists are empty and `error` says why. The unused first parameter
    lets `Worker.call` run this.
    """
    try:
        left_out = {what for kind in device_types for what in left_out_of("full", kind)}
        cases = {case: None for kind in device_types for case in open_level(LEVELS[-1], kind)}
    except ConfigError as error:
        return [], [], str(error)
    return [case.id for case in cases if level_of(case) != "core"], [*left_out], ""
