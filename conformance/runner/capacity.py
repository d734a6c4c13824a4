"""Works out how many workers the host and its devices have room for."""

from __future__ import annotations

from conformance.config.settings import WorkerInfo, WorkerSettings
from conformance.runner.process import WorkerProcess
from conformance.system import machine

_BYTES_FOR_A_WORKER = 2 * 2**30  # on the host and on the device, with room for a retry
# With more workers than this, the run would still take as long as its longest batches.
_MOST_WORKERS = {"smoke": 8, "core": 16, "full": 32, "exhaustive": 32}
# Several processes can use one of these devices. On others, a second may displace the first.
_KNOWN_TO_BE_SHARED = ("cpu", "cuda", "xpu")


def workers_that_fit(settings: WorkerSettings) -> int:
    """Return the number of workers that `-n auto` starts."""
    # Only the device matters here, and listing the cases of a higher level takes seconds.
    worker = WorkerProcess(settings.model_copy(update={"level": "core"}))
    worker.stop()
    return min(_room(settings, worker.info), _MOST_WORKERS[settings.level])


def has_room_for_spares(settings: WorkerSettings, info: WorkerInfo) -> bool:
    """Return whether each worker can have a spare that holds the device open beside it."""
    is_shared = settings.local_size > 1 or settings.profile.device_type in _KNOWN_TO_BE_SHARED
    return is_shared and 2 * settings.local_size <= _room(settings, info)


def _room(settings: WorkerSettings, info: WorkerInfo) -> int:
    """Return how many processes fit the host's cores, its memory and the devices' memory."""
    limits = [machine.processors(), machine.memory() // _BYTES_FOR_A_WORKER]
    if info.memory:
        devices = info.devices if settings.index is None else 1
        limits.append(devices * max(1, info.memory // _BYTES_FOR_A_WORKER))
    return max(1, min(limits))
