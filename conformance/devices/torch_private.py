"""Every use of torch's private API, so that a new release breaks this file alone."""

from __future__ import annotations

import torch

foreach_lerp = torch._foreach_lerp
foreach_lerp_ = torch._foreach_lerp_

_MISSING_TOOLS = {
    "InvalidCxxCompiler": "a C++ compiler; install g++ or clang++, or name one in CXX",
    "Failed to find C compiler": "a C compiler for Triton; install gcc, or name one in CC",
    "TritonMissing": "Triton; install the build that matches this torch",
}


def mark_symbolic(tensor: torch.Tensor, axis: int) -> None:
    """The compiler may still specialise on the size, which then shows in the count of graphs."""
    import torch._dynamo

    torch._dynamo.maybe_mark_dynamic(tensor, axis)


def compile_counts() -> tuple[int, int]:
    """How many graphs Dynamo has captured in this process, and how many graph breaks it met."""
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())


def missing_tool(error: BaseException) -> str | None:
    """What the host lacks, if that is why torch.compile raised."""
    text = f"{type(error).__name__} {error}"
    return next((tool for sign, tool in _MISSING_TOOLS.items() if sign in text), None)
