"""Recognises the exceptions with which a backend says that it has no kernel."""

from __future__ import annotations

import re

from conformance.model import Result

# Each names the kernel, in the words of PyTorch's dispatcher, of its dtype macros, and of MPS.
_NAMING = re.compile(
    r"Could not run '(?:aten::)?(\w+)"
    r"|\"(\w+?)(?:_(?:cpu|cuda|xpu|npu|mps))?\" not implemented for"
    r"|operator '(?:aten::)?(\w+)[\w.]*' is not currently"
)
_REFUSING = re.compile(r"NotImplementedError|UNIMPLEMENTED")


def kernel_named_in(message: str) -> str:
    """Name the kernel that an exception's message says is missing, or give ""."""
    named = _NAMING.search(message)
    return next(filter(None, named.groups())).removesuffix("_") if named else ""


def missing_kernel(result: Result) -> str:
    """Name the kernel whose absence failed the case, or else its operator. Give "" if none is."""
    if result.symptom is None or result.symptom.kind != "exception":
        return ""
    if kernel := kernel_named_in(result.symptom.detail):
        return kernel
    return result.op if _REFUSING.search(result.symptom.detail) else ""
