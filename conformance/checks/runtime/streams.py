"""Checks streams and events: which stream is current, and what waits for what."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.runtime.interfaces import interfaces
from conformance.checks.runtime.races import Race, expect_order, expect_order_everywhere, poll

STREAM = "the documentation of torch.Stream"
EVENT = "the documentation of torch.Event"
SEMANTICS = "the notes on CUDA semantics, which torch.Stream applies to every device"
BOTH = ("streams", "events")


@scenario("current_stream", basis=STREAM, needs=["streams"])
def context_restores(test: Scenario) -> None:
    """A stream is current within its context, and the earlier one is current again after it."""
    for api in interfaces(test):
        current = api.module.current_stream
        before, outer, inner = current(), api.new_stream(), api.new_stream()
        with api.on(outer):
            test.expect(current() == outer, f"a context sets the stream ({api.name})")
            with suppress(LookupError), api.on(inner):
                test.expect(current() == inner, f"a nested context sets the stream ({api.name})")
                raise LookupError
            test.expect(current() == outer, f"an exception restores the stream ({api.name})")
        test.expect(current() == before, f"leaving a context restores the stream ({api.name})")


@scenario("set_stream", basis="the accelerator guide on streams", needs=["streams"])
def belongs_to_thread(test: Scenario) -> None:
    """set_stream changes the current stream of its own thread, and of no other."""
    for api in interfaces(test):
        before, stream = api.module.current_stream(), api.new_stream()
        thread = threading.Thread(target=api.module.set_stream, args=[stream])
        try:
            thread.start()
            thread.join()
            is_unchanged = api.module.current_stream() == before
            test.expect(is_unchanged, f"another thread leaves the stream alone ({api.name})")
            api.module.set_stream(stream)
            test.expect(api.module.current_stream() == stream, f"it sets the stream ({api.name})")
        finally:
            api.module.set_stream(before)


@scenario("Stream.wait_stream", basis=STREAM, needs=["streams"])
def waits_for_stream(test: Scenario) -> None:
    """Work that follows wait_stream sees all that the other stream had been given."""

    def program(race: Race) -> bool:
        x = race.written_late()
        if race.is_ordered():
            race.consumer.wait_stream(race.producer)
        return race.consumer_sees_value(x)

    expect_order_everywhere(test, program, "wait_stream orders the two streams")


@scenario(["Stream.wait_event", "Event.wait"], basis=STREAM, needs=BOTH)
def waits_for_event(test: Scenario) -> None:
    """Work that follows a wait for an event sees all that came before the event."""

    def program(race: Race) -> bool:
        x = race.written_late()
        event = race.producer.record_event()
        if race.is_ordered():
            if test.op == "Event.wait":
                event.wait(race.consumer)
            else:
                race.consumer.wait_event(event)
        return race.consumer_sees_value(x)

    expect_order_everywhere(test, program, f"{test.op} orders the two streams")


@scenario("Event.record", basis=EVENT, needs=BOTH)
def records_again(test: Scenario) -> None:
    """An event that is recorded again marks its new point, by default in the current stream."""

    def program(race: Race) -> bool:
        event = race.api.new_event()
        event.record(race.consumer)
        x = race.written_late()
        with race.on(race.producer):
            event.record()
        if race.is_ordered():
            event.wait(race.consumer)
        return race.consumer_sees_value(x)

    expect_order_everywhere(test, program, "an event marks where it was last recorded")


@scenario("synchronize", basis="the documentation of accelerator.synchronize", needs=["streams"])
def device_finishes(test: Scenario) -> None:
    """Synchronising the device waits for every stream, and not only for the current one."""

    def program(race: Race) -> bool:
        x = race.written_late()
        if race.is_ordered():
            race.api.module.synchronize()
        return race.consumer_sees_value(x)

    expect_order_everywhere(test, program, "synchronize waits for a side stream")


@scenario(["Stream.synchronize", "Stream.query"], basis=STREAM, needs=["streams"])
def stream_finishes(test: Scenario) -> None:
    """A stream's work is done once synchronize has returned, or query has said so."""

    def program(race: Race) -> bool:
        x = race.written_late()
        if race.is_ordered():
            wait_by(test.op, race.producer)
        return race.consumer_sees_value(x)

    expect_order_everywhere(test, program, f"the work is done after {test.op}")
    for api in interfaces(test):
        stream = api.new_stream()
        stream.synchronize()
        test.expect(stream.query(), f"query is true after synchronize ({api.name})")


@scenario(["Event.synchronize", "Event.query"], basis=EVENT, needs=BOTH)
def event_finishes(test: Scenario) -> None:
    """The work before an event is done once synchronize has returned, or query has said so."""

    def program(race: Race) -> bool:
        x, event = race.written_late(), race.api.new_event()
        event.record(race.producer)
        if race.is_ordered():
            wait_by(test.op, event)
        return race.consumer_sees_value(x)

    expect_order_everywhere(test, program, f"the work is done after {test.op}")
    for api in interfaces(test):
        event = api.new_event()
        test.expect(event.query(), f"query is true if it was never recorded ({api.name})")
        event.record()
        event.synchronize()
        test.expect(event.query(), f"query is true after synchronize ({api.name})")


def wait_by(method: str, target: torch.Stream | torch.Event) -> None:
    """Wait for a stream or an event, through the method of that name."""
    if method.endswith("query"):
        poll(target)
    else:
        target.synchronize()


@scenario("Event.elapsed_time", basis=EVENT, needs=["events", "event_timing"])
def elapsed_milliseconds(test: Scenario) -> None:
    """The time between two events is in milliseconds."""
    x = test.random(1031)
    for api in interfaces(test):
        start, end = api.new_event(enable_timing=True), api.new_event(enable_timing=True)
        began = time.perf_counter()
        x.neg_()  # a device may take its time stamps from the work next to an event
        start.record()
        api.module.synchronize()
        time.sleep(0.05)
        x.neg_()
        end.record()
        api.module.synchronize()
        elapsed, whole = start.elapsed_time(end), 1000 * (time.perf_counter() - began)
        # The events enclose the pause, and the host's readings enclose them, however busy the
        # device is. The factors of 2 allow for a clock that is coarse, or runs at another rate.
        figures = f"{elapsed} ms, for a pause of 50 ms within {whole:.0f} ms"
        test.expect(25 <= elapsed <= 2 * whole, f"the time is right ({api.name})\n{figures}")


@scenario("backward", basis=SEMANTICS, needs=["streams", "backward"])
def gradients_reach_caller(test: Scenario) -> None:
    """A gradient that a side stream computes is safe to use on the stream that called backward."""

    def program(race: Race) -> bool:
        x = torch.zeros(2**16, device=test.device, requires_grad=True)
        grad_output = torch.full_like(x, -race.value)
        race.settle()
        with race.on(race.producer):
            y = -x
        race.delay()
        with race.on(race.consumer if race.is_ordered() else race.producer):
            y.backward(grad_output)
        return x.grad is not None and race.consumer_sees_value(x.grad)

    expect_order(test, program, "the caller's stream waits for the backward pass")


@scenario("backward", basis=SEMANTICS, needs=["streams", "backward"])
def backward_follows_forward(test: Scenario) -> None:
    """An operator's backward runs on the stream of its forward."""
    api, seen = interfaces(test)[0], []
    stream = api.new_stream()
    with api.on(stream):
        x = test.random(1031).requires_grad_()
        y = -x
    y.register_hook(lambda _: seen.append(api.module.current_stream()))
    y.backward(torch.ones_like(y))
    api.module.synchronize()
    test.expect(seen == [stream], "the backward runs on the forward's stream")
