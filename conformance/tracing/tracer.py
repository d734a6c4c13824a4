"""Sees every ATen call that a block of code makes on the device, and has some of them judged."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from conformance.config.defects import KnownDefects
from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.tracing.arguments import key_of, oddity_of, signature_of
from conformance.tracing.compiled.graphs import GraphWatcher
from conformance.tracing.examiner import Examiner
from conformance.tracing.journal import MOST_KINDS, Journal, Kind
from conformance.tracing.kernels import (
    RANDOM,
    VIEW,
    Arguments,
    Kernel,
    each_tensor,
    kernel_of,
    tensors_in,
)
from conformance.tracing.non_finite import Health, health_of
from conformance.tracing.observation import Snapshot, items_in
from conformance.tracing.parts import some_items
from conformance.tracing.places import Locator, Position
from conformance.tracing.sampling import THOROUGH, Sampler

_MOST_SIGNATURES = MOST_KINDS * 3 // 4  # the other kinds are one for each operator
_TRANSFER = "copies between devices"
_HIGHER_ORDER = "is a higher-order operator, called eagerly"
_CAPTURED = "is being captured into a graph, and does not run yet"
_composite_kernel = cache(torch_private.composite_kernel)


@dataclass
class _Tally:
    """What the tracer remembers of one kind of call."""

    number: int
    worst: Health = Health.FINITE  # that a judged call has made from better inputs
    has_raised: bool = False
    is_too_large_to_sample: bool = False


class Tracer:
    """Passes each call on unchanged. It records in the journal what it finds."""

    def __init__(
        self,
        device: Device,
        known: KnownDefects,
        journal: Journal,
        sampler: Sampler,
        narrowing_seconds: float = 300,
    ) -> None:
        self.is_on = True
        self._type = device.profile.device_type
        self._journal, self._sampler = journal, sampler
        self._locator = Locator(journal)
        self._examiner = Examiner(device, known, journal)
        self._graphs = GraphWatcher(
            device,
            journal,
            self._locator,
            self.watching,
            lambda: self._examiner.failures,
            narrowing_seconds,
        )
        self._tallies: dict[Hashable, _Tally] = {}
        self._rng = np.random.default_rng(0)
        self._module = getattr(torch, self._type, None)
        self._has_run = False

    @contextmanager
    def tracing(self, compiled: bool = True) -> Iterator[None]:
        """Trace the block in this thread, and its backward passes. A tracer does so only once."""
        wrapping = (
            torch_private.wrapping_compiled_graphs(self._graphs.wrap) if compiled else nullcontext()
        )
        try:
            with wrapping, self.watching():
                yield
        finally:
            self.stop()
            self._examiner.close()

    def watching(self) -> AbstractContextManager[Any]:
        """Trace one more thread's calls, while `tracing` lasts."""
        return torch_private.intercepting_kernels(self._handle, keep_compiling=True)

    def stop(self) -> None:
        self.is_on = self._graphs.is_on = False

    def _handle(self, overload: Any, args: Any, kwargs: Any) -> Any:
        kernel = kernel_of(overload)
        if torch_private.is_capturing_a_graph():
            return overload(*args, **kwargs)
        composite = kernel and _composite_kernel(overload, self._type)
        if composite and not oddity_of([args, *kwargs.values()]):
            with self.watching():
                return composite(*args, **kwargs)
        if not self.is_on or torch_private.in_compiled_backward():
            return overload(*args, **kwargs)
        if kernel is None:
            self._count(str(overload), _HIGHER_ORDER)
            return overload(*args, **kwargs)
        arguments = kernel.bind(args, kwargs)
        places = self._places_of(arguments)
        if self._type not in places or kernel.schema.namespace == "profiler":
            self._locator.note_autograd()
            return overload(*args, **kwargs)
        reason = kernel.not_judged or oddity_of(arguments) or self._why_not_now(kernel, places)
        if reason == VIEW:
            self._locator.note_autograd()
            self._count(kernel.name, VIEW)
            return overload(*args, **kwargs)
        reason = reason or (RANDOM if kernel.has_dropout(arguments) else "")
        tally, position = self._tally(kernel, arguments, reason), self._locator.position()
        count = self._journal.count(tally.number)
        if reason:
            with self._running(tally, position):
                return overload(*args, **kwargs)
        limit = self._sampler.limit(kernel.name, tally.number, count, position.site)
        if limit < THOROUGH and tally.is_too_large_to_sample:
            limit = 0
        return self._run(kernel, arguments, tally, position, limit)

    def _run(
        self, kernel: Kernel, arguments: Arguments, tally: _Tally, position: Position, limit: int
    ) -> Any:
        """Make the call. Judge it if `limit` is not 0, if it raises, or if it makes a NaN."""
        count = items_in(arguments) if kernel.takes_lists else 0
        items: Sequence[int | None] = some_items(count, self._rng) if count else [None]
        snapshots = [Snapshot.take(kernel, arguments, item) for item in items] if limit else []
        unchanged = _clones(kernel, arguments) if tally.worst < Health.NAN else None
        try:
            with self._running(tally, position):
                returned = kernel(arguments)
                outputs = [returned, *(arguments.get(name) for name in kernel.written)]
                is_plain = not oddity_of(returned)
                health = health_of(outputs) if is_plain and unchanged is not None else tally.worst
        except Exception as error:
            self._blame_exception(kernel, arguments, tally, position, error)
            raise
        facts: dict[str, Any] = {"kind": tally.number}
        inputs = [
            v for n, v in (arguments | (unchanged or {})).items() if n not in kernel.schema.outs
        ]
        if health > tally.worst and health > health_of(inputs):
            tally.worst, limit, facts["makes"] = health, THOROUGH, str(health)
            items = [_worst_item(kernel, arguments, returned) if count else None]
            snapshots = [Snapshot.take(kernel, arguments, item, unchanged) for item in items]
        if snapshots and is_plain:
            facts |= {"place": self._locator.place(position), "in_part": len(items) < count}
            judgement = self._examiner.examine(snapshots, returned, limit, **facts)
            tally.is_too_large_to_sample |= judgement is None
        return returned

    def _blame_exception(
        self,
        kernel: Kernel,
        arguments: Arguments,
        tally: _Tally,
        position: Position,
        error: Exception,
    ) -> None:
        failure = DeviceError(f"{type(error).__name__}: {error}".strip())
        failure.__cause__ = error
        is_scripts_mistake = any(
            x.ndim and x.device.type != self._type for x in tensors_in(arguments)
        )
        is_on_purpose = "deterministic" in str(error)
        if tally.has_raised or failure.out_of_memory or is_scripts_mistake or is_on_purpose:
            return
        tally.has_raised = True
        with suppress(RuntimeError):  # the device may be lost, and then the inputs are too
            snapshot = Snapshot.take(kernel, arguments, None)
            place = self._locator.place(position)
            self._examiner.examine_exception(snapshot, failure, kind=tally.number, place=place)

    @contextmanager
    def _running(self, tally: _Tally, position: Position) -> Iterator[None]:
        self._journal.begin(tally.number, *position)
        try:
            yield
        finally:
            self._journal.end()

    def _places_of(self, arguments: Arguments) -> set[str]:
        """Return the types of the devices that a call reads from or writes to."""
        places = {x.device.type for x in tensors_in(arguments)}
        if isinstance(target := arguments.get("device"), torch.device):
            places.add(target.type)
        return places or {"cpu"}

    def _why_not_now(self, kernel: Kernel, places: set[str]) -> str:
        if len(places) > 1 and kernel.is_one_of(r"_to_copy|copy|_copy_from\w*|new_\w+|\w+_like"):
            return _TRANSFER
        # Asking before the device's first call would initialise it.
        is_capturing = getattr(self._module, "is_current_stream_capturing", None)
        has_run, self._has_run = self._has_run, True
        return _CAPTURED if has_run and is_capturing and is_capturing() else ""

    def _count(self, op: str, reason: str) -> None:
        self._journal.count(self._tally_of_all(op, reason).number)

    def _tally_of_all(self, op: str, reason: str) -> _Tally:
        if (op, reason) not in self._tallies:
            number = self._journal.add_kind(Kind(op=op, call=op, not_judged=reason))
            self._tallies[op, reason] = _Tally(number)
        return self._tallies[op, reason]

    def _tally(self, kernel: Kernel, arguments: Arguments, reason: str) -> _Tally:
        """Return the tally of the call's signature, or of its operator if it needs none."""
        if reason not in ("", RANDOM):
            return self._tally_of_all(kernel.name, reason)
        key = kernel, tuple(arguments), key_of([*arguments.values()])
        if key not in self._tallies:
            inputs = {name: v for name, v in arguments.items() if name not in kernel.schema.outs}
            try:
                signature = signature_of(kernel.without_out or kernel, inputs, self._type)
            except ValidationError:
                return self._tally_of_all(kernel.name, reason)
            if len(self._tallies) > _MOST_SIGNATURES:
                return self._tally_of_all(kernel.name, reason)
            kind = Kind(op=kernel.name, call=str(signature), signature=signature, not_judged=reason)
            self._tallies[key] = _Tally(self._journal.add_kind(kind))
        return self._tallies[key]


def _worst_item(kernel: Kernel, arguments: Arguments, returned: Any) -> int:
    """Return the position of the least healthy result of a foreach call."""
    results = returned or arguments[kernel.written[0]]
    return max(range(len(results)), key=lambda n: health_of(results[n]))


def _clones(kernel: Kernel, arguments: Arguments) -> Arguments | None:
    """Copy what the call will overwrite, in case it makes a NaN. Return None if that fails."""
    try:
        return each_tensor({n: arguments[n] for n in kernel.written if n in arguments}, torch.clone)
    except RuntimeError:  # the script may use all of the device's memory
        return None
