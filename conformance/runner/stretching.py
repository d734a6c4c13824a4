"""Makes a call with huge tensors, and judges its result period by period."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch

from conformance import machine
from conformance.devices.call import Call, DeviceError, Outcome, Output, on_device
from conformance.devices.device import Device
from conformance.devices.long_tensors import distinct_slabs, stretched
from conformance.devices.transfer import download, dtype_name
from conformance.judging.failures import WrongForm
from conformance.model import NEEDS_MEMORY, Status
from conformance.numerics.dtypes import Array
from conformance.numerics.periodic import LongCall
from conformance.numerics.trial import Trial
from conformance.runner.stage import Stage

_GIB = 2**30
_MOST_WORKSPACE = 6  # times the largest tensor


def stretch(stage: Stage, small: Trial) -> None:
    judge, long = stage.judge, LongCall(small)
    judge.numbers[long.trial] = judge.numbers[small]
    # A compiler copies the result as it tunes a kernel.
    results = 1 if judge.case.mode == "eager" else 2
    needed, free = _memory(long, results, stage.device)
    if needed > free:
        judge.end(Status.UNSUPPORTED, f"{NEEDS_MEMORY}{math.ceil(needed / _GIB)} GiB")
        return
    tensors = None
    try:
        tensors = _operands(stage, long, results)
        _weigh(stage, long, _result(stage, long, tensors))
    except DeviceError as error:
        # With that much room, it is more likely that the size of a workspace has overflowed.
        had_room = tensors is not None and free > needed + _MOST_WORKSPACE * max(long.sizes)
        if had_room or not error.out_of_memory:
            raise
        judge.end(Status.UNSUPPORTED, f"{NEEDS_MEMORY}more than {needed // _GIB} GiB")


def _memory(long: LongCall, results: int, device: Device) -> tuple[int, float]:
    """The bytes that the call needs, and those that are free."""
    device.adapter.release_memory()
    needed = sum(long.sizes[:-1]) + results * long.sizes[-1] + _GIB // 2
    if free := device.adapter.memory(device.place.index):
        return needed, free
    # It may be the host's memory, where running out ends the process and raises nothing.
    return needed + long.stretch.copies * max(long.sizes), machine.free_memory() or math.inf


def _operands(stage: Stage, long: LongCall, results: int) -> list[torch.Tensor]:
    place = stage.device.place
    with stage.own_work():
        tensors = [
            stretched(tensor, long.periods) if long.is_long(x.values) else tensor
            for x, tensor in Call(long.trial, place).tensors.items()
        ]
        # Inductor keeps its copy on the host, unless the device has held that much before.
        room = [torch.empty(long.sizes[-1] // 4 + 2**22, device=place) for _ in range(results)]
        del room
    stage.beat()
    return tensors


def _result(stage: Stage, long: LongCall, tensors: list[torch.Tensor]) -> torch.Tensor:
    listening = stage.listening([stage.judge.case.dtype])
    with listening as heard, on_device(), stage.tested(long.trial) as tested:
        result = tested(*tensors)
        stage.device.adapter.synchronize()
    if heard.notice:
        stage.judge.places["cpu"] = heard.notice
    stage.judge.was_watched &= heard.certain  # the kit's own kernels may have used the warning up
    return result


def _weigh(stage: Stage, long: LongCall, result: torch.Tensor) -> None:
    judge, period = stage.judge, long.stretch.period
    remark = f"these are two periods of a call with {long.elements:,} elements"
    if result.shape != (shape := long.shape_of(long.result)):
        summary = f"the result has the shape {list(result.shape)}, expected {list(shape)}"
        judge.fail(WrongForm(long.trial, summary), at=0)
        judge.pinpoint(remark)
        return
    with stage.listening(()):
        for values, periods in _fetched(long, result):
            stage.beat()
            output = Output(values, dtype_name(result), result.device.type)
            if found := judge.weigh(long.trial, Outcome([output], {})):
                at = int(periods[found.spots[0][1]]) if found.spots else 0
                rows = f"; the wrong one begins at row {at * period:,} of the result"
                judge.pinpoint(remark + rows * long.is_long(long.result), at=at)
            if judge.done:
                return


def _fetched(long: LongCall, result: torch.Tensor) -> Iterator[tuple[Array, Array]]:
    with on_device():
        if long.is_long(long.result):
            yield from _folds(result, long.stretch.period)
        else:
            yield download(result), np.zeros(result.shape, int)


def _folds(result: torch.Tensor, period: int) -> Iterator[tuple[Array, Array]]:
    """Results of the small call's shape, with the period that each element is from.

    A bound is an interval, so a slab is right if the least and the greatest of each element are.
    """
    last = download(result[-period:])
    last_period = np.full(last.shape, len(result) // period - 1)
    for first, slab in distinct_slabs(result, period):
        is_periodic = (slab == slab[0]).all()
        picks = [np.zeros(last.shape, int)] if is_periodic else [slab.argmin(0), slab.argmax(0)]
        for pick in picks:
            values = np.take_along_axis(slab, pick[None], axis=0)[0]
            yield np.concatenate([values, last]), np.concatenate([first + pick, last_period])
