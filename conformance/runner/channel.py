"""Starts a worker's process and talks to it, however it crashes or hangs."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import conformance
from conformance.model import Status
from conformance.runner.bench import BenchLostError, BenchSpentError
from conformance.runner.worker import REPLY

# The kit comes from where this copy lies, and everything else from this process's sys.path.
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); import conformance; sys.path[:] = sys.argv[2:]; "
    "del sys.argv[1:]; from conformance.runner.worker import main; main()"
)
_LAST_OUTPUT_BYTES = 3000


class Channel:
    """The worker answers requests in their order. After a reply that fails to come, it is ended."""

    def __init__(self, variables: Mapping[str, str | None]) -> None:
        """Start a worker with these variables added to its environment. None removes one."""
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as the process
        self._logged = 0  # bytes, before the latest request
        kit = Path(conformance.__path__[0]).parent
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-c", _BOOT, str(kit), *sys.path],
            env=_environment(variables),  # the dynamic loader reads some before Python starts
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # so that its compilers can be ended with it
        )
        threading.Thread(target=self._read_replies, daemon=True).start()

    def send(self, request: Any) -> None:
        assert self._process.stdin is not None
        self._logged = os.fstat(self._log.fileno()).st_size
        with contextlib.suppress(OSError):  # that it has died shows in the reply
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())
            self._process.stdin.flush()

    def receive(self, seconds: float) -> Any:
        try:
            return self._await_reply(seconds)
        except BenchLostError as lost:
            message = f"{lost}{self._last_output()}"
            self.stop()
            raise BenchLostError(lost.status, message) from None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._log.closed:
            return
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        # A process that is stuck in a driver outlives even SIGKILL.
        with contextlib.suppress(subprocess.TimeoutExpired, OSError):
            self._process.wait(timeout=10)
            assert self._process.stdin is not None
            self._process.stdin.close()
        self._log.close()

    def _await_reply(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while True:
            # Polled, because a forked helper can keep the pipe open after the worker has died.
            code = self._process.poll()
            try:
                reply = self._replies.get(timeout=0.1)
            except queue.Empty:
                if code is not None:
                    raise BenchLostError(Status.CRASH, _cause_of_death(code)) from None
                if time.monotonic() > deadline:
                    message = f"the worker gave no answer within {seconds:g} s, and was killed"
                    raise BenchLostError(Status.TIMEOUT, message) from None
                continue
            if "lost" in reply:
                raise BenchLostError(Status(reply["status"]), reply["lost"])
            if "spent" in reply:
                raise BenchSpentError
            if "alive" not in reply:
                return reply
            deadline = time.monotonic() + seconds  # the limit holds for each chunk of a long case

    def _read_replies(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith(REPLY.encode()) and line.endswith(b"\n"):
                    self._replies.put(json.loads(line[len(REPLY) :]))

    def _last_output(self) -> str:
        end = os.fstat(self._log.fileno()).st_size
        self._log.seek(max(self._logged, end - 20 * _LAST_OUTPUT_BYTES))
        lines = self._log.read().decode(errors="replace").splitlines()
        # The fault handler's list of every extension module would crowd out the rest.
        text = "\n".join(line for line in lines if not line.startswith("Extension modules:"))
        said, fatal, stack = text.partition("Fatal Python error")
        text = (said[-_LAST_OUTPUT_BYTES:] + fatal + "\n".join(stack.splitlines()[:7])).strip()
        return f"; its last output:\n{text}" if text else ""


def _environment(variables: Mapping[str, str | None]) -> dict[str, str]:
    # Windows ignores the case of a name, and Python lists them in upper case there.
    spelling = str.upper if sys.platform == "win32" else str
    merged = {**os.environ, **{spelling(name): value for name, value in variables.items()}}
    return {name: value for name, value in merged.items() if value is not None}


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"the worker exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-code, "a signal")
    hint = ", as happens when the host runs out of memory" if name == "SIGKILL" else ""
    return f"the worker was killed by {name} (signal {-code}){hint}"
