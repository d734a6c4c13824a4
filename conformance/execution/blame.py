"""Decides whose fault an exception is: the device's, or the kit's own."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.judging.failures import Raised
from conformance.judging.judge import Judge
from conformance.judging.tally import BEYOND_LIMITS, REFUSED
from conformance.model import Reason
from conformance.opinfo import cpu
from conformance.samples.sample import Sample


@contextmanager
def kit_errors(judge: Judge) -> Iterator[None]:
    """End the case with the status `error` if the block raises, since the kit is at fault."""
    try:
        yield
    except Exception:
        judge.end(Reason.KIT_FAULT, traceback.format_exc())


@contextmanager
def blamed(judge: Judge, sample: Sample, device: Device, at: int | None = None) -> Iterator[None]:
    """Fail the call if the block raises a DeviceError. Any other exception is the kit's fault.

    `at` goes into the symptom, and locates the failure in a sweep or a huge tensor.
    """
    with kit_errors(judge):
        try:
            yield
        except DeviceError as error:
            if sample.may_be_rejected and cpu.refuses(sample):
                judge.tally.dropped[REFUSED] += 1
                return
            if sample.is_optional and not error.out_of_memory and device.is_healthy():
                judge.tally.dropped[BEYOND_LIMITS] += 1
                return
            if sample.kwargs.get(
                "fused"
            ):  # without the guard, the device may be refusing on purpose
                torch_private.require_fused_guard()
            judge.fail(Raised(sample, error), at)
            if not judge.done and not device.is_healthy():
                judge.drop_the_rest()
