"""A worker in its own process, which can crash or hang without ending the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from conformance.config.defects import NOTHING_KNOWN, KnownDefects
from conformance.config.errors import ConfigError
from conformance.config.families import families_up_to
from conformance.config.settings import Task, WorkerInfo, WorkerSettings
from conformance.model import Case, Result
from conformance.runner.channel import Channel
from conformance.worker.protocol import WorkerLostError

_LEAST_START_TIME = 300.0  # for loading a backend, OpInfo or a compiler, which no case pays for
_MAX_GRAPH_TIMEOUT_FACTOR = 2


class WorkerProcess:
    """Implements `Worker` by sending each request to a child process.

    The constructor raises a ConfigError if the device is not available. With `background`, it
    returns at once, and `join` raises that error.
    """

    info: WorkerInfo

    def __init__(
        self,
        settings: WorkerSettings,
        timeout: float = _LEAST_START_TIME,
        patience: float | None = None,
        background: bool = False,
        without: Sequence[str] = (),
    ) -> None:
        """Start the process.

        `timeout` is the time limit of a case, and `patience` that of starting and loading.
        `without` names the environment variables that the worker must not inherit.
        """
        self.is_growing = self.has_grown = False
        self._name = settings.profile.name
        self._timeout = timeout
        self._needs_warm_up = timeout < _LEAST_START_TIME
        self._loaded = {family.name for family in families_up_to("core")}
        self._patience = patience or max(timeout, _LEAST_START_TIME)
        self._unanswered = 0
        self._has_joined = False
        variables = settings.profile.variables(settings.configuration)
        self._channel = Channel({**dict.fromkeys(without), **variables})
        self._channel.send(settings.plain())
        if not background:
            self.join()

    def join(self) -> None:
        """Wait until the worker has opened the device."""
        if self._has_joined:
            return
        try:
            reply = self._channel.receive(self._patience)
        except WorkerLostError as lost:
            reason = f"as it started, {lost}"
            raise ConfigError(f"device {self._name!r} is not available: {reason}") from None
        if "refused" in reply:
            self.stop()
            raise ConfigError(reply["refused"])
        self.info = WorkerInfo.model_validate(reply["info"])
        self._has_joined = True

    def hand_over(self, function: str, subject: Any) -> None:
        """Have `module:function(device, subject, requests, send)` answer all further requests.

        This returns at once. That function begins with a reply, which `first_answer` waits for.
        """
        self._channel.send({"job": "hand over", "subject": (function, subject)})

    def first_answer(self, seconds: float) -> Any:
        return self._channel.receive(seconds)["answer"]

    def load(self, case: Case) -> None:
        """Ask the worker to import the case's family and OpInfo, without waiting for it."""
        if case.family not in self._loaded:
            self._loaded.add(case.family)
            self._unanswered += 1
            self._channel.send({"job": "load", "subject": case.id})

    def prepare(self, case: Case) -> None:
        self.load(case)
        self._needs_warm_up &= not case.mode.is_compiled
        self._ask("warm up" if case.mode.is_compiled else "check", None, self._patience)

    def run(
        self,
        cases: Sequence[Case],
        warm_up: bool = True,
        known: KnownDefects = NOTHING_KNOWN,
        timeout_factor: int = 0,
    ) -> list[Result]:
        self.load(cases[0])
        # A shared graph gets more time than one case, but not the sum for all its cases: if it
        # times out, they are tried in smaller graphs.
        seconds = self._timeout * (timeout_factor or min(len(cases), _MAX_GRAPH_TIMEOUT_FACTOR))
        if cases[0].mode.is_compiled and self._needs_warm_up:
            self._needs_warm_up = False
            if warm_up:
                self._ask("warm up", None, self._patience)
            else:
                seconds += self._patience
        reply = self._ask("run", Task(cases=list(cases), known=known).plain(), seconds)
        self.is_growing, self.has_grown = reply["growing"], reply["grown"]
        return [Result.model_validate(result) for result in reply["answer"]]

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        """Call `module:function(device, subject)` in the worker, and return its result."""
        return self._ask(function, subject, seconds or self._timeout)["answer"]

    def is_healthy(self) -> bool:
        try:
            return bool(self._ask("check", None, self._timeout)["answer"])
        except WorkerLostError:
            return False

    def stop(self) -> None:
        self._channel.stop()

    def _ask(self, job: str, subject: Any, seconds: float) -> Any:
        while self._unanswered:
            self._unanswered -= 1
            self._channel.receive(self._patience)
        self._channel.send({"job": job, "subject": subject})
        return self._channel.receive(seconds)
