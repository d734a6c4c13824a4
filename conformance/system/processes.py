"""What the kit's child processes have in common: their start, their streams and their end."""

from __future__ import annotations

import ctypes
import io
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import conformance

REPLY = "conformance-reply "  # tells a reply from whatever the interpreter printed as it started
# A process that is stuck in a driver outlives even SIGKILL, so the wait for its end has a limit.
SECONDS_TO_DIE = 10.0

_PR_SET_PDEATHSIG = 1
_LAST_OUTPUT_BYTES = 3000
# Windows has no signals. A process that crashes there exits with one of these codes.
_WINDOWS_CRASHES = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "an integer division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort",
}
# The kit comes from where this copy lies, and everything else from this process's sys.path.
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); import conformance; sys.path[:] = sys.argv[2:]; "
    "del sys.argv[1:]; from {} import main; main()"
)


def spawn(module: str, *flags: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run `main` of a module of the kit, out of the reach of the terminal's Ctrl-C."""
    kit = Path(conformance.__path__[0]).parent
    command = [sys.executable, *flags, "-c", _BOOT.format(module), str(kit), *sys.path]
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


def signal_on_parent_death(number: int) -> None:
    """Have Linux send this process the signal when its parent dies.

    This works even while native code holds the GIL.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)


def take_over_standard_streams() -> tuple[IO[str], IO[str]]:
    """Return stdin and stdout for the protocol, and redirect all other output to the log."""
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):  # the log is read as UTF-8, whatever the locale
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    return requests, replies


def requests_until_closed(stream: IO[str]) -> Iterator[Any]:
    """Yield the requests. Exit when the parent closes the stream, even in the middle of a case."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        for line in stream:
            lines.put(line)
        os._exit(0)

    threading.Thread(target=read, daemon=True).start()
    while True:
        yield json.loads(lines.get())


def cause_of_death(code: int, who: str = "the worker") -> str:
    """Put a process's exit code into words."""
    if code in _WINDOWS_CRASHES:
        return f"{who} was ended by {_WINDOWS_CRASHES[code]} (code 0x{code:X})"
    if code >= 0:
        return f"{who} exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-code, "a signal")
    hint = ", as happens when the host runs out of memory" if name == "SIGKILL" else ""
    return f"{who} was killed by {name} (signal {-code}){hint}"


def last_output(log: IO[bytes], since: int) -> str:
    """Return the end of what a process has written to its log after the first `since` bytes."""
    end = os.fstat(log.fileno()).st_size
    log.seek(max(since, end - 20 * _LAST_OUTPUT_BYTES))
    lines = log.read().decode(errors="replace").splitlines()
    # The fault handler's list of every extension module would crowd out the rest.
    text = "\n".join(line for line in lines if not line.startswith("Extension modules:"))
    heading = "Windows fatal exception" if sys.platform == "win32" else "Fatal Python error"
    said, fatal, stack = text.partition(heading)
    return (said[-_LAST_OUTPUT_BYTES:] + fatal + "\n".join(stack.splitlines()[:7])).strip()
