"""Notes which of ATen's overloads the eager calls of a case reach, and at what size."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from conformance.devices import execution_trace
from conformance.devices.silent_fallbacks import kind_of
from conformance.samples.sample import Sample
from conformance.system import host_work


@dataclass
class _Census:
    traces: list[execution_trace.Trace] = field(default_factory=list)
    sizes: dict[Hashable, int] = field(default_factory=dict)  # the largest traced, by kind of call


_active: ContextVar[_Census | None] = ContextVar("census", default=None)


@contextmanager
def taking(is_wanted: bool, device_type: str) -> Iterator[dict[str, int]]:
    """Map each overload that the block's calls reach to the elements of its largest tensor."""
    census = _Census()
    largest: dict[str, int] = {}
    token = _active.set(census if is_wanted else None)
    try:
        yield largest
    finally:
        _active.reset(token)
    for event in (event for trace in census.traces for event in trace.values()):
        tensors = *event.inputs, *event.outputs
        sizes = [each.size for each in tensors if each.on_device or device_type == "cpu"]
        if sizes and event.overload.startswith("aten::"):
            name = event.overload.removeprefix("aten::")
            largest[name] = max(largest.get(name, 0), *sizes)


@contextmanager
def counting(sample: Sample) -> Iterator[None]:
    """Trace a call for the census. That is slow, so a kind of call must have doubled in size."""
    census = _active.get()
    if census and not host_work.is_in_progress():
        kind, size = kind_of(sample), sum(x.values.size for x in sample.operands)
        if size > 2 * census.sizes.get(kind, -1):
            census.sizes[kind] = size
            with execution_trace.tracing() as trace:
                yield
            census.traces.append(trace)
            return
    yield
