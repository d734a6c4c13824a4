"""Decides whose fault an exception is: the device's, or the kit's own."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.judging.failures import Raised
from conformance.judging.judge import REFUSED, Judge
from conformance.model import Status
from conformance.numerics.trial import Trial
from conformance.operators import host


def trials_of(judge: Judge) -> Iterator[Trial]:
    """Give the case's calls. An exception in making them is the kit's error."""
    try:
        yield from judge.trials()
    except Exception:
        judge.end(Status.ERROR, traceback.format_exc())


@contextmanager
def blamed(judge: Judge, trial: Trial, device: Device, at: int | None = None) -> Iterator[None]:
    """Fail the call for an exception from the device. Any other is the kit's error."""
    try:
        try:
            yield
        except DeviceError as error:
            if trial.tentative and host.refuses(trial):
                judge.dropped[REFUSED] += 1
                return
            if trial.kwargs.get("fused"):  # without the guard, this may be a refusal on purpose
                torch_private.require_fused_guard()
            judge.fail(Raised(trial, error), at)
            if not judge.done and not device.is_healthy():
                judge.drop_the_rest()
    except Exception:
        judge.end(Status.ERROR, traceback.format_exc())
