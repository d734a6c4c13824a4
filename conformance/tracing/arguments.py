"""Turns a call's arguments into a signature, or into a key that tells signatures apart."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import torch

from conformance.devices.transfer import dtype_name, torch_dtype
from conformance.numerics.dtypes import RARE, WITH_COMPLEX
from conformance.tracing.kernels import Arguments, Kernel, each_leaf, tensors_in
from conformance.tracing.signatures import Complex, Constant, Signature, TensorSignature

_ALIGNMENT = 8  # in elements; offsets that differ by a multiple of this count as one
_DTYPES = frozenset(map(torch_dtype, (*WITH_COMPLEX, *RARE)))
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_NAMED = (torch.dtype, torch.layout, torch.memory_format)
_DEVICE = "device"


def key_of(value: Any) -> Hashable:
    """Return what a kernel may be chosen by. A float is left out, since a learning rate varies."""
    if isinstance(value, torch.Tensor):
        offset = value.storage_offset()
        return value.dtype, value.shape, value.stride(), offset > 0, offset % _ALIGNMENT
    if isinstance(value, list | tuple):
        return tuple(map(key_of, value))
    if isinstance(value, torch.Generator):
        return None
    return (float, value == 0) if isinstance(value, float) else value


def oddity_of(value: Any) -> str:
    """Say why the tensors in a value cannot be read as arrays of numbers, or return ""."""
    for tensor in tensors_in(value):
        if type(tensor) not in _PLAIN:
            return "takes or gives a subclass of Tensor"
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
            return "takes or gives a sparse, nested or opaque tensor"
        if tensor.dtype not in _DTYPES:
            return f"takes or gives {dtype_name(tensor)}, for which the kit has no reference"
    return ""


def signature_of(kernel: Kernel, arguments: Arguments, device_type: str) -> Signature:
    def described(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return TensorSignature(
                dtype=dtype_name(leaf),
                shape=tuple(leaf.shape),
                strides=leaf.stride(),
                offset=int(leaf.storage_offset()),
                on_host=leaf.device.type != device_type,
            )
        if isinstance(leaf, torch.Generator):
            return None
        if isinstance(leaf, torch.device):
            return Constant(constant=_DEVICE)
        if isinstance(leaf, _NAMED) or (isinstance(leaf, float) and not math.isfinite(leaf)):
            return Constant(constant=str(leaf).removeprefix("torch."))
        return Complex(real=leaf.real, imag=leaf.imag) if isinstance(leaf, complex) else leaf

    return Signature(op=kernel.overload.__name__, arguments=each_leaf(arguments, described))


def constant_of(leaf: Any, device: Any) -> Any:
    """Turn a signature's argument back into torch's. A tensor's signature is left as it is."""
    if isinstance(leaf, Complex):
        return complex(leaf.real, leaf.imag)
    if not isinstance(leaf, Constant):
        return leaf
    if leaf.constant == _DEVICE:
        return device
    if leaf.constant in ("inf", "-inf", "nan"):  # which JSON lacks
        return float(leaf.constant)
    if not isinstance(found := vars(torch).get(leaf.constant), _NAMED):
        raise ValueError(f"{leaf.constant} is no dtype, layout or memory format")
    return found
