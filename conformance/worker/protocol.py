"""The interface of a worker, and the two ways in which a request to one can fail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from conformance.config.defects import NOTHING_KNOWN, KnownDefects
from conformance.config.settings import WorkerInfo
from conformance.model import Case, Reason, Result, Symptom


class WorkerLostError(Exception):
    """The process died, hung, or can no longer use its device.

    `last_output` is what it last wrote. That goes into the message, but not into the symptom.
    """

    def __init__(self, reason: Reason, what_happened: str, last_output: str = "") -> None:
        super().__init__(
            f"{what_happened}; its last output:\n{last_output}" if last_output else what_happened
        )
        self.reason = reason
        self.what_happened = what_happened

    @property
    def symptom(self) -> Symptom | None:
        """The symptom of a crash or a hang, or None if the worker was lost in another way."""
        kind = {Reason.WORKER_DIED: "crash", Reason.WORKER_HUNG: "timeout"}.get(self.reason)
        return Symptom(kind=kind, detail=self.what_happened) if kind else None


class NeedsFreshWorkerError(Exception):
    """The cases must run again in a new process, to see whether they fall back to the CPU.

    Some backends warn of a fallback only once in a process, and this one has already done so.
    """


class Worker(Protocol):
    """Runs cases on a device, either in this process or in a child process."""

    info: WorkerInfo
    is_growing: bool  # whether its memory is nearing the limit
    has_grown: bool  # whether its memory is past the limit, so that it should be replaced

    def run(
        self,
        cases: Sequence[Case],
        warm_up: bool = True,
        known: KnownDefects = NOTHING_KNOWN,
        timeout_factor: int = 0,
    ) -> list[Result]:
        """Run one eager case, or compiled ones in one graph.

        `warm_up` starts the compiler first, outside the time limit. `known` has the defects of
        PyTorch that may excuse a failure. `timeout_factor` multiplies the time limit of one case;
        0 is the default.
        """

    def prepare(self, case: Case) -> None:
        """Load what the case needs, and start the compiler if it is a compiled one."""

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        """Call `module:function(device, subject)`, and return its result."""

    def is_healthy(self) -> bool:
        """Return whether the worker can still use the device."""

    def stop(self) -> None: ...
