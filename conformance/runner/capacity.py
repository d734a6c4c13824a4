"""How many workers `-n auto` starts."""

from __future__ import annotations

import os
from pathlib import Path

from conformance.devices.launch import processors
from conformance.runner.process import WorkerProcess
from conformance.runner.settings import Setup

_BYTES_FOR_A_WORKER = 2 * 2**30  # on the host and on the device, with room for a retry
_MOST_WORKERS = {"core": 16, "full": 32}  # more would only wait for the longest batches


def workers_that_fit(setup: Setup) -> int:
    # Only the device matters here, and listing the cases of a higher level takes seconds.
    worker = WorkerProcess(setup.model_copy(update={"level": "core"}))
    worker.stop()
    limits = [processors(), _MOST_WORKERS[setup.level]]
    if host := _host_memory():
        limits.append(host // _BYTES_FOR_A_WORKER)
    if worker.facts.memory:
        devices = worker.facts.devices if setup.index is None else 1
        limits.append(devices * max(1, worker.facts.memory // _BYTES_FOR_A_WORKER))
    return max(1, min(limits))


def _host_memory() -> int | None:
    """A container's limit, where that is below the machine's memory."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return None
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cgroup = Path("/sys/fs/cgroup/memory.max")
    limit = cgroup.read_text().strip() if cgroup.exists() else ""
    return min(machine, int(limit)) if limit.isdecimal() else machine
