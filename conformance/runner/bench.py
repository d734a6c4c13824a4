"""The place where cases meet the device: this process, or a supervised one."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Protocol

from conformance.model import Case, Result, Status
from conformance.runner.settings import Facts, Setup


class BenchLostError(Exception):
    """The process died, hung, or can no longer use its device."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Bench(Protocol):
    facts: Facts

    def run(self, cases: Sequence[Case]) -> list[Result]:
        """Run one eager case, or compiled ones in one graph."""

    def stop(self) -> None: ...


class LocalBench:
    """Runs cases in this process. Raises a ConfigError if the device is not there."""

    def __init__(self, setup: Setup) -> None:
        os.environ.update(setup.profile.environment)
        if setup.folder is not None and str(setup.folder) not in sys.path:
            sys.path.append(str(setup.folder))
        # Only now, since torch reads the environment as it loads.
        from conformance.checks.registry import groups
        from conformance.devices.device import open_device
        from conformance.runner.executor import Executor

        self.device = open_device(setup.profile, setup.index, setup.seat, setup.seats)
        self.facts = Facts(
            environment=self.device.environment,
            groups=groups(),
            devices=self.device.count,
            memory=self.device.memory,
        )
        self._executor = Executor(self.device)

    def warm_up(self) -> None:
        self._executor.warm_up()

    def run(self, cases: Sequence[Case]) -> list[Result]:
        return self._executor.run(cases)

    def stop(self) -> None:
        """The device stays open as long as the process."""
