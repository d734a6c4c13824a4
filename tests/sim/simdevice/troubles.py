"""Kernels that do worse than give a wrong number. SIM_TROUBLES lists them as `kind@overload`."""

import ctypes
import os
import signal
import sys
import warnings
from pathlib import Path

import torch

from simdevice.kernels import replace
from simdevice.silent import counted, round_trip, silent


def marker() -> Path:
    """A file through which one process tells the next what has happened."""
    return Path(os.environ["SIM_MARKER"])


def segfault(call):
    print("about to read address 0", file=sys.stderr)
    ctypes.string_at(0)


def abort(call):
    os.abort()


def hard_exit(call):
    os._exit(3)


def hang(call):
    """In native code that holds the interpreter, with every signal blocked."""
    if "SIM_MARKER" in os.environ:
        marker().write_text(str(os.getpid()))
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.PyDLL(None).sleep(3600)


def raises(call):
    raise RuntimeError("no such kernel")


def out_of_memory(call):
    raise torch.OutOfMemoryError("SIM out of memory. Tried to allocate 4 TiB")


def poison(call):
    """As after a device-side assert, every later call in this process raises."""
    replace("copy_", _asserted)
    _asserted(call)


def _asserted(call):
    raise RuntimeError("device-side assert triggered")


def vanish(call):
    """The device falls off the bus, for later processes too."""
    marker().write_text("gone")
    os.abort()


def flaky(call):
    """Wrong in the first process that gets here, and right in the others."""
    if not marker().exists():
        marker().write_text(str(os.getpid()))
    return call() * (2 if marker().read_text() == str(os.getpid()) else 1)


def warns_once(call):
    """The one warning of a fallback that a process gets, whatever else falls back."""
    if not vars(warns_once).get("said"):
        warns_once.said = True
        warnings.warn(f"Falling back to the CPU{os.environ.get('SIM_NAMING', '')}.", stacklevel=1)
    return call()


def leaks(call):
    """Keeps 1.25 GiB, once in each process, and notes that."""
    if not vars(leaks).get("kept"):
        leaks.kept = b"x" * (5 * 2**28)
        with marker().open("a") as log:
            print(os.getpid(), file=log)
    return call()


_KINDS = (
    segfault,
    abort,
    hard_exit,
    hang,
    raises,
    out_of_memory,
    poison,
    vanish,
    flaky,
    warns_once,
    leaks,
    silent,
    round_trip,
    counted,
)
TROUBLES = {kind.__name__: kind for kind in _KINDS}


def plant(trouble: str) -> None:
    """`kind@overload`, or `kind@overload@dtype` for that dtype alone."""
    kind, overload, *dtype = trouble.split("@")
    if kind == "vanish" and marker().exists():
        raise RuntimeError("no device found")

    def applies(call) -> bool:
        return not dtype or call.element_type is getattr(torch, dtype[0])

    replace(overload, TROUBLES[kind], when=applies)
