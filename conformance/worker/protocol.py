"""The interface of a worker, and the two ways in which a request to one can fail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from conformance.config.defects import NOTHING_KNOWN, Known
from conformance.config.settings import WorkerInfo
from conformance.model import Case, Reason, Result

if TYPE_CHECKING:
    pass


class WorkerLostError(Exception):
    """The process died, hung, or can no longer use its device."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NeedsFreshWorkerError(Exception):
    """The backend has used up its one warning of a fallback, so these cases need a new process."""


class Worker(Protocol):
    info: WorkerInfo
    is_growing: bool  # towards the size at which it has grown
    has_grown: bool  # so much that a new one should take its place

    def run(
        self,
        cases: Sequence[Case],
        warm_up: bool = True,
        known: Known = NOTHING_KNOWN,
        limits: int = 0,
    ) -> list[Result]:
        """Run one eager case, or compiled ones in one graph. `limits` multiplies its time."""

    def prepare(self, case: Case) -> None:
        """Load what the case needs, and start the compiler if it is a compiled one."""

    def call(self, function: str, subject: Any = None, seconds: float | None = None) -> Any:
        """The answer of `module:function(device, subject)`."""

    def is_healthy(self) -> bool:
        """Whether it can still use the device."""

    def stop(self) -> None: ...
