"""The host's processors and memory, within a container's limits."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def processors() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory() -> int:
    """Return the bytes of memory that the host has, or that the container may use."""
    installed = psutil.virtual_memory().total
    return min(installed, _figure(_CGROUP / "memory.max") or installed)


def free_memory() -> int:
    """Return the bytes that can still be allocated without swapping."""
    left_in_container = memory() - _figure(_CGROUP / "memory.stat", "anon")
    return min(psutil.virtual_memory().available, left_in_container)


def own_memory() -> int:
    """Return the bytes that this process holds. On Linux, shared libraries do not count."""
    held = psutil.Process().memory_info()
    return held.rss - getattr(held, "shared", 0)


def _figure(file: Path, label: str = "") -> int:
    found = re.search(rf"(?m)^{label}\s*(\d+)", file.read_text()) if file.exists() else None
    return int(found[1]) if found else 0
