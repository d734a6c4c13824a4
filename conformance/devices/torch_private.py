"""Every use of torch's private API, so that a new release breaks this file alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

foreach_lerp = torch._foreach_lerp
foreach_lerp_ = torch._foreach_lerp_

# Source for reproducers, which cannot import this module.
MARK_SYMBOLIC = "torch._dynamo.maybe_mark_dynamic"
GRAPH_COUNT = "torch._dynamo.utils.counters['stats']['unique_graphs']"
KEEP_CODE = """\
from torch._inductor.graph import GraphLowering
generated = []
GraphLowering.save_output_code = generated.append"""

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


@contextmanager
def watching_the_compiler(
    on_graph: Callable[[torch.fx.Graph], None], on_code: Callable[[str], None]
) -> Iterator[None]:
    """Show each graph that Dynamo captures, then the code that Inductor makes or has cached."""
    from torch._dynamo.output_graph import OutputGraph
    from torch._inductor.graph import GraphLowering

    original = OutputGraph.call_user_compiler

    def call_user_compiler(self: Any, module: torch.fx.GraphModule, *args: Any) -> Any:
        on_graph(module.graph)
        return original(self, module, *args)

    with (
        mock.patch.object(OutputGraph, "call_user_compiler", call_user_compiler),
        mock.patch.object(GraphLowering, "save_output_code", on_code),
    ):
        yield


@contextmanager
def recorded_operators(names: set[str]) -> Iterator[None]:
    """Add the operators called to `names`. The public profiler takes seconds to parse them."""
    autograd: Any = torch.autograd
    settings = torch._C._profiler._ExperimentalConfig()
    state = autograd.ProfilerState.CPU
    autograd._enable_profiler_legacy(autograd.ProfilerConfig(state, *[False] * 5, settings))
    try:
        yield
    finally:
        names.update(e.name() for thread in autograd._disable_profiler_legacy() for e in thread)


def missing_tool(error: BaseException) -> str | None:
    """What the host lacks, if that is why torch.compile raised."""
    text = f"{type(error).__name__} {error}"
    return next((tool for sign, tool in _MISSING_TOOLS.items() if sign in text), None)
