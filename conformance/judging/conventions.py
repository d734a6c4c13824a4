"""Tracks which values of a convention are consistent with a case's outputs."""

from __future__ import annotations

from dataclasses import dataclass, field

from conformance.config.conventions import Convention
from conformance.judging import messages
from conformance.judging.failures import Failure, WrongValues
from conformance.model import Observation


@dataclass
class ConventionTracker:
    """Tracks one convention, a point on which backends may differ, over the calls of a case."""

    convention: Convention
    declared: list[str]  # the values that the profile declares
    fitting: list[str]  # the values that have explained every output so far
    rivals: list[str]  # undeclared values that fit too, kept to explain a failure
    detail: str = ""  # what the device was measured to do, in words
    departure: Failure | None = None  # the mismatch with the documented value, if there is one
    curve: dict[float, float] = field(default_factory=dict)

    @classmethod
    def of(cls, convention: Convention, declared: list[str]) -> ConventionTracker:
        fitting = convention.allowed(declared) if convention.exact else list(convention.values)
        rivals = [value for value in convention.values if value not in fitting]
        return cls(convention, declared, fitting, rivals)

    @property
    def allowed(self) -> list[str]:
        return self.convention.allowed(self.declared)

    @property
    def upheld(self) -> list[str]:
        """The allowed values that still fit. The case fails once there is none."""
        return [value for value in self.allowed if value in self.fitting]

    @property
    def description(self) -> str:
        return messages.convention(self.convention, self.declared, self.fitting, self.detail)

    def observation(self) -> Observation:
        departure = self.departure
        worst = departure.worst if isinstance(departure, WrongValues) else None
        return Observation(
            convention=self.convention.name,
            declared=self.declared,
            measured=self.fitting,
            detail=self.detail,
            error=worst and messages.finite_figure(worst.error),
            bound=worst and messages.finite_figure(worst.bound),
            curve=sorted(self.curve.items()),
        )
