"""The host's processors and memory, within a container's limits."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def processors() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory() -> int | None:
    """In bytes, as is `free_memory`. None where the system does not say."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return None
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(installed, _figure(_CGROUP / "memory.max") or installed)


def free_memory() -> int | None:
    whole = memory()
    if whole is None:
        return None
    available = 1024 * _figure(Path("/proc/meminfo"), "MemAvailable:") or whole // 2
    return min(available, whole - _figure(_CGROUP / "memory.stat", "anon"))


def own_memory() -> int:
    """What this process holds, without the libraries that all share. 0 where that is not known."""
    return 1024 * _figure(Path("/proc/self/status"), "RssAnon:")


def _figure(file: Path, label: str = "") -> int:
    found = re.search(rf"(?m)^{label}\s*(\d+)", file.read_text()) if file.exists() else None
    return int(found[1]) if found else 0
