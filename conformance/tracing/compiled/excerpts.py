"""Writes some of the nodes of Dynamo's graph as a function of their own, with its inputs."""

from __future__ import annotations

import itertools
import linecache
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, GraphModule, Interpreter, Node, map_arg

from conformance.tracing.kernels import each_tensor, tensors_in

_numbers = itertools.count()
_DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, torch.dropout)


class Stepper(Interpreter):
    """Runs a graph eagerly, each node within `around(node)`."""

    def __init__(
        self, module: GraphModule, around: Callable[[Node], AbstractContextManager[Any]]
    ) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._around = around

    def run_node(self, n: Node) -> Any:
        with self._around(n):
            return super().run_node(n)


@dataclass(frozen=True)
class Excerpt:
    """The source of a function, with its inputs by name."""

    source: str
    inputs: dict[str, Any]
    names: dict[str, Any]  # the globals that the source uses

    def function(self) -> Callable[..., Any]:
        """Return the function, as new code that Dynamo has not seen."""
        names, file = dict(self.names), f"<excerpt {next(_numbers)}>"
        # Dynamo compiles all functions without a source through one wrapper, up to its limit.
        linecache.cache[file] = len(self.source), None, self.source.splitlines(True), file
        exec(compile(self.source, file, "exec"), names)
        return names["function"]


class Replay(Interpreter):
    """Runs a graph eagerly, and keeps each node's value and the modes under which it ran."""

    def __init__(self, module: GraphModule, device: torch.device) -> None:
        super().__init__(module)
        self.values: dict[Node, Any] = {}
        self._modes: dict[Node, list[str]] = {}
        self._device = device

    def run_node(self, n: Node) -> Any:
        kind, modes = self._device.type, []
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            modes.append(f"torch.autocast({kind!r}, {torch.get_autocast_dtype(kind)})")
        self._modes[n] = modes if torch.is_grad_enabled() else [*modes, "torch.no_grad()"]
        value = super().run_node(n)
        self.values[n] = each_tensor(value, _kept)
        return value

    @property
    def operations(self) -> list[Node]:
        """The nodes that compute or change tensors, and need no subgraph to do so."""
        return [
            node
            for node, value in self.values.items()
            if node.op in ("call_function", "call_method")
            and any(True for _ in tensors_in([value, *self._arguments(node)[: value is None]]))
            and not any(isinstance(each, torch.nn.Module) for each in self._arguments(node))
        ]

    def excerpt(self, nodes: Sequence[Node]) -> Excerpt:
        """Write the nodes as a function. What they take from other nodes becomes its inputs."""
        graph, kept = Graph(), set(nodes)
        copies: dict[Node, Any] = {}
        inputs: dict[str, Any] = {}

        def given(value: Any, name: str) -> Any:
            if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
                return [given(item, f"{name}_{n}") for n, item in enumerate(value)]
            if not isinstance(value, torch.Tensor):
                return value
            placeholder = graph.placeholder(short_name(name))
            placeholder.target = placeholder.name  # which is unique
            inputs[placeholder.name] = value
            return placeholder

        for outside in dict.fromkeys(x for n in nodes for x in n.all_input_nodes if x not in kept):
            copies[outside] = given(self.values[outside], outside.name)
        for node in nodes:
            args, kwargs = map_arg((node.args, node.kwargs), copies.__getitem__)
            copies[node] = graph.create_node(node.op, node.target, args, kwargs, node.name)
        is_result = [not node.users or not set(node.users) <= kept for node in nodes]
        results = [n for n, is_so in zip(nodes, is_result, strict=True) if is_so]
        graph.output(tuple(copies[n] for n in results if torch.is_tensor(self.values[n])))
        code = graph.python_code("self")
        *lines, last = code.src.strip().partition("def forward(self")[2].split("\n")[1:]
        body = [*self._with_modes([line for line in lines if line.strip()], nodes), last]
        source = "\n".join([f"def function({', '.join(inputs)}):", *body])
        source = re.sub(r"\bdevice\(type='(?!cpu)\w+'(, index=\d+)?\)", "device", source)
        source = source.replace("device(type='cpu')", "'cpu'")
        return Excerpt(source, inputs, code.globals | {"device": self._device})

    def _with_modes(self, lines: list[str], nodes: Sequence[Node]) -> list[str]:
        indented: list[str] = []
        before: list[str] = []
        for line, node in zip(lines, nodes, strict=True):
            if (modes := self._modes[node]) and modes != before:
                indented.append(f"    with {', '.join(modes)}:")
            statement = re.sub(r";  [\w =]+ = None$", "", line)
            indented.append(f"    {statement}" if modes else statement)
            before = modes
        return indented

    def _arguments(self, node: Node) -> list[Any]:
        return [self.values[each] for each in node.all_input_nodes]


def short_name(name: str) -> str:
    """Shorten Dynamo's name for an input, such as l_self_modules_norm_parameters_weight_."""
    return re.sub(r"^l_(self_|fn_)?|(modules|parameters|buffers)_|_$", "", name)


def without_dropout(module: GraphModule) -> GraphModule:
    """Return a copy of the graph in which every dropout has the probability 0."""
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    for node in graph.nodes:
        for targets, position, name in (
            (_DROPOUTS, 1, "p"),
            ((F.scaled_dot_product_attention,), 4, "dropout_p"),
        ):
            if node.target in targets and len(node.args) > position:
                node.update_arg(position, 0.0)
            elif node.target in targets:
                node.update_kwarg(name, 0.0)
    return GraphModule(module, graph)


def _kept(x: torch.Tensor) -> torch.Tensor:
    """Copy a value, since a later node may write to it."""
    return x.detach().clone().requires_grad_(x.requires_grad)
