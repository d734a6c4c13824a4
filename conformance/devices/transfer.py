"""Moves values between NumPy and a device bit for bit, with no conversion by torch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from conformance.numerics.dtypes import BFLOAT16, COMPLEX32, Array, DType

_MOST_TO_QUEUE = 2**16  # elements


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def upload(values: Array, dtype: DType, place: torch.device) -> torch.Tensor:
    if dtype is BFLOAT16:
        upper_halves = np.array(values.view(np.uint32) >> 16, np.uint16, order="C")
        host = torch.from_numpy(upper_halves.view(np.int16)).view(torch.bfloat16)
    elif dtype is COMPLEX32:
        host = torch.from_numpy(np.array(values, order="C")).to(torch.complex32)
    else:
        host = torch.from_numpy(np.array(values, dtype.name, order="C"))
    # A copy even on the CPU, so that the memory is the allocator's own and aligned as usual.
    return host.to(place, copy=True, non_blocking=_may_queue(host, place))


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
    if host.dtype is torch.bfloat16:
        upper_halves = host.resolve_neg().view(torch.int16).numpy(force=True).view(np.uint16)
        return np.asarray(upper_halves.astype(np.uint32) << 16).view(np.float32)
    if host.dtype is torch.complex32:
        host = host.to(torch.complex64)
    values = host.numpy(force=True)
    return values.astype(np.float32 if host.dtype is torch.float16 else values.dtype)
