"""Finds a kernel that runs on the CPU in PyTorch's execution trace, without the backend's help.

PyTorch's boxed fallback fetches its operands through `aten::_to_cpu`. A kernel that falls back by
itself copies its main operand to the host, and later copies a result from there. A download
alone is not enough, since a kernel may read sizes, lengths or error codes on the host.
"""

from __future__ import annotations

import json
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from conformance.devices import torch_private

TO_CPU = "aten::_to_cpu"
READ_SCALAR = "aten::_local_scalar_dense"
_TOP_LEVEL = 0  # the parent of events outside any operator; the trace numbers its events from 1
_COPIES = (
    "aten::to",
    "aten::type_as",
    "aten::_to_copy",
    "aten::copy_",
    "aten::_copy_from",
    "aten::_copy_from_and_resize",
)


class Tensor(NamedTuple):
    """A tensor as the trace describes it: its number of elements and its device."""

    size: int
    device: str

    @property
    def on_device(self) -> bool:
        """Whether it is on the device under test.

        The trace names no device for a tensor without storage, so such a tensor counts as on it.
        """
        return self.device not in ("cpu", "meta")


@dataclass(frozen=True)
class Event:
    """One call of an operator, or a span such as a node of autograd, which has no overload."""

    name: str
    overload: str
    parent: int
    inputs: list[Tensor]
    outputs: list[Tensor]
    returns_number: bool = False

    @property
    def transfer(self) -> tuple[Tensor, Tensor] | None:
        """The source and the destination, if it copies between the host and the device."""
        position = 1 if self.name == "aten::copy_" else 0
        if self.name not in _COPIES or len(self.inputs) <= position or not self.outputs:
            return None
        source, destination = self.inputs[position], self.outputs[0]
        crosses = "cpu" in (source.device, destination.device)
        return (
            (source, destination) if crosses and source.on_device != destination.on_device else None
        )


Trace = dict[int, Event]  # by event id, in the order in which they started
_open: list[Trace] = []


@dataclass(frozen=True)
class CpuRoundTrip:
    """Evidence that work made a round trip to the CPU."""

    caller: str  # the event that made the download, or empty for a whole compiled graph
    evidence: str


@contextmanager
def tracing() -> Iterator[Trace]:
    """Record every operator that any thread calls. The trace is filled in at the end.

    PyTorch has one observer, so a block within another gets the outer one's trace.
    """
    if _open:
        yield _open[0]
        return
    trace: Trace = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        observer = torch.profiler.ExecutionTraceObserver().register_callback(str(path))
        _quietly(observer.start)
        _open.append(trace)
        try:
            yield trace
        finally:
            _open.clear()
            _quietly(observer.unregister_callback)
        nodes = json.loads(path.read_text(errors="replace"), strict=False)["nodes"]
    trace.update((node["id"], _event(node)) for node in sorted(nodes, key=lambda n: n["id"]))


@contextmanager
def untraced() -> Iterator[None]:
    """Leave PyTorch's observer off in this block, so that each trace in it is empty.

    The observer may crash once it has met a tensor without strides: a CSR or a nested one.
    """
    _open.append({})
    try:
        yield
    finally:
        _open.pop()


def _quietly(switch: Callable[[], None]) -> None:
    """Call `switch` with stderr silenced, or the observer's logs would bury a crash's output."""
    with open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            switch()
        finally:
            os.dup2(stderr.fileno(), 2)


def _event(node: dict[str, Any]) -> Event:
    schema = next(each["value"] for each in node["attrs"] if each["name"] == "op_schema")
    returned = node["outputs"]["values"]
    return Event(
        node["name"],
        schema.partition("(")[0],
        node["ctrl_deps"],
        _tensors(node["inputs"]),
        _tensors(node["outputs"]),
        returns_number=len(returned) == 1 and isinstance(returned[0], int | float),
    )


def _tensors(arguments: dict[str, list[Any]]) -> list[Tensor]:
    """Return the tensors among an event's inputs or outputs, without the undefined ones."""
    described = zip(arguments["values"], arguments["shapes"], arguments["types"], strict=False)
    return [
        tensor
        for value, shape, kind in described
        if "Tensor(" in kind and not kind.startswith("Tensor(nullptr")
        for tensor in _flattened(value, shape)
    ]


def _flattened(value: Any, shape: Any) -> Iterator[Tensor]:
    match value:
        case [int(), int(), int(), int(), int(), str(device)]:
            yield Tensor(math.prod(shape), device)
        case list():
            for item in zip(value, shape, strict=False):
                yield from _flattened(*item)


def can_trace(torch_device: torch.device) -> bool:
    """Return whether the trace shows this device's copies in the form that is read here."""
    try:
        with tracing() as trace:
            torch.ones(2).to(torch_device).cpu()
        torch_private.is_generic("aten::to.device", torch_device.type)
    except Exception:
        return False
    return any(event.transfer for event in trace.values())


def kernel_on_cpu(trace: Trace, device_type: str) -> CpuRoundTrip | None:
    """Return the first of the backend's kernels that did its work on the CPU."""
    for number, steps in _steps(trace).items():
        kernel = trace.get(number)
        if not kernel or not any(tensor.on_device for tensor in kernel.inputs + kernel.outputs):
            continue
        if download := next((step for step in steps if step.name == TO_CPU), None):
            how = f"went through PyTorch's CPU fallback ({TO_CPU})"
        elif download := _start_of_round_trip(kernel, steps):
            if torch_private.is_generic(kernel.overload, device_type):
                continue
            how = "copied its operand to the CPU and took its result from there"
        else:
            continue
        caller = trace[download.parent].name
        return CpuRoundTrip(caller, f"the profiler shows that {kernel.overload} {how}")
    return None


def graph_on_cpu(
    trace: Trace, inputs: Sequence[Any], results: Sequence[Any]
) -> CpuRoundTrip | None:
    """Return a trip if compiled code itself downloaded an input, and uploaded every result."""
    transfers = [step.transfer for step in _steps(trace)[_TOP_LEVEL] if step.transfer]
    downloaded = {source.size for source, _ in transfers if source.on_device and source.size > 1}
    uploaded = {target.size for _, target in transfers if target.on_device}
    operands, outputs = ([x for x in xs if torch.is_tensor(x)] for xs in (inputs, results))
    if (
        outputs
        and any(x.numel() in downloaded for x in operands)
        and all(not x.is_cpu and x.numel() in uploaded | {0} for x in outputs)
    ):
        evidence = "the compiled code copied its inputs to the CPU and took its results from there"
        return CpuRoundTrip("", f"the profiler shows that {evidence}")
    return None


def _steps(trace: Trace) -> dict[int, list[Event]]:
    """Group events by the id of the nearest enclosing operator.

    Events inside a transfer or a scalar read are left out, since a backend may implement those in
    any way.
    """
    steps: dict[int, list[Event]] = defaultdict(list)
    owners: dict[int, int | None] = {}  # for each event, the group that its children belong to
    for number, event in trace.items():
        owner = owners.get(event.parent, _TOP_LEVEL)
        if owner is not None:
            steps[owner].append(event)
        if owner is None or event.transfer or event.name in (READ_SCALAR, TO_CPU):
            owners[number] = None
        else:
            owners[number] = number if event.overload else owner
    return steps


def _start_of_round_trip(kernel: Event, steps: list[Event]) -> Event | None:
    """Return the download of the first or the largest operand, if a result came from the host."""
    operands = [tensor.size for tensor in kernel.inputs if tensor.on_device]
    main = {*operands[:1], max(operands, default=0)} - {0, 1}
    # An operator that returns nothing writes to its operands.
    results = {tensor.size for tensor in kernel.outputs or kernel.inputs if tensor.on_device}
    download = None
    for step in steps:
        if not step.transfer:
            continue
        source, destination = step.transfer
        if source.on_device and source.size in main:
            download = download or step
        elif download and destination.on_device and destination.size in results:
            return download
    return download if kernel.returns_number else None
