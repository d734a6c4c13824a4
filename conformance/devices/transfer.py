"""Moves values between NumPy and a device bit for bit, with no conversion by torch."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np
import torch

from conformance.numerics.dtypes import COMPLEX32, DTYPES, FLOAT16, QUANTISED, Array, DType

_MOST_TO_QUEUE = 2**16  # the most elements that are copied with non_blocking=True
_QUANTISED = {dtype.name: dtype for dtype in QUANTISED}


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def dtype_name(of: torch.Tensor | torch.dtype) -> str:
    return str(of if isinstance(of, torch.dtype) else of.dtype).removeprefix("torch.")


def upload(values: Array, dtype: DType, torch_device: torch.device) -> torch.Tensor:
    """Return a contiguous tensor on the device with exactly these values."""
    memory = np.asarray(_stored(values, dtype), order="C")
    # Copy into torch's own memory, which has the usual alignment. A tensor that shares NumPy's
    # memory could not be resized.
    host = torch.empty(np.shape(values), dtype=torch_dtype(dtype), device="cpu")
    assert memory.nbytes == host.nbytes, f"the kit has the wrong size for {dtype}"
    ctypes.memmove(host.data_ptr(), memory.ctypes.data, memory.nbytes)
    return (
        host
        if torch_device.type == "cpu"
        else host.to(torch_device, non_blocking=_may_queue(host, torch_device))
    )


def _stored(values: Array, dtype: DType) -> Array:
    """Return an array with the bytes that torch stores for these values."""
    if dtype is COMPLEX32:
        return FLOAT16.bits_of(np.stack([np.real(values), np.imag(values)], axis=-1))
    return np.asarray(values, dtype.host) if dtype.accumulator is dtype else dtype.bits_of(values)


def download_all(tensors: Sequence[torch.Tensor]) -> list[Array]:
    """Download the tensors, synchronising once if possible: each wait is slow on a shared GPU."""
    if not tensors or not all(_may_queue(tensor, tensor.device) for tensor in tensors):
        return [download(tensor) for tensor in tensors]
    hosts = [tensor.detach().to("cpu", non_blocking=True) for tensor in tensors]
    torch.cuda.synchronize(tensors[0].device)
    return [download(host) for host in hosts]


def _may_queue(tensor: torch.Tensor, torch_device: torch.device) -> bool:
    """Return whether to copy with non_blocking=True.

    Only CUDA is known to support that, and a large copy would leave its pinned memory allocated.
    """
    return torch_device.type == "cuda" and tensor.numel() <= _MOST_TO_QUEUE


def download(tensor: torch.Tensor) -> Array:
    host = tensor.detach().cpu()
    if not host.data_ptr():  # a zero gradient has no storage, and torch 2.8 reads garbage for it
        host = host.clone()
    if host.dtype in (torch.float16, torch.bfloat16):
        bits = host.resolve_neg().view(torch.int16).numpy(force=True).view(np.uint16)
        return DTYPES[dtype_name(host)].from_bits(bits)
    if dtype := _QUANTISED.get(dtype_name(host)):
        codes = np.array(host.view(torch.uint8).numpy(force=True))
        return dtype.from_bits(codes) if dtype.is_float else codes
    if host.dtype is torch.complex32:
        host = host.to(torch.complex64)
    return np.array(host.numpy(force=True))
