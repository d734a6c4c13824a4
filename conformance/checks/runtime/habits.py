"""Records where the runtime differs from CUDA's in what PyTorch does not promise.

Programs come to rely on these habits, so a vendor will want to know. None decides a verdict.
"""

from __future__ import annotations

import copy
from collections.abc import Callable

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.runtime.aliasing import expect_view
from conformance.checks.runtime.capture import captured, replay
from conformance.checks.runtime.interfaces import interfaces
from conformance.checks.runtime.memory import expect_memory_to_be_kept
from conformance.checks.runtime.randomness import uniform
from conformance.checks.runtime.saving import expect_shared
from conformance.devices.runtime import graph_class, module_of

USAGE = "CUDA's behaviour"
UPSTREAM = "PyTorch's own tests"


def error_of(call: Callable[[], object]) -> Exception | None:
    """Make the call, and return what it raised."""
    try:
        call()
    except Exception as error:
        return error
    return None


@scenario("empty", basis=USAGE, needs=["accelerator"])
def runs_out_of_memory(test: Scenario) -> None:
    """An impossible allocation raises OutOfMemoryError, and the device works afterwards."""
    # A pebibyte is refused outright, so it takes nothing from the device's other users.
    error = error_of(lambda: torch.empty(2**50, dtype=torch.uint8, device=test.device))
    is_named = isinstance(error, torch.OutOfMemoryError)
    test.expect(is_named, f"it raises OutOfMemoryError, and not {type(error)}")
    test.expect_equal(torch.ones(5, device=test.device), torch.ones(5), "the device still works")


@scenario("mem_get_info", basis=USAGE, needs=["memory_statistics"])
def reports_free_memory(test: Scenario) -> None:
    """The device's module gives the free and the total memory, in bytes."""
    x = torch.empty(2**22, device=test.device)
    free, total = module_of(test.device).mem_get_info()
    test.expect(0 <= free <= total - x.nbytes, f"{free} of {total} free bytes leave out a tensor")


@scenario("set_device_index", basis=UPSTREAM, needs=["accelerator"])
def refuses_a_missing_device(test: Scenario) -> None:
    """Selecting a device beyond the last one raises."""
    accelerator = torch.accelerator
    before = accelerator.current_device_index()
    error = error_of(lambda: accelerator.set_device_index(accelerator.device_count()))
    accelerator.set_device_index(before)
    test.expect(error is not None, "an index beyond the last device is refused")


@scenario("Event.elapsed_time", basis=UPSTREAM, needs=["events", "event_timing"])
def refuses_untimed_events(test: Scenario) -> None:
    """The time between events that were made without enable_timing is refused."""
    api = interfaces(test)[0]
    start, end = api.new_event(), api.new_event()
    start.record()
    end.record()
    api.module.synchronize()
    test.expect(error_of(lambda: start.elapsed_time(end)) is not None, "elapsed_time raises")


@scenario("to", basis=UPSTREAM, needs=["events", "pinned_memory"])
def downloads_to_pinned_memory(test: Scenario) -> None:
    """A non-blocking copy to the host lands in pinned memory."""
    x = test.random(1031)
    host = x.to("cpu", non_blocking=True)
    interfaces(test)[0].module.synchronize()
    test.expect(host.is_pinned(), "the copy is pinned")


@scenario("record_stream", basis=UPSTREAM, needs=["streams"])
def records_through_a_view(test: Scenario) -> None:
    """Recording a stream for a view with an offset keeps the whole of its base's memory."""
    expect_memory_to_be_kept(test, lambda x: x[1031:])


@scenario("Graph.replay", basis=USAGE, needs=["graph_capture", "streams"])
def replays_draw_anew(test: Scenario) -> None:
    """Each replay of a graph draws new random numbers."""
    graph = graph_class(test.device)()
    output = captured(test, graph, lambda: torch.rand(1031, device=test.device))
    replay(test, graph)
    first = output.cpu()
    replay(test, graph)
    test.expect(not output.cpu().equal(first), "a second replay draws other numbers")


@scenario("rand", basis=USAGE, needs=["accelerator"])
def leaves_the_cpus_generator(test: Scenario) -> None:
    """Drawing on the device does not advance the CPU's generator."""
    before = torch.get_rng_state()
    uniform(test)
    test.expect(torch.get_rng_state().equal(before), "the CPU's generator has not advanced")


@scenario("Generator.clone_state", basis=UPSTREAM, needs=["generators"])
def clones_a_generator(test: Scenario) -> None:
    """A generator's clone goes on as the original does, and apart from it."""
    generator = torch.Generator(test.device).manual_seed(test.seed)
    uniform(test, generator=generator)
    clone = generator.clone_state()
    expected = uniform(test, generator=generator)
    test.expect_equal(uniform(test, generator=clone), expected, "the clone repeats the draws")


@scenario(["reshape", "flatten"], basis=USAGE)
def reshapes_without_copying(test: Scenario) -> None:
    """A contiguous tensor is reshaped into a view, although PyTorch would allow a copy."""
    expect_view(test, lambda x: x.reshape(10, 12) if test.op == "reshape" else x.flatten(1))


@scenario("deepcopy", basis=UPSTREAM)
def copies_keep_shared_storage(test: Scenario) -> None:
    """Tensors that share their memory still do so in a deep copy."""
    x = test.random(6, 8)
    expect_shared(test, *copy.deepcopy([x, x[2:, ::2]]))
