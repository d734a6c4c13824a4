"""Watches calls for a fallback to the CPU that the backend does not warn of.

The profiler takes a millisecond or two for a call, so a kind of call that it has seen stay on the
device is not traced again. A kind that fell back is traced again in each case, so that no case is
blamed on another's evidence. A backend's own counter is read around every call.
"""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from conformance.config.errors import ConfigError
from conformance.config.profile import Profile
from conformance.devices import execution_trace
from conformance.numerics.nested import leaves
from conformance.numerics.operand import DENSE, DynamicScalar, Operand
from conformance.samples.sample import Sample

_can_trace = cache(execution_trace.can_trace)


@dataclass(frozen=True)
class ObservedFallback:
    """A fallback to the CPU, and what showed it."""

    observer: str  # warnings, profiler or counter
    evidence: str
    caller: str = ""  # the operator that copied to the CPU, if the profiler named it


def fallback_observers(profile: Profile, torch_device: torch.device) -> list[str]:
    """List what can show a fallback on this device. Raises a ConfigError for a bad counter."""
    if torch_device.type == "cpu":
        return []
    if profile.fallback_counter:
        _read(profile.fallback_counter)
    # Stock CUDA and ROCm have no fallback, but other vendors' devices also use the type "cuda".
    is_stock = torch_device.type == "cuda" and profile.cpu_fallback == "never"
    working = {
        "warnings": profile.cpu_fallback == "warns",
        "profiler": not is_stock and _can_trace(torch_device),
        "counter": profile.fallback_counter is not None,
    }
    return [observer for observer, works in working.items() if works]


def _read(counter: str) -> dict[str, float]:
    """Return the counts by name. A plain number has the empty name."""
    try:
        answer = _function(counter)()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise ConfigError(f"the fallback_counter {counter} cannot be read: {cause}") from error
    counts = answer if isinstance(answer, Mapping) else {"": answer}
    if not all(isinstance(count, int | float) for count in counts.values()):
        raise ConfigError(
            f"the fallback_counter {counter} must return a number or a mapping of names to "
            f"numbers, but returned {answer!r:.100}"
        )
    return {str(name): count for name, count in counts.items()}


@cache
def _function(name: str) -> Callable[[], Any]:
    return pkgutil.resolve_name(name)


def kind_of(sample: Sample) -> Hashable:
    """Return what a backend may choose a kernel by: function, dtypes, rough shapes, options."""

    def describe(leaf: Operand | DynamicScalar) -> str:
        if isinstance(leaf, DynamicScalar):
            return "whole" if float(leaf).is_integer() else "fraction"
        shape = leaf.values.shape
        # The copies of an empty tensor or a scalar prove nothing about those of a larger one.
        form = len(shape), min(leaf.values.size, 2), min(math.prod(shape[:-2]), 2)
        return f"{leaf.dtype}{form}{leaf.layout is DENSE}"

    gradient = None if sample.grad_output is None else (sample.output, sample.grad_inputs)
    return sample.op.function, sample.source("", describe), gradient


class SilentFallbackMonitor:
    """Watches the calls that `Call` and `Graph` make on one device."""

    def __init__(self, profile: Profile, torch_device: torch.device) -> None:
        observers = fallback_observers(profile, torch_device)
        self._type = torch_device.type
        self._traces = "profiler" in observers
        self._counter = profile.fallback_counter if "counter" in observers else None
        self._on_device: set[Hashable] = set()
        self._compiled = False
        self.observed: ObservedFallback | None = (
            None  # the first fallback in the latest `active` block
        )

    @contextmanager
    def active(self) -> Iterator[None]:
        """Watch the calls that are made in this block."""
        self.observed, self._compiled = None, False
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    @contextmanager
    def eager_call(self, sample: Sample) -> Iterator[None]:
        """Watch one call and its backward pass."""
        if self._compiled:  # the eager call is only what the compiled one is compared with
            yield
            return
        kind = kind_of(sample) if self._traces and not self.observed else None
        with self.counting():
            if kind is None or kind in self._on_device:
                yield
                return
            with execution_trace.tracing() as events:
                yield
            if not self._note(execution_trace.kernel_on_cpu(events, self._type)):
                self._on_device.add(kind)

    @contextmanager
    def compiled_call(self) -> Iterator[None]:
        """Read the counter around a compiled call, which may compile and so is not traced."""
        self._compiled = True
        with self.counting():
            yield

    def repeat_compiled(
        self,
        samples: Sequence[Sample],
        on_device: set[Hashable],
        prepare: Callable[[], tuple[list[Any], Callable[[], list[Any]]]],
    ) -> None:
        """Repeat a compiled call under the profiler, unless it is known to stay on the device.

        `on_device` holds the kinds of call that are known to, and is updated. `prepare` uploads new
        operands, and returns them with a function that makes the call.
        """
        if not self._traces or self.observed:
            return
        kinds = set(enumerate(map(kind_of, samples)))
        if kinds <= on_device:
            return
        inputs, call = prepare()
        with execution_trace.tracing() as events:
            results = list(leaves(call()))
        trip = execution_trace.kernel_on_cpu(events, self._type)
        if not self._note(trip or execution_trace.graph_on_cpu(events, inputs, results)):
            on_device |= kinds

    def _note(self, trip: execution_trace.CpuRoundTrip | None) -> bool:
        if trip:
            self.observed = ObservedFallback("profiler", trip.evidence, trip.caller)
        return trip is not None

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Read the backend's counter, if it has one, before and after the block."""
        if not self._counter or self.observed:
            yield
            return
        before = _read(self._counter)
        yield
        grown = [
            name
            for name, count in _read(self._counter).items()
            if count > before.get(name, 0) and name != execution_trace.READ_SCALAR
        ]
        if grown and not self.observed:
            names = f" for {', '.join(sorted(grown))}" if any(grown) else ""
            self.observed = ObservedFallback("counter", f"the counter {self._counter} grew{names}")


_active: ContextVar[SilentFallbackMonitor | None] = ContextVar("monitor", default=None)


def active_monitor(torch_device: torch.device) -> SilentFallbackMonitor | None:
    """Return the active monitor, or None for a call on the CPU, which cannot fall back."""
    return None if torch_device.type == "cpu" else _active.get()
