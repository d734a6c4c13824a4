"""Lists the overloads of ATen that have a kernel of their own on CUDA, and those left untested."""

from __future__ import annotations

from fnmatch import fnmatchcase

import yaml

from conformance.devices import torch_private

# Each key is a space-separated list of globs, and the first match wins.
_LEFT_OUT: dict[str, str] = {}


def with_cuda_kernels() -> dict[str, list[str]]:
    """Map each overload that has such a kernel to the overloads that run it, itself included."""
    text = torch_private.native_functions().read_text(encoding="utf-8")
    declared = {each["func"].partition("(")[0]: each for each in yaml.safe_load(text)}
    found = {
        name: [name]
        for name, each in declared.items()
        if "ufunc_inner_loop" in each
        or any("CUDA" in keys.split(", ") for keys in each.get("dispatch", ()))
    }
    for name, each in declared.items():
        found.get(each.get("structured_delegate"), []).append(name)
    return found


def why_left_out(overload: str) -> str:
    """Return why no check is meant to reach the overload, or ""."""
    matches = (
        reason
        for patterns, reason in _LEFT_OUT.items()
        if any(fnmatchcase(overload, pattern) for pattern in patterns.split())
    )
    return next(matches, "")
