"""Makes a missing synchronisation show in every run, and says so where it could not.

delay    Slow kernels keep one stream, the producer, busy.
poison   A buffer holds a wrong value until the producer, behind the delay, writes the right one.
witness  The producer must still be busy when the program comes to its synchronising call.
control  The same program without that call must see the poison. A control never fails a device.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from conformance.checks.kinds.scenario import Scenario
from conformance.checks.runtime.interfaces import Interface, interfaces
from conformance.devices.runtime import module_of


class Race:
    """One run of a program on two streams. On a device without streams, both are None."""

    def __init__(self, test: Scenario, api: Interface) -> None:
        self.device = test.device
        self.api = api
        self.producer: Any = None
        self.consumer: Any = None
        self.value = 0  # another in each run, so that what an earlier one left is wrong too
        self.is_control = False
        self.was_busy = False  # what the witness saw
        self._has_streams = "streams" not in test.lacks
        self._ballast: list[torch.Tensor] = []

    def take_new_streams(self) -> None:
        if self._has_streams:
            self.producer, self.consumer = self.api.new_stream(), self.api.new_stream()

    def run(self, program: Program, ballast: list[torch.Tensor], is_control: bool = False) -> bool:
        """Run the program with a delay of one kernel for each tensor, and return its answer."""
        self.value += 1
        self._ballast, self.is_control, self.was_busy = ballast, is_control, False
        try:
            return program(self)
        finally:
            self.settle()
            self._ballast = []

    def on(self, stream: Any) -> Any:
        """Return a context in which the stream is the current one."""
        return nullcontext() if stream is None else self.api.on(stream)

    def settle(self) -> None:
        """Wait for all work. One of these calls may be the broken one, so make them all."""
        if self._has_streams:
            self.producer.synchronize()
            self.consumer.synchronize()
        self.api.module.synchronize()

    def delay(self) -> None:
        """Finish all earlier work, and then keep the producer busy."""
        self.settle()
        with self.on(self.producer):
            for tensor in self._ballast:
                tensor.neg_()

    def written_late(self, length: int = 2**16) -> torch.Tensor:
        """Start the delay, and return a poisoned tensor that the producer then fills."""
        x = torch.full((length,), -1.0, device=self.device)
        self.delay()
        with self.on(self.producer):
            x.fill_(self.value)
        return x

    def is_ordered(self) -> bool:
        """Ask the witness, and return whether this run is to synchronise. A control is not."""
        self.was_busy = not (self._has_streams and self.producer.query())
        return not self.is_control

    def successors(self) -> int:
        """Return how many allocations take up every block that the earlier runs have freed."""
        return 8 + self.value

    def consumer_sees_value(self, x: torch.Tensor) -> bool:
        """Copy the tensor on the consumer, and return whether the copy has the right value."""
        with self.on(self.consumer):
            seen = x.clone()
        return self.has_value(seen)

    def has_value(self, x: torch.Tensor) -> bool:
        """Return whether the tensor has the right value throughout, once all work is done."""
        self.settle()
        return bool((x.cpu() == self.value).all())


Program = Callable[[Race], bool]  # it returns whether it saw the right data


def expect_order(
    test: Scenario, program: Program, claim: str, api: Interface | None = None
) -> None:
    """Expect the program to see the right data, through `api` or the device's first interface."""
    race = Race(test, api or interfaces(test)[0])
    claim = f"{claim} ({race.api.name})"
    if not run_until_shown(test, race, program, claim):
        test.note(f"it held, but could not have failed, since no race showed: {claim}")
    if hasattr(module_of(test.device), "empty_cache"):  # other workers may need the memory
        module_of(test.device).empty_cache()


def run_until_shown(test: Scenario, race: Race, program: Program, claim: str) -> bool:
    """Judge the program behind ever longer delays, and return whether its control ever failed."""
    buffer, shown, has_shown = torch.empty(2**25, device=test.device), 0, False
    # The second delay moves 17 GB, which takes a fast GPU some milliseconds. Many more kernels
    # than the last one has would fill the launch queue, and so block the host.
    for length, kernels in [(2**23, 64), (2**25, 64), (2**25, 256), (2**25, 512)]:
        ballast = [buffer[:length]] * kernels
        if not has_shown:  # the last two streams may have shared a queue in the hardware
            race.take_new_streams()
            # A first allocation, or the loading of a kernel, may synchronise and so hide the race.
            test.expect(race.run(program, ballast[:1]), claim)
        started = time.monotonic()
        control_failed = not race.run(program, ballast, is_control=True)
        test.expect(race.run(program, ballast), claim)
        has_shown = control_failed and race.was_busy
        shown += has_shown
        is_slow = length == len(buffer) and time.monotonic() - started > 2
        if shown == 2 or is_slow:  # the first delay that shows the race may only just do so
            break
    return shown > 0


def expect_order_everywhere(test: Scenario, program: Program, claim: str) -> None:
    """Expect the program to see the right data through each of the device's interfaces."""
    for api in interfaces(test):
        expect_order(test, program, claim, api)


def poll(target: Any) -> None:
    """Wait until a stream or an event says that its work is done."""
    deadline = time.monotonic() + 10
    while not target.query():
        if time.monotonic() > deadline:  # a backend may hold work back until the host waits
            target.synchronize()
            return
        time.sleep(0.0002)
