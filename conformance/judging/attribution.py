"""Finds the known defects of PyTorch that explain a failure, or make the CPU's reference wrong."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from conformance.config.defects import Defect, KnownDefects, Scope, quote, scopes_of
from conformance.judging import messages
from conformance.judging.comparator import Finding
from conformance.judging.failures import Failure, Raised, WrongElements
from conformance.judging.inheritance import ControlLog
from conformance.judging.rules import Rules
from conformance.judging.scopes import covered, reaches
from conformance.judging.traits import traits_of
from conformance.model import INHERITED, Encounter, Mode, Reason, Symptom
from conformance.numerics.approx import documented
from conformance.opinfo import cpu
from conformance.samples.sample import Sample

_INHERITED_REASON = "Stock PyTorch on the CPU gives the same wrong answer, in the same mode."


class Attribution:
    """Matches one case's failures against the known defects of PyTorch.

    It assumes that each defect in `known` is present. The runner confirms that afterwards, by
    running the defect's witness.
    """

    def __init__(self, rules: Rules, known: KnownDefects) -> None:
        self.at_full_size = False  # whether the calls are now made with the large tensors
        self._rules = rules
        self._known = known
        self._case = rules.case

    def excuse(self, failure: Failure) -> Finding:
        """Split a failure into the parts that known defects account for, and the rest."""
        if failure.reason is not Reason.WRONG:
            return Finding(failure)
        if self._known.is_control:
            return self._log_for_the_device(failure)
        rest: Failure | None = failure
        excused = []
        for defect, scope in self._scopes:
            if rest and (left := self._apart_from(defect, scope, rest)) is not rest:
                excused.append((defect.name, rest))
                rest = left
        if rest and self._control and self._control.same_as(self._case, failure):
            return Finding(None, (*excused, (INHERITED, failure)))
        return Finding(rest, tuple(excused))

    def expects(self, failure: Failure) -> bool:
        """Return whether the failure would be excused, without recording anything."""
        return self._known.is_control or self.excuse(failure).failure is None

    def candidates(self, failure: Failure) -> list[str]:
        """Return the names of the known defects of which each would excuse the whole failure."""
        rests = ((d.name, self._apart_from(d, scope, failure)) for d, scope in self._scopes)
        return [*dict.fromkeys(name for name, rest in rests if rest is None)]

    def encounter(self, name: str, failure: Failure, symptom: Symptom) -> Encounter:
        """Describe the first failure that the named defect accounts for, for the report."""
        sample = failure.sample
        met = Encounter(
            defect=name,
            reason=_INHERITED_REASON,
            call=messages.brief_call(sample) if sample else "",
            traits=self._traits(sample),
            symptom=symptom,
        )
        if self._control and name == INHERITED:
            answer = self._control.same_as(self._case, failure)
            return met.model_copy(update={"answer": answer and answer.evidence})
        defect = next((defect for defect, _ in self._scopes if defect.name == name), None)
        if defect is None:  # this is the CPU control run, whose results are not reported
            return met
        if isinstance(failure, Raised):  # the matching words may be far down a long message
            quotes = (quote(str(failure.error), s.raises or defect.raises) for s in defect.scope)
            symptom = symptom.model_copy(update={"detail": max(quotes)})
        facts = {"reason": defect.reason, "issue": defect.issue, "symptom": symptom}
        return met.model_copy(update=facts)

    def wrong_reference(
        self, sample: Sample, expectation: object, widened: bool
    ) -> Encounter | None:
        """Find a known CPU defect that affects the call which computed the sample's reference.

        `widened` says whether that call was made in float64.
        """
        if not self._may_spoil:
            return None
        call = cpu.as_reference(sample, widened)
        dtypes = {
            x.dtype.name: wide.dtype.name
            for x, wide in zip(sample.operands, call.operands, strict=True)
        }
        case = replace(
            self._case, dtype=dtypes.get(self._case.dtype, self._case.dtype), mode=Mode.EAGER
        )
        call = replace(call, kwargs={k: v for k, v in call.kwargs.items() if k != "out"})
        traits = [trait for trait in traits_of(call) if trait != "in-place"]
        parts = [
            WrongElements(n, np.ones(e.value.shape, bool), e.value, e)
            for n, e in enumerate(documented(expectation))
        ]
        for defect, scope in self._may_spoil:
            if not (scope.selects(case) and reaches(scope, call, traits)):
                continue
            if "form" in scope.shows or any(covered(scope, call, part).any() for part in parts):
                return Encounter(
                    defect=defect.name,
                    reason=defect.reason,
                    issue=defect.issue,
                    on="reference",
                    call=messages.brief_call(call),
                    traits=traits,
                )
        return None

    def _apart_from(self, defect: Defect, scope: Scope, failure: Failure) -> Failure | None:
        """Return the part of the failure that the scope does not cover.

        That is None if it covers all, and the same object if it covers nothing.
        """
        sample, symptom = failure.sample, failure.symptom
        if isinstance(failure, Raised):
            symptom = symptom.model_copy(update={"detail": str(failure.error)})
        if not defect.shows_as(scope, symptom):
            return failure
        if not reaches(scope, sample, self._traits(sample)):
            return failure
        if sample is None or not failure.elements:
            return None
        masks = [covered(scope, sample, part) & part.wrong for part in failure.elements]
        return failure.apart_from(masks) if any(mask.any() for mask in masks) else failure

    def _log_for_the_device(self, failure: Failure) -> Finding:
        """In the CPU control run, log a failure and excuse it, so that the case continues."""
        if self._control is None or failure.sample is None:
            return Finding(failure)
        self._control.add(self._case, failure)
        return Finding(None, ((INHERITED, failure),))

    def _traits(self, sample: Sample | None) -> list[str]:
        return [*(traits_of(sample) if sample else ()), *(["huge"] if self.at_full_size else ())]

    @cached_property
    def _scopes(self) -> list[tuple[Defect, Scope]]:
        """The scopes of the known defects that apply to this case on this device."""
        environment = self._rules.device.environment
        return [
            (defect, scope)
            for defect, scope in scopes_of(self._case.op)
            if defect.name in self._known.on_device and scope.applies(self._case, environment)
        ]

    @cached_property
    def _may_spoil(self) -> list[tuple[Defect, Scope]]:
        """The scopes of the known defects that make this operator's results wrong on the CPU."""
        return [
            (defect, scope)
            for defect, scope in scopes_of(self._case.op)
            if defect.name in self._known.on_host and {"value", "form"} & set(scope.shows)
        ]

    @cached_property
    def _control(self) -> ControlLog | None:
        return ControlLog(self._known.control_log) if self._known.control_log else None
