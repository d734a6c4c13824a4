"""Every use of torch's private API, so that a new release breaks this file alone."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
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
OPINFO = "torch.testing._internal.common_methods_invocations"

_KINDS = {"UnaryUfuncInfo": "unary", "BinaryUfuncInfo": "binary", "ForeachFuncInfo": "foreach"}
_MISSING_TOOLS = {
    "InvalidCxxCompiler": "a C++ compiler; install g++ or clang++, or name one in CXX",
    "Failed to find C compiler": "a C compiler for Triton; install gcc, or name one in CC",
    "TritonMissing": "Triton; install the build that matches this torch",
}


def mark_symbolic(tensor: torch.Tensor, axis: int) -> None:
    """The compiler may still specialise on the size, which then shows in the count of graphs."""
    import torch._dynamo

    torch._dynamo.maybe_mark_dynamic(tensor, axis)


def refuses_fused_optimizers(sample: torch.Tensor) -> bool:
    """Ask the guard of torch.optim. A public optimizer would load Dynamo, and run the kernel."""
    from torch.optim.optimizer import _device_dtype_check_for_fused

    try:
        _device_dtype_check_for_fused(sample)
    except RuntimeError:
        return True
    return False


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


@contextmanager
def unrecorded() -> Iterator[None]:
    """Keep the kit's own work on the host from `recorded_operators`."""
    autograd: Any = torch.autograd
    autograd._enable_record_function(False)
    try:
        yield
    finally:
        autograd._enable_record_function(True)


@dataclass(frozen=True, eq=False)
class OpInfo:
    """An entry of torch's operator database."""

    _entry: Any
    name: str
    variant: str
    kind: str  # unary, binary or foreach; empty for any other
    domain: tuple[float | None, float | None]
    op: Callable[..., Any]
    inplace_variant: Callable[..., Any] | None
    takes_out: bool

    def dtypes(self, device_type: str, backward: bool) -> set[torch.dtype]:
        """A device that the database does not know has the CPU's."""
        kind = device_type if device_type in ("cuda", "xpu", "mps") else "cpu"
        forward = set(self._entry.supported_dtypes(kind))
        if kind == "cuda" and torch.version.hip:
            forward &= set(self._entry.dtypesIf.get("rocm", forward))
        return forward & self._entry.supported_backward_dtypes(kind) if backward else forward

    def samples(self, dtype: torch.dtype, varied: bool) -> Iterator[tuple[Any, Any]]:
        """The arguments of each. If `varied`, those with a gradient require it."""
        entry = self._entry
        short_lists = {"num_input_tensors": [3]} if self.name.startswith("_foreach") else {}
        for sample in entry.sample_inputs_func(entry, "cpu", dtype, varied, **short_lists):
            yield (sample.input, *sample.args), sample.kwargs

    def source(self, in_place: bool) -> str:
        """Lines for a script, which set `op` to the entry's function."""
        chosen = f"(o.name, o.variant_test_name) == {(self.name, self.variant)}"
        function = "o.inplace_variant" if in_place else "o.op"
        return f"from {OPINFO} import op_db\nop = next({function} for o in op_db if {chosen})"


def opinfos() -> list[OpInfo]:
    """The entries of torch's operator database, the foreach ones too. Loading takes seconds."""
    # As it loads, it parses the command line and freezes the flags of torch.backends.
    keeping_flags = torch.backends.__dict__["m"].__allow_nonbracketed_mutation
    with mock.patch.object(sys, "argv", sys.argv[:1]), keeping_flags(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = __import__(OPINFO, fromlist=["op_db"])
    lists = [name for name in sorted(vars(module)) if name.endswith("_op_db") and "foreach" in name]
    return [
        OpInfo(
            entry,
            entry.name,
            entry.variant_test_name,
            _KINDS.get(type(entry).__name__, ""),
            getattr(entry, "domain", (None, None)),
            entry.op,
            entry.inplace_variant,
            entry.supports_out,
        )
        for name in ("op_db", *lists)
        for entry in getattr(module, name)
    ]


def unseeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """The database saves and seeds every generator around a random call, which few backends can."""
    if (
        not isinstance(function, FunctionType)
        or "wrapper_set_seed" not in function.__code__.co_names
    ):
        return function
    names = function.__globals__ | {"wrapper_set_seed": lambda op, *a, **k: op(*a, **k)}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
