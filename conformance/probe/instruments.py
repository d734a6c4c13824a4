"""The probe's measurements that are not cases. Each runs in a worker, and returns plain data."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from conformance.config.sections import Compile
from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.devices.graph import Graph
from conformance.devices.launch import brief
from conformance.devices.transfer import download, dtype_name, torch_dtype, upload
from conformance.model import Mode
from conformance.numerics.dtypes import BOOL, DTYPES, FLOAT32, FLOATS, Array
from conformance.numerics.operand import Operand
from conformance.numerics.references import elementwise
from conformance.samples.sample import Operator

_FORMATS = {dtype.digits: dtype.name for dtype in FLOATS}


def dtype_error(device: Device, name: str) -> str:
    """Say why the device does not really support the dtype, or return "" if it does."""
    dtype = DTYPES[name]
    # Values that need every bit of the type, as does their difference.
    top = 1 + dtype.real.eps if dtype.is_inexact else dtype.limits[1]
    top = complex(top, -top) if dtype.is_complex else top
    values = dtype.round(np.array([top, 1], dtype.host))
    try:
        x = upload(values, dtype, device.torch_device)
        if dtype_name(x) != name:
            return f"a tensor sent to the device becomes {dtype_name(x)}"
        if (back := download(x)[0]) != values[0]:
            return f"{values[0]} comes back from the device as {back}"
    except Exception as error:
        return f"sending a tensor to the device fails with {brief(error)}"
    if dtype in (BOOL, FLOAT32):
        return ""
    try:
        control = upload(np.ones(2, np.float32), FLOAT32, device.torch_device)
        if (cast := dtype_name(control.to(torch_dtype(dtype)))) != name:
            return f"a cast on the device silently gives {cast}"
        difference = download(x - upload(np.ones_like(values), dtype, device.torch_device))[0]
    except Exception:
        return ""  # a missing kernel is for the suite to report
    return "" if difference == values[0] - 1 else f"{values[0]} - 1 gives {difference}"


def accumulator(device: Device, name: str) -> tuple[str, str]:
    """Measure the precision in which sums are accumulated. Return its name and the evidence."""
    dtype = DTYPES[name]
    small = max(2.0**-30, dtype.smallest_normal)

    def survives(bits: int) -> bool:
        large = small * 2.0 ** (bits - 1)
        rows = np.array(list(itertools.permutations([large, small, -large])), dtype.host)
        return bool((download(upload(rows, dtype, device.torch_device).sum(1)) == small).all())

    most = min(60, dtype.max_exponent + 1 - int(np.log2(small)))
    bits = _most_bits(survives, most)
    evidence = f"in any order, a sum keeps a term 2^{bits - 1} times smaller than another"
    width = f"at least {bits} bits" if bits == most else f"{bits} bits"
    return _FORMATS.get(bits, width), evidence


def matmul_precision(device: Device, name: str) -> tuple[str, str]:
    """Measure how many bits of its inputs a matmul keeps. Return a summary and the evidence."""
    dtype = DTYPES[name]
    identity: Array = np.eye(256, dtype=dtype.host)  # large enough for a matrix unit

    def survives(bits: int) -> bool:
        x = identity * dtype.round(1 + 2.0 ** (1 - bits))
        product = upload(x, dtype, device.torch_device) @ upload(
            identity, dtype, device.torch_device
        )
        return bool((download(product) == x).all())

    bits = _most_bits(survives, dtype.digits)
    verdict = "full" if bits == dtype.digits else f"reduced to {bits} bits"
    return verdict, f"a product with the identity keeps {bits} of {dtype.digits} bits"


def trait(device: Device, subject: tuple[str, str]) -> tuple[str, str]:
    """Run `accumulator` or `matmul` in a dtype. An exception gives the value `unknown`."""
    instrument, dtype = subject
    try:
        return {"accumulator": accumulator, "matmul": matmul_precision}[instrument](device, dtype)
    except Exception as error:
        return "unknown", f"the call fails with {brief(error)}"


def compile_error(device: Device, backend: str) -> str:
    """Say why the backend fails to compile a small function correctly, or return ""."""
    profile = device.profile.model_copy(update={"compile": Compile(backend=backend)})
    x = Operand.of(np.arange(1, 9), FLOAT32)
    sample = Operator("div", torch.div, elementwise.div)(x, x * 0.5)
    try:
        graph = Graph([sample], replace(device, profile=profile), Mode.COMPILED)
        ((call, returned),) = graph.run([sample])
        values = call.outcome(returned).outputs[0].values
    except DeviceError as error:
        tool = torch_private.missing_tool(error)
        return f"this host lacks {tool}" if tool else brief(error.__cause__ or error)
    return graph.eager_fallback or (
        "" if np.allclose(values, 2) else f"x / (x / 2) gives {values[0]}"
    )


def _most_bits(survives: Callable[[int], bool], most: int) -> int:
    """Return the number of bits, up to `most`, just below the first that does not survive."""
    return next((bits - 1 for bits in range(2, most + 1) if not survives(bits)), most)
