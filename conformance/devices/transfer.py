"""Moves values between NumPy and a device bit for bit, with no conversion by torch."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np
import torch

from conformance.numerics.dtypes import COMPLEX32, DTYPES, Array, DType

_MOST_TO_QUEUE = 2**16  # elements


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def dtype_name(of: torch.Tensor | torch.dtype) -> str:
    return str(of if isinstance(of, torch.dtype) else of.dtype).removeprefix("torch.")


def upload(values: Array, dtype: DType, place: torch.device) -> torch.Tensor:
    if dtype.is_complex or dtype.accumulator is dtype:
        memory = np.asarray(values, dtype.host, order="C")
    else:
        memory = np.asarray(dtype.bits_of(values), np.uint16, order="C")
    # The allocator's own memory is aligned as usual, and a NumPy view would make it unresizable.
    stored = torch.complex64 if dtype is COMPLEX32 else torch_dtype(dtype)
    host = torch.empty(memory.shape, dtype=stored, device="cpu")
    ctypes.memmove(host.data_ptr(), memory.ctypes.data, memory.nbytes)
    host = host.to(torch.complex32) if dtype is COMPLEX32 else host
    return host if place.type == "cpu" else host.to(place, non_blocking=_may_queue(host, place))


def download_all(tensors: Sequence[torch.Tensor]) -> list[Array]:
    """With one wait where the device allows, since workers that share a GPU queue for each."""
    if not tensors or not all(_may_queue(tensor, tensor.device) for tensor in tensors):
        return [download(tensor) for tensor in tensors]
    hosts = [tensor.detach().to("cpu", non_blocking=True) for tensor in tensors]
    torch.cuda.synchronize(tensors[0].device)
    return [download(host) for host in hosts]


def _may_queue(tensor: torch.Tensor, place: torch.device) -> bool:
    """Only CUDA is known to take such copies, and the pinned memory of a large one would stay."""
    return place.type == "cuda" and tensor.numel() <= _MOST_TO_QUEUE


def download(tensor: torch.Tensor) -> Array:
    host = tensor.detach().cpu()
    if not host.data_ptr():  # a gradient of zeros has no memory, and torch 2.8 reads garbage for it
        host = host.clone()
    if host.dtype in (torch.float16, torch.bfloat16):
        bits = host.resolve_neg().view(torch.int16).numpy(force=True).view(np.uint16)
        return DTYPES[dtype_name(host)].from_bits(bits)
    if host.dtype is torch.complex32:
        host = host.to(torch.complex64)
    return np.array(host.numpy(force=True))
