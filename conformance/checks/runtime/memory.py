"""Checks memory: copies that do and do not block, when memory is reused, and its statistics."""

from __future__ import annotations

import gc
from collections.abc import Callable

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.runtime.races import Race, expect_order
from conformance.devices.runtime import allocators

COPIES = "the notes on CUDA semantics, which torch.Stream applies to every device"
SAFETY = "memory safety: no copy may read memory that has been freed"
STATISTICS = "the documentation of torch.accelerator.memory"


@scenario("pin_memory", basis="the documentation of Tensor.pin_memory", needs=["pinned_memory"])
def pins(test: Scenario) -> None:
    """A pinned tensor is a copy on the host, and it and its views say that they are pinned."""
    x = test.random(33, 31).cpu()
    pinned = x.pin_memory()
    test.expect(pinned.is_cpu and pinned.is_pinned(), "the copy is pinned, on the host")
    test.expect(pinned[3:, 1].is_pinned(), "a view of it is pinned")
    test.expect(not x.is_pinned(), "the original is not pinned")
    test.expect(pinned.pin_memory().data_ptr() == pinned.data_ptr(), "it is not pinned twice")
    test.expect_equal(pinned, x, "the copy has the original's values")
    test.expect_equal(pinned.t().to(test.device), x.t(), "the values reach the device")


@scenario(["cpu", "item"], basis=COPIES, needs=["streams"])
def download_blocks(test: Scenario) -> None:
    """A plain copy to the host waits for the current stream."""

    def program(race: Race) -> bool:
        x = race.written_late()
        with race.on(race.producer if race.is_ordered() else race.consumer):
            if test.op == "item":
                return x[-1].item() == race.value
            return bool((x.cpu() == race.value).all())

    expect_order(test, program, f"{test.op}() waits for the current stream")


@scenario("copy_", basis=COPIES, needs=["events", "pinned_memory"])
def upload_blocks(test: Scenario) -> None:
    """A plain copy to the device has read its source when it returns, even a pinned one."""

    def program(race: Race) -> bool:
        source = torch.full((2**20,), float(race.value)).pin_memory()
        x = torch.empty(2**20, device=test.device)
        race.delay()
        with race.on(race.producer):
            x.copy_(source, non_blocking=not race.is_ordered())
        source.fill_(-1)
        return race.has_value(x)

    expect_order(test, program, "a later write to the source does not reach the device")


@scenario(["copy_", "to"], basis=COPIES, needs=["events", "pinned_memory"])
def download_precedes_event(test: Scenario) -> None:
    """A non-blocking copy to the host is complete once an event behind it is."""

    def program(race: Race) -> bool:
        host, event = torch.full((2**20,), -1.0).pin_memory(), race.api.new_event()
        x = race.written_late(2**20)
        with race.on(race.producer):
            if test.op == "to":
                host = x.to("cpu", non_blocking=True)
            else:
                host.copy_(x, non_blocking=True)
            event.record()
        if race.is_ordered():
            event.synchronize()
        # The end arrives last, so read it first.
        is_complete = host[-1].item() == race.value and bool((host == race.value).all())
        race.settle()
        return is_complete

    expect_order(test, program, "the host has the values once the event is complete")


@scenario("copy_", basis=SAFETY, needs=["events", "pinned_memory"])
def pinned_source_outlives_copy(test: Scenario) -> None:
    """The pinned source of a non-blocking copy may be dropped at once."""
    expect_source_to_survive(test, lambda x: x.pin_memory())


@scenario("copy_", basis=SAFETY, needs=["events"])
def pageable_source_outlives_copy(test: Scenario) -> None:
    """The pageable source of a non-blocking copy may be dropped at once."""
    expect_source_to_survive(test, lambda x: x.clone())


def expect_source_to_survive(
    test: Scenario, allocate: Callable[[torch.Tensor], torch.Tensor]
) -> None:
    """Drop the source of a copy that is still queued, and poison the next allocations."""
    poison = torch.full((2**14,), -1.0)  # small, so that malloc too hands the memory out again

    def program(race: Race) -> bool:
        source = allocate(torch.full_like(poison, race.value))
        x = torch.empty_like(poison, device=test.device)
        race.delay()
        with race.on(race.producer):
            x.copy_(source, non_blocking=True)
        if not race.is_ordered():
            source.fill_(-1)  # as the memory's next owner would
        del source
        _successors = [allocate(poison) for _ in range(race.successors())]
        return race.has_value(x)

    expect_order(test, program, "the source's memory is not reused before the copy has read it")


@scenario("record_stream", basis="the documentation of Tensor.record_stream", needs=["streams"])
def recorded_memory_is_kept(test: Scenario) -> None:
    """A freed tensor's memory is not reused until a stream that was recorded has done with it."""
    expect_memory_to_be_kept(test, lambda x: x)


def expect_memory_to_be_kept(test: Scenario, view: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Record a stream for that view of a tensor, free it, and poison the next allocations."""

    def program(race: Race) -> bool:
        with race.on(race.consumer):
            x = torch.full((2**16,), float(race.value), device=test.device)
        race.delay()
        with race.on(race.producer):
            seen = x.clone()
        if race.is_ordered():
            view(x).record_stream(race.producer)
        del x
        with race.on(race.consumer):
            _successors = [torch.full_like(seen, -1) for _ in range(race.successors())]
        return race.has_value(seen)

    expect_order(test, program, "the memory is not reused while the recorded stream needs it")


@scenario("memory_allocated", basis=STATISTICS, needs=["memory_statistics"])
def counts_live_tensors(test: Scenario) -> None:
    """The allocated bytes follow the live tensors, and their peak stays until it is reset."""
    gc.collect()  # or else garbage might be freed between two readings
    for name, allocator in allocators(test.device).items():
        allocated, peak = allocator.memory_allocated, allocator.max_memory_allocated
        before = allocated()
        x = torch.empty(2**22, device=test.device)
        view, during = x[5:], allocated()
        test.expect(during >= before + x.nbytes, f"a new tensor is counted ({name})")
        del x
        test.expect(allocated() == during, f"a view keeps its base allocated ({name})")
        del view
        test.expect(allocated() == before, f"a freed tensor is no longer counted ({name})")
        test.expect(peak() >= during, f"the peak includes a freed tensor ({name})")
        allocator.reset_peak_memory_stats()
        test.expect(peak() == before, f"a reset brings the peak down to the present ({name})")


@scenario("empty_cache", basis=STATISTICS, needs=["memory_statistics"])
def empties_only_unused_memory(test: Scenario) -> None:
    """Emptying the cache gives back the memory of freed tensors, and leaves live ones alone."""
    live = test.random(1031)
    expected = live.cpu()
    for name, allocator in allocators(test.device).items():
        allocator.empty_cache()
        before = allocator.memory_reserved()
        x = torch.empty(2**24, device=test.device)
        is_covered = allocator.memory_reserved() >= allocator.memory_allocated() >= x.nbytes
        test.expect(is_covered, f"the reserved bytes include the allocated ones ({name})")
        del x
        allocator.empty_cache()
        test.expect(allocator.memory_reserved() <= before, f"freed memory is given back ({name})")
        torch.zeros_like(live)
        test.expect_equal(live, expected, f"a live tensor keeps its values ({name})")
