"""The place where cases meet the device: this process, or a supervised one."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from conformance.config.defects import NOTHING_KNOWN, Known
from conformance.devices.launch import launch
from conformance.model import Case, Result, Status
from conformance.runner.settings import Facts, Setup

if TYPE_CHECKING:
    from conformance.devices.device import Device


class BenchLostError(Exception):
    """The process died, hung, or can no longer use its device."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class BenchSpentError(Exception):
    """The backend has used up its one warning of a fallback, so these cases need a new process."""


class Bench(Protocol):
    facts: Facts
    is_growing: bool  # towards the size at which it has grown
    has_grown: bool  # so much that a new one should take its place

    def run(
        self,
        cases: Sequence[Case],
        warm_up: bool = True,
        known: Known = NOTHING_KNOWN,
        limits: int = 0,
    ) -> list[Result]:
        """Run one eager case, or compiled ones in one graph. `limits` multiplies its time."""

    def prepare(self, case: Case) -> None:
        """Load what the case needs, and start the compiler if it is a compiled one."""

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        """The answer of `module:function(device, subject)`."""

    def is_healthy(self) -> bool:
        """Whether it can still use the device."""

    def stop(self) -> None: ...


class LocalBench:
    """Runs cases in this process. Raises a ConfigError if the device is not there.

    A case that goes through its data in chunks calls `beat` after each.
    """

    is_growing = has_grown = False

    def __init__(self, setup: Setup, beat: Callable[[], None] = lambda: None) -> None:
        self.device = start_device(setup)
        from conformance.checks.registry import groups
        from conformance.runner.executor import Executor
        from conformance.runner.levels import left_out_of, open_level

        profile, environment = setup.profile, self.device.environment
        open_level(setup.level, profile.device_type)
        plain = groups(setup.level, profile.device_type)
        repeated = {
            case.id: f"{group} {case.configuration}"
            for case_id, group in (plain.items() if profile.configurations else ())
            for case in profile.repeats(Case.parse(case_id), environment)
        }
        self.facts = Facts(
            environment=environment,
            groups=plain | repeated,
            left_out=left_out_of(setup.level, profile.device_type),
            devices=len(self.device.adapter.like_the_first()),
            memory=self.device.adapter.memory(self.device.place.index),
        )
        self._executor = Executor(self.device, setup, beat)

    def prepare(self, case: Case) -> None:
        """Do nothing, since no time limit makes it worth doing ahead."""

    def warm_up(self) -> None:
        self._executor.warm_up()

    def run(
        self,
        cases: Sequence[Case],
        warm_up: bool = True,
        known: Known = NOTHING_KNOWN,
        limits: int = 0,
    ) -> list[Result]:
        return self._executor.run(cases, known)

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        return pkgutil.resolve_name(function)(self.device, subject)

    def is_healthy(self) -> bool:
        return self.device.is_healthy()

    def stop(self) -> None:
        """The device stays open as long as the process."""


def start_device(setup: Setup) -> Device:
    """Nothing before this may import torch, which reads the environment as it loads."""
    if setup.folder is not None and str(setup.folder) not in sys.path:
        sys.path.append(str(setup.folder))
    launch(setup.profile, setup.configuration, setup.seats)
    from conformance.devices.device import open_device

    return open_device(setup.profile, setup.index, setup.seat)
