"""The kind of check that makes a call with tensors of billions of elements.

Each large operand repeats one small block of rows, called a period. The result then repeats too, so
each of its periods can be compared with the reference of the small call.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch

from conformance.checks.kinds.full_size import FullSizeCheck, function_under_test
from conformance.config.script_request import ScriptRequest
from conformance.devices.call import Call, DeviceError, Outcome, Output, on_device
from conformance.devices.device import Device
from conformance.devices.periodic_tensors import distinct_slabs, repeated_periods
from conformance.devices.transfer import download, dtype_name
from conformance.execution.context import Context
from conformance.judging.failures import WrongForm
from conformance.judging.judge import Judge
from conformance.judging.rules import Rules
from conformance.model import Reason
from conformance.numerics.dtypes import Array
from conformance.repro.large_tensors import LargeTensorScript
from conformance.repro.sample_script import SampleScript
from conformance.samples.periodic import LargeCall
from conformance.samples.sample import Sample
from conformance.system import machine

_GIB = 2**30
_TOO_SMALL = "the device has too little free memory: the case needs"
_MOST_WORKSPACE = 6  # times the largest tensor


class LargeTensors(FullSizeCheck):
    """Makes each call again with the tensors that its `enlargement` describes."""

    def run_at_full_size(self, small: Sample, judge: Judge, context: Context) -> None:
        judge.attribution.at_full_size = True
        _run(small, judge, context)

    def script_writer(self, request: ScriptRequest, rules: Rules) -> SampleScript:
        return LargeTensorScript(request, rules)


def _run(small: Sample, judge: Judge, context: Context) -> None:
    large = LargeCall(small)
    judge.numbers[large.sample] = judge.numbers[small]
    # A compiler copies the result as it tunes a kernel.
    results = 2 if judge.case.mode.is_compiled else 1
    needed, free = _memory(large, results, context.device)
    if needed > free:
        judge.end(Reason.DEVICE_TOO_SMALL, f"{_TOO_SMALL} {math.ceil(needed / _GIB)} GiB")
        return
    tensors = None
    try:
        tensors = _operands(context, large, results)
        _compare(judge, context, large, _result(judge, context, large, tensors))
    except DeviceError as error:
        # Running out of memory with this much to spare suggests that the kernel's workspace size
        # overflowed, which is a failure.
        had_room = tensors is not None and free > needed + _MOST_WORKSPACE * max(large.sizes)
        if had_room or not error.out_of_memory:
            raise
        judge.end(Reason.DEVICE_TOO_SMALL, f"{_TOO_SMALL} more than {needed // _GIB} GiB")


def _memory(large: LargeCall, results: int, device: Device) -> tuple[int, float]:
    """Return the bytes that the call needs, and the bytes that are free."""
    device.adapter.release_memory()
    needed = sum(large.sizes[:-1]) + results * large.sizes[-1] + _GIB // 2
    if free := device.adapter.memory(device.torch_device.index):
        return needed, free
    # The device may be using the host's memory, where running out kills the process and raises
    # nothing. So count the copies that the operator may make, too.
    return needed + large.enlargement.copies * max(large.sizes), machine.free_memory() or math.inf


def _operands(context: Context, large: LargeCall, results: int) -> list[torch.Tensor]:
    """Build the large operands on the device."""
    torch_device = context.device.torch_device
    with context.own_work():
        tensors = [
            repeated_periods(tensor, large.periods) if large.is_long(x.values) else tensor
            for x, tensor in Call(large.sample, torch_device).tensors.items()
        ]
        # Inductor keeps its copy on the host, unless the device has held that much before.
        floats = large.sizes[-1] // 4 + 2**22
        room = [torch.empty(floats, device=torch_device) for _ in range(results)]
        del room
    context.heartbeat()
    return tensors


def _result(
    judge: Judge, context: Context, large: LargeCall, tensors: list[torch.Tensor]
) -> torch.Tensor:
    """Make the large call, and record whether it fell back to the CPU."""
    watching = context.watching_fallbacks([judge.case.dtype])
    with (
        watching as evidence,
        on_device(),
        function_under_test(large.sample, judge, context.device) as tested,
    ):
        result = tested(*tensors)
        context.device.adapter.synchronize()
    if evidence.notice:
        judge.tally.places["cpu"] = evidence.notice
    # The kit's own kernels may have used up the backend's only warning.
    # The profiler saw only the small call, so then nothing has watched this one.
    if not evidence.certain:
        judge.tally.was_watched = judge.tally.was_traced = False
    return result


def _compare(judge: Judge, context: Context, large: LargeCall, result: torch.Tensor) -> None:
    """Judge the large result, and say in which period it is wrong."""
    period = large.enlargement.period
    remark = f"these are two periods of a call with {large.elements:,} elements"
    if result.shape != (shape := large.shape_of(large.result)):
        summary = f"the result has the shape {list(result.shape)}, expected {list(shape)}"
        judge.fail(WrongForm(large.sample, summary), at=0)
        judge.pinpoint(remark)
        return
    with context.watching_fallbacks(()):
        for values, periods in _fetched(large, result):
            context.heartbeat()
            output = Output(values, dtype_name(result), result.device.type)
            if found := judge.compare(large.sample, Outcome([output], {})):
                at = int(periods[found.spots[0][1]]) if found.spots else 0
                rows = f"; the wrong one begins at row {at * period:,} of the result"
                judge.pinpoint(remark + (rows if large.is_long(large.result) else ""), at=at)
            if judge.done:
                return


def _fetched(large: LargeCall, result: torch.Tensor) -> Iterator[tuple[Array, Array]]:
    with on_device():
        if large.is_long(large.result):
            yield from _folds(result, large.enlargement.period)
        else:
            yield download(result), np.zeros(result.shape, int)


def _folds(result: torch.Tensor, period: int) -> Iterator[tuple[Array, Array]]:
    """Yield arrays of the small result's shape, with the period that each element came from.

    The result is read in slabs of many periods. A bound is an interval, so a slab is right if each
    element's least and greatest value over those periods are right.
    """
    last = download(result[-period:])
    last_period = np.full(last.shape, len(result) // period - 1)
    for first, slab in distinct_slabs(result, period):
        is_periodic = (slab == slab[0]).all()
        picks = [np.zeros(last.shape, int)] if is_periodic else [slab.argmin(0), slab.argmax(0)]
        for pick in picks:
            values = np.take_along_axis(slab, pick[None], axis=0)[0]
            yield np.concatenate([values, last]), np.concatenate([first + pick, last_period])
