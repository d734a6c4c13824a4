"""Tells the runner whether a worker was computing on the host when it crashed or hung.

A crash while making inputs or references is the kit's fault, and not the device's. The flag is one
byte of memory that both processes map. Setting it costs no system call, and it can still be read
after the worker has died.
"""

from __future__ import annotations

import mmap
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

_VARIABLE = "CONFORMANCE_HOST_WORK"

_byte: bytearray | mmap.mmap = bytearray(1)  # until `attach`, nobody reads it


class HostWorkFlag:
    """The runner's end of the flag. A worker must inherit its `variables` and `descriptors`."""

    def __init__(self) -> None:
        self.descriptors: list[int] = []
        if sys.platform == "win32":
            address = f"conformance-{uuid.uuid4().hex}"
        else:
            with tempfile.TemporaryFile(buffering=0) as file:
                file.write(b"\0")
                self.descriptors.append(os.dup(file.fileno()))
            address = str(self.descriptors[0])
        self.variables = {_VARIABLE: address}
        self._byte = _mapped(address)

    @property
    def is_set(self) -> bool:
        return bool(self._byte[0])

    def close(self) -> None:
        self._byte.close()
        while self.descriptors:
            os.close(self.descriptors.pop())


def attach() -> None:
    """Connect this worker to the flag that the runner made for it."""
    global _byte
    _byte = _mapped(os.environ.pop(_VARIABLE))


@contextmanager
def in_progress() -> Iterator[None]:
    """Set the flag during a block, which must not use the device."""
    before, _byte[0] = _byte[0], 1
    try:
        yield
    finally:
        _byte[0] = before


def is_in_progress() -> bool:
    return bool(_byte[0])


def _mapped(address: str) -> mmap.mmap:
    """Map the shared byte, by its name on Windows and by a file descriptor elsewhere."""
    if sys.platform == "win32":
        return mmap.mmap(-1, 1, tagname=address)
    return mmap.mmap(int(address), 1)
