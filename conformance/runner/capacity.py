"""How many workers `-n auto` starts."""

from __future__ import annotations

import os
from pathlib import Path

from conformance.devices.launch import processors
from conformance.runner.process import WorkerProcess
from conformance.runner.settings import Setup

_BYTES_FOR_A_WORKER = 2 * 2**30  # on the host and on the device, with room for a retry
_MOST_WORKERS = 16  # the suite has few more batches of long work than that


def workers_that_fit(setup: Setup) -> int:
    worker = WorkerProcess(setup)
    worker.stop()
    limits = [processors(), _MOST_WORKERS]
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
