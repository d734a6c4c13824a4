"""Lets a program that ends its process be shrunk, over as many processes as that takes."""

from __future__ import annotations

import time
from pathlib import Path

from conformance.devices.device import Device
from conformance.model import Stage
from conformance.programs.program import Program
from conformance.programs.trial import Crash, Trials

_CRASHED, _SURVIVED = "x", "."


class CrashTrials(Trials):
    """Keeps the outcome of each trial in a file, and reads those of earlier processes from it.

    The shrinker makes the same proposals given the same outcomes, so each new process soon reaches
    the trial that ended the last one, and goes on from there. No trial is begun after `seconds`.
    """

    def __init__(self, device: Device, log: Path, seconds: float) -> None:
        super().__init__(device, heartbeat=lambda: None)
        self._log = log
        self._deadline = time.monotonic() + seconds
        # Once the time is up, the last process may have been killed for that, and not by its trial.
        self._outcomes = log.read_text() if seconds else log.read_text().removesuffix(_CRASHED)
        self._earlier = iter(self._outcomes)

    def fault(self, program: Program, stage: Stage = Stage.BACKEND) -> Crash | None:
        if outcome := next(self._earlier, None):
            return Crash() if outcome == _CRASHED else None
        if time.monotonic() < self._deadline:
            self._log.write_text(self._outcomes + _CRASHED)
            try:
                super().fault(program, stage)
            finally:
                self._outcomes += _SURVIVED
                self._log.write_text(self._outcomes)
        return None
