"""Compiles many calls as one function, which is much cheaper than compiling each by itself."""

from __future__ import annotations

import itertools
import re
import sys
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.call import Call, as_argument, backward, on_device
from conformance.devices.device import Device
from conformance.devices.inductor_code import routes
from conformance.devices.silent_fallbacks import active_monitor
from conformance.model import Mode
from conformance.numerics.operand import DynamicScalar, Operand, Symbolic
from conformance.samples.sample import Function, Sample

_MODULE = "conformance_graph"
_FILE = "<conformance graph>"
_FIRST_CALL_LINE = 3
NO_GRAPH = "torch.compile captured no graph"


def signature(sample: Sample) -> Hashable:
    """Return a key that is equal for samples that differ only in data, and can share a kernel."""

    def describe(leaf: Operand | DynamicScalar) -> str:
        if isinstance(leaf, DynamicScalar):
            return "float"
        sizes = ["n" if isinstance(n, Symbolic) else n for n in leaf.shape]
        return f"{leaf.dtype}{sizes}{leaf.layout.name}"

    return sample.op.function, sample.source("", describe)


def has_dynamic_scalars(sample: Sample) -> bool:
    return any(isinstance(leaf, DynamicScalar) for leaf in sample.inputs)


class Graph:
    """A compiled function that makes one call for each of the given samples."""

    def __init__(self, samples: Sequence[Sample], device: Device, mode: Mode) -> None:
        self._torch_device, self._adapter = device.torch_device, device.adapter
        self._eager_runs = 0
        self._seen_on_device: set[Hashable] = set()
        self._calls_by_node: dict[str, int] = {}
        # For each call, where the generated code sends it (see `inductor_code.routes`), mapped to
        # the kernel or operator that shows this.
        self.routes: list[dict[str, str]] = [{} for _ in samples]
        if mode is Mode.COMPILED:
            dynamic: bool | None = False
        else:  # None leaves every size static but those marked as symbolic
            dynamic = any(map(has_dynamic_scalars, samples)) or None
        with on_device():
            torch.compiler.reset()
            self._counts_before = torch_private.compile_counts()
            self._function = compiled(
                _function_calling(samples, device.torch_device), device, dynamic
            )

    def run(self, samples: Sequence[Sample]) -> list[tuple[Call, Any]]:
        """Run samples with the signatures that it was built for. Return each call and result."""
        calls, monitor = self._calls(samples), active_monitor(self._torch_device)
        with monitor.compiled_call() if monitor else nullcontext():
            results = self._make(calls)
        if monitor:
            monitor.repeat_compiled(
                samples, self._seen_on_device, lambda: self._repetition(samples)
            )
        return list(zip(calls, results, strict=True))

    def _calls(self, samples: Sequence[Sample]) -> list[Call]:
        calls = [Call(sample, self._torch_device) for sample in samples]
        for call in calls:
            for operand, tensor in call.tensors.items():
                for axis in operand.symbolic_axes:
                    torch_private.mark_symbolic(tensor, axis)
        return calls

    def _make(self, calls: list[Call]) -> list[Any]:
        with torch_private.watching_the_compiler(self._see_graph, self._see_code), on_device():
            results = backward(calls, self(*(x for call in calls for x in call.inputs)))
            self._adapter.synchronize()
        return results

    def _repetition(self, samples: Sequence[Sample]) -> tuple[list[Any], Callable[[], list[Any]]]:
        """Return fresh inputs and a function that repeats the call on them.

        The operands are uploaded again, since the first call may have written to them.
        """
        calls = self._calls(samples)
        return [x for call in calls for x in call.inputs], lambda: self._make(calls)

    def __call__(self, *inputs: Any) -> list[Any]:
        """Return each call's result, given inputs that are already on the device."""
        was_compiled, *results = self._function(*inputs)
        if not was_compiled:
            self._eager_runs += 1
        return results

    def _see_graph(self, graph: torch.fx.Graph) -> None:
        """Map each FX node to its call, by the line of the generated source in its stack trace."""
        for node in graph.nodes:
            if line := re.search(rf'"{_FILE}", line (\d+)', node.meta.get("stack_trace") or ""):
                self._calls_by_node[node.name] = int(line[1]) - _FIRST_CALL_LINE

    def _see_code(self, code: str) -> None:
        for node, target, evidence in routes(code):
            if self._calls_by_node.get(node, -1) >= 0:
                self.routes[self._calls_by_node[node]].setdefault(target, evidence)

    @property
    def count(self) -> int:
        """The number of graphs that Dynamo has captured for this function so far."""
        return torch_private.compile_counts()[0] - self._counts_before[0]

    @property
    def eager_fallback(self) -> str | None:
        """The reason why some of the work ran eagerly, or None if all of it was compiled."""
        if self.count == 0:
            return NO_GRAPH
        if torch_private.compile_counts()[1] > self._counts_before[1]:
            return "torch.compile met a graph break"
        if self._eager_runs:
            return f"torch.compile gave up after {self.count} graphs"
        return None


def warm_up(device: Device) -> None:
    """Compile and run a trivial function, which loads the compiler or raises a DeviceError."""
    with on_device():
        compiled(lambda x: -x, device, dynamic=False)(torch.ones(8).to(device.torch_device)).cpu()


def compiled(
    function: Function, device: Device, dynamic: bool | None, backend: str | None = None
) -> Function:
    """Compile as the profile says, or else with one of PyTorch's own backends."""
    if backend:
        return torch.compile(function, backend=backend, dynamic=dynamic)
    settings = device.profile.compile
    assert settings is not None
    options = dict(settings.options) or None
    return torch.compile(function, backend=settings.backend, options=options, dynamic=dynamic)


def _function_calling(samples: Sequence[Sample], torch_device: torch.device) -> Function:
    """Generate a function that makes the calls, and first returns whether it ran compiled.

    It is built from source so that Dynamo sees constants as literals, as in a user's program.
    """
    numbers = itertools.count()
    calls = [
        sample.source(f"op{i}", lambda _: f"x{next(numbers)}") for i, sample in enumerate(samples)
    ]
    parameters = ", ".join(f"x{i}" for i in range(next(numbers)))
    lines = "".join(f"  {call},\n" for call in calls)
    source = f"def graph({parameters}):\n return (torch.compiler.is_compiling(),\n{lines})"
    functions = {f"op{i}": sample.op.function for i, sample in enumerate(samples)}
    names = {**functions, "torch": torch, "device": as_argument(torch_device)}
    graph: Function = defined(source, names)["graph"]
    return graph


def defined(source: str, names: Mapping[str, Any]) -> dict[str, Any]:
    """Run definitions that use these global names, and return a copy of their module's names."""
    # Some releases of Dynamo import the module that a function is from, and only once.
    module = sys.modules.setdefault(_MODULE, types.ModuleType(_MODULE))
    vars(module).update(names)
    exec(compile(source, _FILE, "exec"), vars(module))
    return dict(vars(module))
