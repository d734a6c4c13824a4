"""Starts a worker process and exchanges messages with it, surviving its crashes and hangs."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from conformance.model import Reason, encodable
from conformance.system.host_work import HostWorkFlag
from conformance.system.processes import REPLY, SECONDS_TO_DIE, cause_of_death, last_output, spawn
from conformance.worker import keeper
from conformance.worker.protocol import NeedsFreshWorkerError, WorkerLostError

_POLL_SECONDS = 0.1


class Channel:
    """A connection to one worker process, which answers requests in order.

    If a reply does not come, the worker is killed.
    """

    def __init__(self, variables: Mapping[str, str | None]) -> None:
        """Start a worker with these variables added to its environment. None removes one."""
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as the process
        self._logged = 0  # the size of the log, in bytes, when the latest request was sent
        self._host_work = HostWorkFlag()
        self._worker_pid: int | None = None
        self._keeper = spawn(
            "conformance.worker.keeper",
            "-S",  # a vendor's sitecustomize may load the backend, and only the worker should
            # The dynamic loader reads some variables before Python starts.
            env=_environment({**variables, **self._host_work.variables}),
            stdout=subprocess.PIPE,
            stderr=self._log,
            pass_fds=self._host_work.descriptors,
        )
        threading.Thread(target=self._read_replies, daemon=True).start()

    def send(self, request: Any) -> None:
        self._logged = os.fstat(self._log.fileno()).st_size
        self._write(f"{json.dumps(request)}\n".encode())

    def receive(self, seconds: float) -> Any:
        """Return the next reply.

        If the worker dies or stays silent for `seconds`, raise a WorkerLostError with its last
        output.
        """
        try:
            return self._await_reply(seconds)
        except WorkerLostError as lost:
            output = last_output(self._log, self._logged)
            self.stop()
            raise WorkerLostError(lost.reason, lost.what_happened, output) from None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End the worker and every process that it has started."""
        if self._log.closed:
            return
        self._write(keeper.STOP)
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(timeout=SECONDS_TO_DIE + 5)
        if self._keeper.returncode != 0:  # it is stuck, or was killed before it could clean up
            self._keeper.kill()
            if self._worker_pid is not None:
                keeper.kill_group(self._worker_pid)
        self._log.close()
        self._host_work.close()
        assert self._keeper.stdin is not None
        with suppress(OSError):
            self._keeper.stdin.close()

    def _write(self, line: bytes) -> None:
        assert self._keeper.stdin is not None
        with suppress(OSError):  # if the worker has died, `receive` reports that
            self._keeper.stdin.write(line)
            self._keeper.stdin.flush()

    def _await_reply(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        # A slow case alternates between the device and the host's reference, so one reading of
        # the flag could blame either. Keep the readings from the last tenth of the time limit.
        marks: deque[bool] = deque(maxlen=int(min(seconds, 3600) / 10 / _POLL_SECONDS) + 1)
        while True:
            # Polled, because a forked helper can keep the pipe open after the keeper has died.
            code = self._keeper.poll()
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if code is not None:
                    raise _lost(
                        Reason.WORKER_DIED, cause_of_death(code), self._host_work.is_set
                    ) from None
                marks.append(self._host_work.is_set)
                if time.monotonic() > deadline:
                    message = f"the worker gave no answer within {seconds:g} s, and was killed"
                    raise _lost(Reason.WORKER_HUNG, message, 2 * sum(marks) > len(marks)) from None
                continue
            if "died" in reply:
                raise _lost(
                    Reason.WORKER_DIED, cause_of_death(reply["died"]), self._host_work.is_set
                )
            if "lost" in reply:
                raise WorkerLostError(Reason(reply["reason"]), reply["lost"])
            if "spent" in reply:
                raise NeedsFreshWorkerError
            if "alive" not in reply:
                return reply
            deadline = time.monotonic() + seconds  # a heartbeat restarts the time limit

    def _read_replies(self) -> None:
        assert self._keeper.stdout is not None
        with self._keeper.stdout as lines:
            for line in lines:
                if not line.startswith(REPLY.encode()):
                    continue
                try:
                    reply = json.loads(line[len(REPLY) :], object_pairs_hook=_escaped)
                except ValueError:  # the worker died as it wrote the line
                    continue
                if "worker" in reply:
                    self._worker_pid = reply["worker"]
                else:
                    self._replies.put(reply)


def _environment(variables: Mapping[str, str | None]) -> dict[str, str]:
    # Windows ignores the case of a name, and Python lists them in upper case there.
    spelling = str.upper if sys.platform == "win32" else str
    merged = {**os.environ, **{spelling(name): value for name, value in variables.items()}}
    return {name: value for name, value in merged.items() if value is not None}


def _escaped(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Escape the lone surrogates in a reply, which would break whatever writes it as UTF-8."""
    return {encodable(name): _escaped_value(value) for name, value in fields}


def _escaped_value(value: Any) -> Any:
    return [*map(_escaped_value, value)] if isinstance(value, list) else encodable(value)


def _lost(reason: Reason, message: str, on_host: bool) -> WorkerLostError:
    """Make the error for a lost worker. It is the kit's fault if the host's work was running."""
    if on_host:
        return WorkerLostError(Reason.KIT_FAULT, f"in the kit's own work on the host, {message}")
    return WorkerLostError(reason, message)
