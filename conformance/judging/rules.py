"""What a profile allows a device to do, and to leave out, in one case."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from conformance.config.conventions import Convention
from conformance.config.selector import ANYTHING, applying
from conformance.devices.device import Device
from conformance.model import DTYPE_NAMES, NEEDS_CAPABILITY, NEEDS_DTYPE, Case
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import DType
from conformance.numerics.trial import Trial, leaves


@dataclass(frozen=True)
class Rules:
    """The rules of one case. If `exact`, they allow no deviation from the documentation."""

    device: Device
    case: Case
    exact: bool = False

    def declared(self, convention: Convention) -> list[str]:
        if self.exact and convention.exact:
            return []
        return self.device.profile.declared(convention, self.case, self.device.environment)

    def allowed(self, convention: Convention) -> list[str]:
        return convention.allowed(self.declared(convention))

    def lacking(self, trial: Trial) -> str | None:
        """If the call needs what the device lacks, give the message of a case with no other."""
        capabilities = self.device.environment.capabilities
        for name in _capabilities_for(trial):
            if not capabilities.get(name, True):
                return f"{NEEDS_CAPABILITY}{name}"
        if self._absent_dtypes and (dtypes := _dtypes_in(trial) & self._absent_dtypes):
            return f"{NEEDS_DTYPE}{min(dtypes)}"
        return None

    @cached_property
    def _absent_dtypes(self) -> set[str]:
        """Give the dtypes that the profile disclaims for every operator.

        A disclaimer for some operators is about their data, and not about an index or a result.
        """
        if self.case.level == "core":
            return set()
        profile, environment = self.device.profile, self.device.environment
        names = {
            name
            for name in DTYPE_NAMES
            for rule in applying(profile.unsupported, replace(self.case, dtype=name), environment)
            if rule.op == rule.check == ANYTHING
        }
        return names | ({"complex32"} if "complex64" in names else set())


def _capabilities_for(trial: Trial) -> list[str]:
    needs = {
        "backward": trial.cotangent is not None,
        "fused_optimizers": trial.kwargs.get("fused") is True,
    }
    return [name for name, needed in needs.items() if needed]


def _dtypes_in(trial: Trial) -> set[str]:
    """Give the dtypes of a call's arguments and results. A float32 one may well return float64."""
    used = {x.dtype.name for x in trial.operands}
    used |= {x.name for x in leaves([trial.args, *trial.kwargs.values()]) if isinstance(x, DType)}
    if trial.op.digest is None:
        used |= {expected.dtype.name for expected in documented(trial.expectation())}
    return used
