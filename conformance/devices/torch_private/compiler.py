"""Directs torch.compile, and sees the graphs and the code that it makes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from conformance.devices.torch_private.errors import private_api
from conformance.devices.torch_version import torch_is_at_least

# These are source for reproducers, which cannot import the kit.
MARK_SYMBOLIC = "torch._dynamo.maybe_mark_dynamic"
GRAPH_COUNT = "torch._dynamo.utils.counters['stats']['unique_graphs']"
CAPTURE_SCALARS = "torch._dynamo.config.capture_scalar_outputs = True"
KEEP_CODE = """\
from torch._inductor.graph import GraphLowering
generated = []
GraphLowering.save_output_code = generated.append"""

Compiled = Callable[..., Any]


@private_api("mark a size as symbolic")
def mark_symbolic(tensor: torch.Tensor, axis: int) -> None:
    """Mark a dim as dynamic. The compiler may still specialise, which shows in the graph count."""
    import torch._dynamo

    torch._dynamo.maybe_mark_dynamic(tensor, axis)


def control_flow_imports() -> dict[str, str]:
    """Return the import of each function that directs the compiler, if this torch has it.

    Before 2.11, the control flow operators were prototypes that lacked gradients.
    """
    operators = {
        "cond": "from torch import cond",
        "while_loop": "from torch import while_loop",
        "scan": "from torch._higher_order_ops.scan import scan",
    }
    return {"graph_break": "from torch._dynamo import graph_break"} | (
        operators if torch_is_at_least(2, 11) else {}
    )


@private_api("import the control flow operators")
def control_flow() -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec("\n".join(control_flow_imports().values()), {}, names)
    return names


def capturing_scalars() -> AbstractContextManager[Any]:
    """Let Dynamo trace `.item()`, which Inductor needs for `scan`, and for a loop's gradient."""
    with private_api("capture scalars"):
        import torch._dynamo

        return torch._dynamo.config.patch(capture_scalar_outputs=True)


@private_api("count compiled graphs")
def compile_counts() -> tuple[int, int]:
    """Return how many graphs Dynamo has captured in this process, and how many graph breaks."""
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())


def keep_pytest_out_of_the_trace_log() -> None:
    """Detach pytest's handlers from the compiler's trace log, and leave that of TORCH_TRACE.

    Any handler there turns tracing on, and a failed case would print thousands of empty records.
    """
    trace_log = logging.getLogger("torch.__trace")
    for handler in list(trace_log.handlers):
        if type(handler).__module__.startswith("_pytest"):
            trace_log.removeHandler(handler)


@contextmanager
def watching_the_compiler(
    on_graph: Callable[[torch.fx.Graph], None], on_code: Callable[[str], None]
) -> Iterator[None]:
    """Pass each graph that Dynamo captures to `on_graph`, and Inductor's code to `on_code`.

    Code that comes from Inductor's cache is passed too.
    """
    hook_errors: list[Exception] = []
    compiled: list[Any] = []

    @contextmanager
    def hook() -> Iterator[None]:
        # Dynamo would report an exception from here as the backend's, so it is raised later.
        try:
            yield
        except Exception as error:
            hook_errors.append(error)

    def call_user_compiler(self: Any, *args: Any, **kwargs: Any) -> Any:
        with hook():
            given = (*args, *kwargs.values())
            module: Any = next((x for x in given if isinstance(x, torch.fx.GraphModule)), None)
            on_graph(module.graph)
        compiled.append(original(self, *args, **kwargs))
        return compiled[-1]

    def save_output_code(*args: Any, **kwargs: Any) -> None:
        with hook():
            on_code((*args, *kwargs.values())[0])

    with ExitStack() as stack:
        with private_api("watch the compiler"):
            from torch._dynamo.output_graph import OutputGraph
            from torch._inductor.graph import GraphLowering

            original = OutputGraph.call_user_compiler
            for owner, each in (
                (OutputGraph, call_user_compiler),
                (GraphLowering, save_output_code),
            ):
                stack.enter_context(mock.patch.object(owner, each.__name__, each))
        graphs, _ = compile_counts()
        yield
    with private_api("watch the compiler"):
        if hook_errors:
            raise hook_errors[0]
        # Dynamo's counters give 0 for an unknown key, so a renamed key would look like an eager
        # run.
        if compiled and compile_counts()[0] == graphs:
            raise KeyError("unique_graphs")


@contextmanager
def wrapping_compiled_graphs(
    wrap: Callable[[torch.fx.GraphModule, Callable[..., Compiled], Compiled], Compiled],
) -> Iterator[None]:
    """Have Dynamo call `wrap(graph, backend, compiled)` in place of each graph that it compiles.

    The graph is a copy from before the backend, which may rewrite its own.
    """

    def call_user_compiler(self: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        graph = torch.fx.Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        copy = torch.fx.GraphModule(module, graph)
        return wrap(copy, self.compiler_fn, original(self, module, *args, **kwargs))

    with ExitStack() as stack:
        with private_api("watch the compiler"):
            from torch._dynamo import convert_frame
            from torch._dynamo.output_graph import OutputGraph

            original = OutputGraph.call_user_compiler
            stack.enter_context(
                mock.patch.object(OutputGraph, "call_user_compiler", call_user_compiler)
            )
            # Older releases do not ask a mode whether they may compile under it.
            if hasattr(convert_frame, check := "is_in_torch_dispatch_mode"):
                stack.enter_context(mock.patch.object(convert_frame, check, return_value=False))
        yield


def backend_name(backend: Any) -> str:
    """Return the name under which the user chose a backend that Dynamo has wrapped."""
    return str(getattr(backend, "compiler_name", getattr(backend, "__name__", "")))
