"""A bench in a process of its own, which may crash or hang without taking the run with it."""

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
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import conformance
from conformance.config.errors import ConfigError
from conformance.model import FAMILIES_OF, Case, Result, Status
from conformance.runner.bench import BenchLostError, BenchSpentError
from conformance.runner.settings import Facts, Setup
from conformance.runner.worker import REPLY

# The kit comes from where this copy lies, and everything else from this process's sys.path.
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); import conformance; sys.path[:] = sys.argv[2:]; "
    "del sys.argv[1:]; from conformance.runner.worker import main; main()"
)
_LEAST_START_TIME = 300.0  # starting a backend or a compiler is not a case's time
_LAST_OUTPUT_BYTES = 3000
_MOST_LIMITS_FOR_A_GRAPH = 2


class WorkerProcess:
    """Raises a ConfigError if the device is not there."""

    def __init__(
        self, setup: Setup, timeout: float = _LEAST_START_TIME, patience: float | None = None
    ) -> None:
        self.has_grown = False
        self._timeout = timeout
        self._cold = timeout < _LEAST_START_TIME
        self._loaded = set(FAMILIES_OF["core"])
        self._patience = patience or max(timeout, _LEAST_START_TIME)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-u",
                "-c",
                _BOOT,
                str(Path(conformance.__path__[0]).parent),
                *sys.path,
            ],
            # The dynamic loader reads some of them before Python starts.
            env=os.environ | setup.profile.variables(setup.configuration),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # so that its compilers can be ended with it
        )
        threading.Thread(target=self._read_replies, daemon=True).start()
        try:
            reply = self._ask(setup.plain(), self._patience)
        except BenchLostError as lost:
            name = setup.profile.name
            raise ConfigError(f"device {name!r} is not available: as it started, {lost}") from None
        if "refused" in reply:
            self.stop()
            raise ConfigError(reply["refused"])
        self.facts = Facts.model_validate(reply["facts"])

    def run(self, cases: Sequence[Case], warm_up: bool = True) -> list[Result]:
        # The limit is a case's, and a shared graph holds many. One that hangs is tried alone.
        seconds = self._timeout * min(len(cases), _MOST_LIMITS_FOR_A_GRAPH)
        if cases[0].family not in self._loaded:  # importing the database is not a case's time
            self._loaded.add(cases[0].family)
            self._ask({"job": "load", "subject": cases[0].id}, self._patience)
        if cases[0].mode != "eager" and self._cold:
            self._cold = False
            if warm_up:
                self._ask({"job": "warm up", "subject": None}, self._patience)
            else:
                seconds += self._patience
        reply = self._ask({"job": "run", "subject": [case.id for case in cases]}, seconds)
        self.has_grown = reply["grown"]
        return [Result.model_validate(result) for result in reply["answer"]]

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        """The answer of `module:function(device, subject)`, called in the worker."""
        return self._ask({"job": function, "subject": subject}, seconds or self._timeout)["answer"]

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

    def _ask(self, request: Any, seconds: float) -> Any:
        assert self._process.stdin is not None
        start = os.fstat(self._log.fileno()).st_size
        try:
            with contextlib.suppress(OSError):  # that it has died shows below
                self._process.stdin.write(f"{json.dumps(request)}\n".encode())
                self._process.stdin.flush()
            reply = self._await_reply(seconds)
        except BenchLostError as lost:
            message = f"{lost}{self._last_output(start)}"
            self.stop()
            raise BenchLostError(lost.status, message) from None
        except BaseException:
            self.stop()
            raise
        return reply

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

    def _last_output(self, start: int) -> str:
        end = os.fstat(self._log.fileno()).st_size
        self._log.seek(max(start, end - 20 * _LAST_OUTPUT_BYTES))
        lines = self._log.read().decode(errors="replace").splitlines()
        # The fault handler's list of every extension module would crowd out the rest.
        text = "\n".join(line for line in lines if not line.startswith("Extension modules:"))
        said, fatal, stack = text.partition("Fatal Python error")
        text = (said[-_LAST_OUTPUT_BYTES:] + fatal + "\n".join(stack.splitlines()[:7])).strip()
        return f"; its last output:\n{text}" if text else ""


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"the worker exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-code, "a signal")
    hint = ", as happens when the host runs out of memory" if name == "SIGKILL" else ""
    return f"the worker was killed by {name} (signal {-code}){hint}"
