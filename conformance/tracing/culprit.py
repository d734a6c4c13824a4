"""Finds the first wrong operator in a piece of the kit's own code, such as a network's step."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from conformance.config.defects import KnownDefects
from conformance.devices.device import Device
from conformance.execution.context import Context
from conformance.model import Status
from conformance.tracing.journal import Journal, Recording
from conformance.tracing.sampling import Sampler
from conformance.tracing.tracer import Tracer

_NARROWING_SECONDS = 45  # for one graph; it counts towards the time limit of a case


@contextmanager
def traced(
    run: Callable[[], object],
    device: Device,
    known: KnownDefects,
    compiled: bool = True,
    every_call: bool = True,
) -> Iterator[Recording]:
    """Judge the calls that `run` makes. The failures' inputs are kept until the block ends."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tracer = Tracer(
            device, known, Journal(Path(folder)), Sampler(takes_all=every_call), _NARROWING_SECONDS
        )
        with tracer.tracing(compiled):
            run()
        yield Recording.read(Path(folder))


def first_wrong_call(run: Callable[[], object], context: Context) -> str:
    """Describe the first wrong call or graph of `run`, or return "" if all are right.

    A graph is judged only if `run` itself compiles it, after a `torch.compiler.reset()`.
    """

    def up_to_any_exception() -> None:
        with suppress(Exception):
            run()

    with traced(up_to_any_exception, context.device, context.known) as recording:
        failures = [each for each in recording.judgements if each.status is Status.FAIL]
    if not failures:
        return ""
    kind = min(failures, key=lambda each: bool(each.defects)).kind
    alike = [each for each in failures if each.kind == kind]
    first = next((each for each in alike if each.script), alike[0])  # a graph, once it is narrowed
    known = "".join(f", by the known defect {met.defect}" for met in first.defects)
    return (
        f"the first wrong call is {recording.kinds[kind].op} in {first.place}{known}: "
        f"{first.message}"
    )
