"""How many workers the host and its devices have room for."""

from __future__ import annotations

from conformance import machine
from conformance.runner.process import WorkerProcess
from conformance.runner.settings import Facts, Setup

_BYTES_FOR_A_WORKER = 2 * 2**30  # on the host and on the device, with room for a retry
# More would only wait for the longest batches.
_MOST_WORKERS = {"core": 16, "full": 32, "exhaustive": 32}
# On another device, a second process might take it away from the first.
_KNOWN_TO_BE_SHARED = ("cpu", "cuda", "xpu")


def workers_that_fit(setup: Setup) -> int:
    """As many as `-n auto` starts."""
    # Only the device matters here, and listing the cases of a higher level takes seconds.
    worker = WorkerProcess(setup.model_copy(update={"level": "core"}))
    worker.stop()
    return min(_room(setup, worker.facts), _MOST_WORKERS[setup.level])


def admits_standbys(setup: Setup, facts: Facts) -> bool:
    """Whether each worker's successor may have the device open beside it."""
    is_shared = setup.seats > 1 or setup.profile.device_type in _KNOWN_TO_BE_SHARED
    return is_shared and 2 * setup.seats <= _room(setup, facts)


def _room(setup: Setup, facts: Facts) -> int:
    limits = [machine.processors(), machine.memory() // _BYTES_FOR_A_WORKER]
    if facts.memory:
        devices = facts.devices if setup.index is None else 1
        limits.append(devices * max(1, facts.memory // _BYTES_FOR_A_WORKER))
    return max(1, min(limits))
