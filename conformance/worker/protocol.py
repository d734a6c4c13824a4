"""The interface of a worker, and the two ways in which a request to one can fail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from conformance.config.defects import NOTHING_KNOWN, KnownDefects
from conformance.config.settings import WorkerInfo
from conformance.model import Case, Reason, Result


class WorkerLostError(Exception):
    """The process died, hung, or can no longer use its device."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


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
