"""How many workers the host and its devices have room for."""

from __future__ import annotations

from conformance.config.settings import WorkerInfo, WorkerSettings
from conformance.runner.process import WorkerProcess
from conformance.system import machine

_BYTES_FOR_A_WORKER = 2 * 2**30  # on the host and on the device, with room for a retry
# More would only wait for the longest batches.
_MOST_WORKERS = {"core": 16, "full": 32, "exhaustive": 32}
# On another device, a second process might take it away from the first.
_KNOWN_TO_BE_SHARED = ("cpu", "cuda", "xpu")


def workers_that_fit(setup: WorkerSettings) -> int:
    """As many as `-n auto` starts."""
    # Only the device matters here, and listing the cases of a higher level takes seconds.
    worker = WorkerProcess(setup.model_copy(update={"level": "core"}))
    worker.stop()
    return min(_room(setup, worker.info), _MOST_WORKERS[setup.level])


def has_room_for_spares(setup: WorkerSettings, info: WorkerInfo) -> bool:
    """Whether each worker's successor may have the device open beside it."""
    is_shared = setup.local_size > 1 or setup.profile.device_type in _KNOWN_TO_BE_SHARED
    return is_shared and 2 * setup.local_size <= _room(setup, info)


def _room(setup: WorkerSettings, info: WorkerInfo) -> int:
    limits = [machine.processors(), machine.memory() // _BYTES_FOR_A_WORKER]
    if info.memory:
        devices = info.devices if setup.index is None else 1
        limits.append(devices * max(1, info.memory // _BYTES_FOR_A_WORKER))
    return max(1, min(limits))
