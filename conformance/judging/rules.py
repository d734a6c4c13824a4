"""What a profile allows a device to do, and to leave out, in one case."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from conformance.config.conventions import Convention
from conformance.config.families import family_of
from conformance.config.selector import ANYTHING, applying
from conformance.devices.device import Device
from conformance.model import DTYPE_NAMES, OPTIONAL_DTYPE_NAMES, Case, Reason
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import DType
from conformance.numerics.nested import leaves
from conformance.samples.sample import Sample


@dataclass(frozen=True)
class MissingFeature:
    """Names a dtype, a capability or an operator that a call needs, and the device lacks."""

    reason: Reason
    name: str

    @property
    def message(self) -> str:
        """The message of a case that has no other calls."""
        if self.reason is Reason.LACKS_DTYPE:
            return f"every call needs a dtype that the profile disclaims: {self.name}"
        if self.reason is Reason.DISCLAIMED:
            return f"the program needs an operator that the profile disclaims: {self.name}"
        return f"every call needs a capability that the device lacks: {self.name}"


@dataclass(frozen=True)
class Rules:
    """Applies the profile to one case. With `exact`, no declared deviation is allowed."""

    device: Device
    case: Case
    exact: bool = False

    def declared(self, convention: Convention) -> list[str]:
        """Return the convention's values that the profile declares for this case."""
        if self.exact and convention.exact:
            return []
        return self.device.profile.declared(convention, self.case, self.device.environment)

    def allowed(self, convention: Convention) -> list[str]:
        return convention.allowed(self.declared(convention))

    def lacking(self, sample: Sample) -> MissingFeature | None:
        """Return a dtype or a capability that the call needs and the device lacks, if any."""
        if lack := self.lacking_capability(_capabilities_for(sample)):
            return lack
        if self._lacks_an_optional_dtype and (lack := self._lacking_optional_dtype(sample)):
            return lack
        return self.lacking_dtype(_dtypes_in(sample)) if self._absent_dtypes else None

    def lacking_dtype(self, needed: Iterable[str]) -> MissingFeature | None:
        absent = self._absent_dtypes.intersection(needed)
        return MissingFeature(Reason.LACKS_DTYPE, min(absent)) if absent else None

    def lacking_capability(self, needed: Iterable[str]) -> MissingFeature | None:
        capabilities = self.device.environment.capabilities
        absent = (name for name in needed if not capabilities.get(name, True))
        return next((MissingFeature(Reason.LACKS_CAPABILITY, name) for name in absent), None)

    def lacking_operator(self, called: Iterable[str], dtype: str) -> MissingFeature | None:
        """Return one of these functions of torch that the profile disclaims in the dtype."""
        profile, environment = self.device.profile, self.device.environment
        lacks = (
            MissingFeature(Reason.DISCLAIMED, f"{op} in {dtype}")
            for name in called
            for op in (name, name.removesuffix("_"), f"nn.functional.{name}")
            if profile.unsupported_reason(replace(self.case, op=op, dtype=dtype), environment)
        )
        return next(lacks, None)

    def _lacking_optional_dtype(self, sample: Sample) -> MissingFeature | None:
        given = _dtypes_of_arguments(sample).intersection(OPTIONAL_DTYPE_NAMES)
        if lack := self.lacking_capability(sorted(given)):
            return lack
        # Operators such as chalf and view_as_complex give this dtype, though no argument has it.
        lack = self.lacking_capability(["complex32"])
        if lack and family_of(self.case).mixes_dtypes and "complex32" in _dtypes_in(sample):
            return lack
        return None

    @cached_property
    def _lacks_an_optional_dtype(self) -> bool:
        return self.lacking_capability(OPTIONAL_DTYPE_NAMES) is not None

    @cached_property
    def _absent_dtypes(self) -> set[str]:
        """The dtypes that the profile disclaims for every operator.

        A disclaimer for only some operators is about the dtype of their data, and does not rule out
        an index or a result of that dtype.
        """
        if not family_of(self.case).mixes_dtypes:
            return set()
        profile, environment = self.device.profile, self.device.environment
        names = {
            name
            for name in DTYPE_NAMES
            for rule in applying(profile.unsupported, replace(self.case, dtype=name), environment)
            if rule.op == rule.check == ANYTHING
        }
        return names | ({"complex32"} if "complex64" in names else set())


def _capabilities_for(sample: Sample) -> list[str]:
    needs = {
        "backward": sample.grad_output is not None,
        "fused_optimizers": sample.kwargs.get("fused") is True,
    }
    return [*sample.op.needs, *(name for name, needed in needs.items() if needed)]


def _dtypes_of_arguments(sample: Sample) -> set[str]:
    arguments = leaves([sample.args, *sample.kwargs.values()])
    named = {x.name for x in arguments if isinstance(x, DType)}
    return named | {x.dtype.name for x in sample.tensors}


def _dtypes_in(sample: Sample) -> set[str]:
    """Return the dtypes of a call's arguments and results, which need not be the case's dtype."""
    used = _dtypes_of_arguments(sample)
    if sample.op.canonical_form is None:
        used |= {expected.dtype.name for expected in documented(sample.expectation())}
    return used
