"""The worker that runs cases in the calling process: a worker process, or pytest's under -n 0."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from conformance.config.defects import NOTHING_KNOWN, KnownDefects
from conformance.config.settings import WorkerInfo, WorkerSettings
from conformance.devices.launch import launch
from conformance.model import Case, Result

if TYPE_CHECKING:
    from conformance.devices.device import Device


class InProcessWorker:
    """Opens the device and runs cases in this process.

    The constructor raises a ConfigError if the device is not available. A long case calls
    `heartbeat` after each chunk of its data, to restart its time limit.
    """

    is_growing = has_grown = False

    def __init__(
        self, settings: WorkerSettings, heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        self.device = start_device(settings)
        from conformance.checks.catalogue import groups
        from conformance.checks.levels import left_out_of, open_level
        from conformance.checks.vendor_modules import custom_groups
        from conformance.worker.executor import Executor

        profile, environment = settings.profile, self.device.environment
        open_level(settings.level, profile.device_type)
        plain = groups(settings.level, profile.device_type)
        if not settings.probing:
            plain |= custom_groups(profile, settings.folder)
        repeated = {
            case.id: f"{group} {case.configuration}"
            for case_id, group in (plain.items() if profile.configurations else ())
            for case in profile.repeats(Case.parse(case_id), environment)
        }
        self.info = WorkerInfo(
            environment=environment,
            groups=plain | repeated,
            left_out=left_out_of(settings.level, profile.device_type),
            devices=len(self.device.adapter.like_the_first()),
            memory=self.device.adapter.memory(self.device.torch_device.index),
        )
        self._executor = Executor(self.device, settings, heartbeat)

    def prepare(self, case: Case) -> None:
        """Do nothing. There is no time limit in-process, so loading ahead gains nothing."""

    def warm_up(self) -> None:
        self._executor.warm_up()

    def run(
        self,
        cases: Sequence[Case],
        warm_up: bool = True,
        known: KnownDefects = NOTHING_KNOWN,
        timeout_factor: int = 0,
    ) -> list[Result]:
        return self._executor.run(cases, known)

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        return pkgutil.resolve_name(function)(self.device, subject)

    def is_healthy(self) -> bool:
        return self.device.is_healthy()

    def stop(self) -> None:
        """Do nothing, since the device stays open as long as the process."""


def start_device(settings: WorkerSettings) -> Device:
    """Apply the profile and open its device.

    Nothing may import torch before this, since torch reads the environment as it loads.
    """
    if settings.folder is not None and str(settings.folder) not in sys.path:
        sys.path.append(str(settings.folder))
    launch(settings.profile, settings.configuration, settings.local_size)
    from conformance.devices.device import open_device

    return open_device(settings.profile, settings.index, settings.local_rank)
