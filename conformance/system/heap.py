"""Manages the memory of a long-lived process that makes many large arrays."""

from __future__ import annotations

import ctypes
import gc
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from conformance.system.machine import own_memory

_MIB = 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextmanager
def no_collection() -> Iterator[None]:
    """Disable the garbage collector in a block that makes many objects and keeps them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Disable the garbage collector in this block, and then `gc.freeze()` all objects.

    Use it where the objects last as long as the process, as when importing torch. Later collections
    then skip them.
    """
    with no_collection():
        yield
        gc.freeze()


class Heap:
    """Watches a worker's memory grow, and tunes the allocator where that is glibc's."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._at_start, self._limit = own_memory(), 0
        self.is_growing = False  # whether the next case may take it past the limit
        if self._libc:  # keep freed memory, or each temporary array would page-fault afresh
            self._libc.mallopt(_M_MMAP_THRESHOLD, 16 * _MIB)
            self._libc.mallopt(_M_TRIM_THRESHOLD, 128 * _MIB)

    def has_grown(self, compiled: bool, can_collect: Callable[[], bool]) -> bool:
        """Return whether the process should be replaced, since it holds too much memory.

        Call this after each case. Only memory that cannot be freed counts, such as a compiler's
        caches. `can_collect` says whether it is safe to look for that, by collecting garbage.
        """
        if not self._limit:
            # What a first eager case loads, a new process would load too.
            needed = self._at_start if compiled else own_memory()
            self._limit = max(1280 * _MIB, needed + 256 * _MIB)
        room = self._limit - own_memory()
        self.is_growing = room < min(384 * _MIB, (self._limit - self._at_start) // 2)
        if room >= 0:
            return False
        if not can_collect():
            return True
        gc.collect()
        if self._libc:
            self._libc.malloc_trim(0)
        # Just under the limit, each case would collect again.
        return own_memory() > self._limit - 64 * _MIB
