"""Makes a trial's call on the CPU, in its own dtypes or in others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError, Outcome, Output
from conformance.numerics.dtypes import (
    BFLOAT16,
    COMPLEX32,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    DType,
)
from conformance.numerics.layouts import DENSE
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample
from conformance.system import reference_flag

_CPU = torch.device("cpu")
_SINGLE = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32, COMPLEX32: COMPLEX64}
_DOUBLE = dict.fromkeys((FLOAT16, BFLOAT16, FLOAT32), FLOAT64)
_DOUBLE |= dict.fromkeys((COMPLEX32, COMPLEX64), COMPLEX128)


class HostRefusesError(Exception):
    """The CPU gives no answer. That says nothing about the device."""


@contextmanager
def at_work() -> Iterator[None]:
    """Mark a block as the kit's own work on the host, for which the device is not to blame."""
    with reference_flag.marked(), torch_private.unrecorded():
        yield


def outputs(sample: Sample) -> list[Output]:
    try:
        with at_work():
            call = Call(sample, _CPU)
            return call.outputs(call.make())
    except DeviceError as error:
        raise HostRefusesError(str(error)) from error


def refuses(sample: Sample) -> bool:
    try:
        outputs(sample)
    except HostRefusesError:
        return True
    return False


def stray_view(sample: Sample, outcome: Outcome) -> tuple[int, Operand] | None:
    """An output that lies in an operand's memory, where PyTorch on the CPU makes a new tensor."""
    if not outcome.shared:
        return None
    try:
        with at_work():
            views = Call(sample, _CPU).run_eagerly().shared
    except DeviceError:
        return None
    return next((each for each in outcome.shared if each not in views), None)


def in_own_dtypes(sample: Sample) -> list[Output]:
    """Where the CPU has no 16-bit kernel, its float32 one stands in."""
    try:
        is_dense = all(x.layout is DENSE for x in sample.tensors)
        return outputs(sample if is_dense else _converted(sample, {}))
    except HostRefusesError as refusal:
        narrow = next((x.dtype for x in sample.operands if x.dtype in (FLOAT16, BFLOAT16)), None)
        if narrow is None or not any(s in str(refusal) for s in ("Half", "BFloat16")):
            raise
    names = {"float32": narrow.name, "complex64": COMPLEX32.name}
    single = outputs(_converted(sample, _SINGLE))
    return [replace(output, dtype=names.get(output.dtype, output.dtype)) for output in single]


def in_double(sample: Sample, change: Callable[[Operand], Operand] = lambda x: x) -> list[Output]:
    """With every inexact dtype widened, that of a result made from integers too."""
    with _default_dtype(torch.float64):
        return outputs(_converted(sample, _DOUBLE, change))


def as_reference(sample: Sample, widened: bool) -> Sample:
    """Give the call that the CPU makes as the reference: dense, and perhaps in float64."""
    return _converted(sample, _DOUBLE if widened else {})


def generator_state() -> bytes:
    """It changes whenever the CPU draws random numbers."""
    return torch.get_rng_state().numpy().tobytes()


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _converted(
    sample: Sample,
    dtypes: Mapping[DType, DType],
    change: Callable[[Operand], Operand] = lambda x: x,
) -> Sample:
    """With dense operands. One that is given twice stays one."""
    operands: dict[Operand, Operand] = {}

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, Operand):
            return dtypes.get(leaf, leaf) if isinstance(leaf, DType) else leaf
        if leaf not in operands:
            dtype = dtypes.get(leaf.dtype, leaf.dtype)
            values = leaf.values.astype(dtype.host, copy=False)
            operands[leaf] = change(Operand(values, dtype, values.shape, DENSE))
        return operands[leaf]

    args, kwargs = sample.arguments(convert)
    return Sample(
        sample.op, args, kwargs, convert(sample.grad_output), sample.output, sample.grad_inputs
    )
