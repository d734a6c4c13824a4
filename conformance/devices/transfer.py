"""Moves values between NumPy and a device bit for bit, with no conversion by torch."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np
import torch

from conformance.numerics.dtypes import COMPLEX32, DTYPES, Array, DType

_MOST_TO_QUEUE = 2**16  # the most elements that are copied with non_blocking=True


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def dtype_name(of: torch.Tensor | torch.dtype) -> str:
    return str(of if isinstance(of, torch.dtype) else of.dtype).removeprefix("torch.")


def upload(values: Array, dtype: DType, torch_device: torch.device) -> torch.Tensor:
    """Return a contiguous tensor on the device with exactly these values."""
    if dtype.is_complex or dtype.accumulator is dtype:
        memory = np.asarray(values, dtype.host, order="C")
    else:
        memory = np.asarray(dtype.bits_of(values), np.uint16, order="C")
    # Copy into torch's own memory, which has the usual alignment. A tensor that shares NumPy's
    # memory could not be resized.
    stored = torch.complex64 if dtype is COMPLEX32 else torch_dtype(dtype)
    host = torch.empty(memory.shape, dtype=stored, device="cpu")
    ctypes.memmove(host.data_ptr(), memory.ctypes.data, memory.nbytes)
    host = host.to(torch.complex32) if dtype is COMPLEX32 else host
    return (
        host
        if torch_device.type == "cpu"
        else host.to(torch_device, non_blocking=_may_queue(host, torch_device))
    )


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
    if host.dtype is torch.complex32:
        host = host.to(torch.complex64)
    return np.array(host.numpy(force=True))
