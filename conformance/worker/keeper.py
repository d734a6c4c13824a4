"""A small process between the runner and a worker, which ensures that nothing outlives them.

Neither of the two can clean up after SIGKILL. The keeper starts the worker and forwards requests to
it. When the worker dies, or the requests end, it kills every process that the worker started.
"""

from __future__ import annotations

import ctypes
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

from conformance.system.processes import REPLY, SECONDS_TO_DIE, signal_on_parent_death, spawn

STOP = b"\n"

_SECONDS_BETWEEN_SURVEYS = 0.5
_PR_SET_CHILD_SUBREAPER = 36
_NO_ERROR_DIALOGS = 0x8003  # for SetErrorMode


def kill_group(leader: int) -> None:
    """Kill a process group, where the system has them."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def main() -> None:
    """Start the worker, wait until it dies or is no longer needed, and kill its descendants."""
    # Receives the worker's exit code, or None when the supervisor has no more use for it.
    ending: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: ending.put(None))
    signal_on_parent_death(signal.SIGTERM)
    if sys.platform == "win32":  # a dialog would turn the worker's crash into a hang
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
    adopts = _adopt_orphans()
    worker = spawn("conformance.worker.main", "-u", close_fds=False)  # for the host-work flag
    _tell({"worker": worker.pid})
    reaper = threading.Thread(target=_reap, args=(worker, ending), daemon=True)
    reaper.start()
    threading.Thread(target=_forward, args=(worker, ending), daemon=True).start()
    descendants: set[psutil.Process] = set()
    while True:
        try:
            code = ending.get(timeout=None if adopts else _SECONDS_BETWEEN_SURVEYS)
            break
        except queue.Empty:  # an orphan leaves the process tree, so list them while they are in it
            descendants = _survey(descendants)
    if code is not None:
        _tell({"died": code})
    deadline = time.monotonic() + SECONDS_TO_DIE
    _kill_all(worker.pid, descendants, deadline)
    reaper.join(max(0, deadline - time.monotonic()))  # until then they may hold the device
    os._exit(0)


def _adopt_orphans() -> bool:
    """Become the parent of each descendant that loses its own. Only Linux can do that."""
    if sys.platform == "linux":
        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    return False


def _tell(reply: dict[str, int]) -> None:
    with suppress(OSError):  # the supervisor may be gone
        os.write(1, f"\n{REPLY}{json.dumps(reply)}\n".encode())


def _forward(worker: subprocess.Popen[bytes], ending: queue.SimpleQueue[int | None]) -> None:
    assert worker.stdin is not None
    # STOP is a line of its own, because a process that pytest has forked keeps the pipe open.
    while (request := sys.stdin.buffer.readline()) not in (b"", STOP):
        with suppress(OSError):  # `_reap` reports the worker's death
            worker.stdin.write(request)
            worker.stdin.flush()
    ending.put(None)


def _reap(worker: subprocess.Popen[bytes], ending: queue.SimpleQueue[int | None]) -> None:
    """Wait for every child, adopted ones included, and pass on the worker's exit code."""
    if sys.platform == "win32":
        ending.put(worker.wait())
        return
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == worker.pid:
                ending.put(os.waitstatus_to_exitcode(status))


def _survey(known: set[psutil.Process]) -> set[psutil.Process]:
    """Find the living descendants of this process, and of those that were found earlier."""
    found: set[psutil.Process] = set()
    for process in (psutil.Process(), *filter(_is_alive, known)):
        if process not in found:
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
    return set(filter(_is_alive, found | known))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _kill_all(leader: int, known: set[psutil.Process], deadline: float) -> None:
    """Kill in rounds, since a process may start another just before it is killed."""
    known = _survey(known)
    kill_group(leader)
    while known and time.monotonic() < deadline:
        for process in known:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
        known = _survey(known)
