"""Runs a sample on the CPU as a reference, in its own dtypes or in float64."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError, Outcome, Output
from conformance.numerics.dtypes import (
    BFLOAT16,
    COMPLEX32,
    DTYPES,
    FLOAT16,
    DType,
)
from conformance.numerics.layouts import DENSE
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample
from conformance.system import host_work

_CPU = torch.device("cpu")
_NEEDS_DATA = re.compile("^NotImplementedError|meta|data.dependent", re.IGNORECASE)
_SINGLE = {dtype: dtype.accumulator for dtype in (FLOAT16, BFLOAT16, COMPLEX32)}
_DOUBLE = {dtype: dtype.double for dtype in DTYPES.values()}
# These kernels give infinities and NaN for any input, which in float16 would pass for an overflow.
_USELESS_IN_16_BITS = ("matrix_exp",)


class CpuRefusesError(Exception):
    """The CPU raised an exception for the call. That says nothing about the device."""


@contextmanager
def reference_work() -> Iterator[None]:
    """Mark a block as reference work on the CPU, so that the device is not blamed for it."""
    with host_work.in_progress(), torch_private.unrecorded():
        yield


def outputs(sample: Sample) -> list[Output]:
    try:
        with reference_work():
            call = Call(sample.for_the_cpu(), _CPU)
            return call.outputs(call.make())
    except DeviceError as error:
        raise CpuRefusesError(str(error)) from error


def refuses(sample: Sample) -> bool:
    return bool(refusal(sample))


def refusal(sample: Sample) -> str:
    """Return the exception with which the CPU refuses the call, or "" if it accepts it."""
    try:
        outputs(sample)
    except CpuRefusesError as error:
        return str(error)
    return ""


def has_invalid_shapes(sample: Sample) -> bool:
    """Return whether the meta kernel refuses the call. The CPU's may not check its shapes."""
    try:
        with reference_work():
            Call(sample, torch.device("meta")).make()
    except DeviceError as error:
        return not _NEEDS_DATA.search(str(error))
    return False


def unexpected_view(sample: Sample, outcome: Outcome) -> tuple[int, Operand] | None:
    """Find an output that aliases an operand on the device, but is a new tensor on the CPU.

    Return its position and that operand, or None.
    """
    if not outcome.shared:
        return None
    try:
        with reference_work():
            views = Call(sample.for_the_cpu(), _CPU).run_eagerly().shared
    except DeviceError:
        return None
    return next((each for each in outcome.shared if each not in views), None)


def in_own_dtypes(sample: Sample) -> list[Output]:
    """Run the sample with dense operands. If the CPU has no 16-bit kernel, use its float32 one."""
    narrow = next((x.dtype for x in sample.operands if x.dtype in _SINGLE), None)
    if narrow and sample.op.name in _USELESS_IN_16_BITS:
        return _in_32_bits(sample, narrow)
    try:
        is_dense = all(x.layout is DENSE for x in sample.tensors)
        return outputs(sample if is_dense else _converted(sample, {}))
    except CpuRefusesError as refusal:
        if narrow is None or not any(s in str(refusal) for s in ("Half", "BFloat16")):
            raise
    return _in_32_bits(sample, narrow)


def _in_32_bits(sample: Sample, narrow: DType) -> list[Output]:
    """Run the sample with wider operands, and name its outputs' dtypes as a 16-bit kernel would."""
    names = {"float32": narrow.real.name, "complex64": COMPLEX32.name}
    # A gradient is a chain of kernels, which cancel or overflow in the dtype on any device.
    is_chain = narrow is COMPLEX32 and sample.grad_output is not None
    with torch_private.intercepting_kernels(_rounded_to_16_bits) if is_chain else nullcontext():
        single = outputs(_converted(sample, _SINGLE))
    return [replace(output, dtype=names.get(output.dtype, output.dtype)) for output in single]


def _rounded_to_16_bits(kernel: Any, args: Any, kwargs: Any) -> Any:
    """Call a kernel, and round its complex64 results as if they were complex32."""
    result = kernel(*args, **kwargs)
    for x in () if kernel.is_view else leaves(result):
        if torch.is_tensor(x) and x.dtype is torch.complex64 and x.data_ptr():
            values = x.numpy(force=True)
            values[...] = COMPLEX32.round(values)
    return result


def in_double(sample: Sample, change: Callable[[Operand], Operand] = lambda x: x) -> list[Output]:
    """Run the sample in float64 or complex128, after applying `change` to each operand.

    The default dtype is float64 too, for float results that are computed from integers.
    """
    with default_dtype(torch.float64):
        return outputs(_converted(sample, _DOUBLE, change))


def as_reference(sample: Sample, widened: bool) -> Sample:
    """Return the call that the CPU makes as the reference: dense, and in float64 if `widened`."""
    return _converted(sample, _DOUBLE if widened else {})


def generator_state() -> bytes:
    """Return the state of the CPU's generator, which shows whether a call drew random numbers."""
    return torch.get_rng_state().numpy().tobytes()


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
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
    """Return the sample with dense operands in the mapped dtypes. Aliased operands stay aliased."""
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
