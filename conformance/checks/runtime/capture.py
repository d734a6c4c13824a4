"""Checks graph capture: work is recorded once, and each replay does it again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.runtime.interfaces import interfaces
from conformance.devices.runtime import graph_class

GRAPH = "the documentation of torch.accelerator.Graph"
NEEDS = ("graph_capture", "streams")


def captured(
    test: Scenario, graph: Any, work: Callable[[], torch.Tensor], stream: Any = None
) -> torch.Tensor:
    """Run the work once on a side stream, to warm up, then capture it and return its output."""
    api = interfaces(test)[0]
    stream = api.new_stream() if stream is None else stream
    api.module.synchronize()
    with api.on(stream):
        work()
        api.module.synchronize()
        graph.capture_begin()
        try:
            return work()
        finally:
            graph.capture_end()


def replay(test: Scenario, graph: Any) -> None:
    """Replay the graph between two waits, since a backend may choose the stream for that."""
    module = interfaces(test)[0].module
    module.synchronize()
    graph.replay()
    module.synchronize()


def small_integers(test: Scenario, *shape: int) -> torch.Tensor:
    """Return values on the host whose products and sums are exact at any precision."""
    return test.random(*shape).cpu().round().clamp(-2, 2)


@scenario("Graph.replay", basis=GRAPH, needs=NEEDS)
def replays(test: Scenario) -> None:
    """Capturing runs nothing, and each replay redoes the work on the inputs' present values."""
    graph = graph_class(test.device)()
    x, count = torch.zeros(32, 32, device=test.device), torch.zeros(1, device=test.device)

    def work() -> torch.Tensor:
        count.add_(1)
        return (x @ x).relu().sum(1)

    output = captured(test, graph, work)
    test.expect(count.item() == 1, "the work ran in the warm-up, and not during the capture")
    for runs in (2, 3, 4):
        host = small_integers(test, 32, 32)
        x.copy_(host)
        replay(test, graph)
        test.expect(count.item() == runs, "a replay does the work once")
        test.expect_equal(output, (host @ host).relu().sum(1), "a replay reads the new input")


@scenario("Graph.replay", basis="the notes on CUDA semantics: a graph's memory pool", needs=NEEDS)
def keeps_its_memory(test: Scenario) -> None:
    """The memory of a graph's temporaries is not given to tensors that are made after it."""
    graph, host = graph_class(test.device)(), small_integers(test, 2**16)
    x, api = host.to(test.device), interfaces(test)[0]
    stream = api.new_stream()
    output = captured(test, graph, lambda: x.clone().add_(1) * 2, stream)
    with api.on(stream):  # an allocator reuses memory within a stream
        later = [torch.full_like(x, -7) for _ in range(8)]
    replay(test, graph)
    test.expect_equal(output, (host + 1) * 2, "the replay gives the right values")
    for tensor in later:
        test.expect_equal(tensor, torch.full_like(host, -7), "a replay leaves other tensors alone")


@scenario("Graph.reset", basis=GRAPH, needs=NEEDS)
def captures_again(test: Scenario) -> None:
    """A graph that has been reset captures other work, and forgets the earlier."""
    graph, x = graph_class(test.device)(), torch.zeros(1031, device=test.device)
    captured(test, graph, lambda: x.add_(1))
    replay(test, graph)
    graph.reset()
    captured(test, graph, lambda: x.add_(10))
    x.zero_()
    replay(test, graph)
    test.expect_equal(x, torch.full((1031,), 10.0), "a replay does only the new work")
