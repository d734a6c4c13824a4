"""Judges one call that the device has made, with the suite's own comparator and known defects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from conformance.config.defects import KnownDefects
from conformance.devices.call import DeviceError, Outcome, Output
from conformance.devices.device import Device
from conformance.devices.transfer import download, dtype_name
from conformance.judging import messages
from conformance.judging.attribution import Attribution
from conformance.judging.comparator import Comparator, Finding
from conformance.judging.failures import Failure, Raised, WrongValues
from conformance.judging.rules import Rules
from conformance.model import Case, Mode, Status
from conformance.numerics.dtypes import DTYPES, Array, DType
from conformance.numerics.expected import identical
from conformance.numerics.layouts import DENSE, with_strides
from conformance.numerics.operand import Operand
from conformance.samples.sample import DEVICE, Sample
from conformance.tracing.accuracy import Settings
from conformance.tracing.journal import CHECK, Judgement, gravity
from conformance.tracing.kernels import Arguments, Kernel, tensors_in
from conformance.tracing.names import opinfo_name
from conformance.tracing.parts import Observed, Part, Spot
from conformance.tracing.references.reference import (
    NoReferenceError,
    Reference,
    judged_tensors,
    operator_of,
)
from conformance.tracing.signatures import Signature, TensorSignature


@dataclass(frozen=True)
class CallJudge:
    """Judges calls of one kernel, made under these settings and with this layout of arguments."""

    device: Device
    known: KnownDefects
    kernel: Kernel
    signature: Signature  # of the whole call
    settings: Settings

    def judge(self, parts: Iterable[Part]) -> tuple[Judgement, Spot | None]:
        """Return the worst part's judgement, and the wrong element's place in the whole call."""
        return max(map(self._judge, parts), key=lambda found: gravity(found[0]))

    def judge_exception(self, arguments: Arguments, error: DeviceError) -> Judgement:
        """Blame the device for an exception, unless the CPU refuses the call too."""
        sample = self.sample(arguments)
        named = self.kernel.bind(sample.args, sample.kwargs)
        if not Reference(self.kernel, self.settings).accepts(named):
            return Judgement(status=Status.SKIPPED, message="it raised, as it does on the CPU")
        attribution = Attribution(self.rules(sample), self.known)
        return self._failed(attribution.excuse(Raised(sample, error)), sample, attribution)

    def sample(self, arguments: Arguments) -> Sample:
        """Return the call with Operands for its tensors, laid out as the script's were."""
        operands: dict[int, Operand] = {}

        def described(value: Any, layout: Any) -> Any:
            if isinstance(value, list | tuple):
                layouts = layout if isinstance(layout, list) else []
                return [described(x, y) for x, y in zip(value, [*layouts, *value], strict=False)]
            if isinstance(value, torch.Tensor):
                return operands.setdefault(id(value), _operand(value, layout))
            if isinstance(value, torch.dtype):
                return DTYPES[dtype_name(value)]
            return DEVICE if isinstance(value, torch.device) else value

        named = {
            name: described(v, self.signature.arguments.get(name)) for name, v in arguments.items()
        }
        return Sample(operator_of(self.kernel, self.settings), *self.kernel.spread(named))

    def rules(self, sample: Sample) -> Rules:
        given: list[Any] = [x.dtype for x in sample.operands] or [sample.kwargs.get("dtype")]
        dtypes = sorted((d for d in given if isinstance(d, DType)), key=lambda d: not d.is_inexact)
        dtype = dtypes[0].name if dtypes else "float32"
        return Rules(self.device, Case(CHECK, opinfo_name(self.kernel), dtype, Mode.EAGER))

    def _judge(self, part: Part) -> tuple[Judgement, Spot | None]:
        call, sample = part.call, self.sample(part.call.arguments)
        try:
            expectation = sample.expectation()
        except NoReferenceError as error:
            return Judgement(status=Status.SKIPPED, message=str(error)), None
        rules = self.rules(sample)
        attribution = Attribution(rules, self.known)
        comparator = Comparator("cpu", rules.declared, attribution.excuse)
        with np.errstate(all="ignore"):
            found = comparator.compare(sample, expectation, _outcome(call, sample))
        figures: dict[str, Any] = {
            "error": messages.finite_figure(found.nearest.error),
            "bound": messages.finite_figure(found.nearest.bound),
            "in_part": bool(part.kept),
        }
        if not (found.failure or found.excused):
            departing = (t.description for t in comparator.trackers.values() if t.departure)
            message = next(departing, "")
            status = Status.DEVIATION if message else Status.PASS
            return Judgement(status=status, message=message).model_copy(update=figures), None
        if met := attribution.wrong_reference(sample, expectation, widened=True):
            reason = f"the CPU's reference has the known defect {met.defect}"
            if rules.device.profile.device_type != "cpu":
                return Judgement(status=Status.SKIPPED, message=reason), None
        judgement = self._failed(found, sample, attribution)
        spot = _spot(call, found.failure or found.excused[0][1])
        if spot and part.kept:
            spot = part.in_the_whole(spot)
            remark = f"judged in part; in the whole call, that element is at {list(spot[1])}"
            figures["message"] = f"{judgement.message}\n{remark}"
        return judgement.model_copy(update=figures), spot

    def _failed(self, found: Finding, sample: Sample, attribution: Attribution) -> Judgement:
        failure = found.failure or found.excused[0][1]
        excused = {} if found.failure else dict(found.excused)
        return Judgement(
            status=Status.FAIL,
            message=failure.message,
            case=self.rules(sample).case,
            symptom=failure.symptom,
            defects=[attribution.encounter(n, each, each.symptom) for n, each in excused.items()],
        )


def _values(x: torch.Tensor) -> Array:
    # NumPy must not see the script's own storage, which could then never be resized.
    return download(x.clone())


def _operand(x: torch.Tensor, like: Any) -> Operand:
    is_known = isinstance(like, TensorSignature) and len(like.shape) == x.ndim
    layout = with_strides(like.shape, like.strides, like.offset) if is_known else DENSE
    return Operand(_values(x), DTYPES[dtype_name(x)], tuple(x.shape), layout)


def _outcome(call: Observed, sample: Sample) -> Outcome:
    """Return the outputs, and the memory of each input that the call should not have changed."""
    kernel = call.kernel
    tensors = judged_tensors(kernel, call.arguments, call.results, call.after)
    operands, damaged = kernel.bind(sample.args, sample.kwargs), {}
    for name in call.after.keys() - set(kernel.written):
        x, after = operands[name], _values(call.after[name])
        if after.shape == x.values.shape and not identical(after, x.values).all():
            damaged[x] = replace(x, values=after).base()
    return Outcome([Output(_values(x), dtype_name(x), "cpu") for x in tensors], damaged)


def _spot(call: Observed, failure: Failure) -> Spot | None:
    """Return the wrong element, unless a canonical form has changed its tensor's shape."""
    if not isinstance(failure, WrongValues):
        return None
    new: list[Any] = [*range(len(call.results))] if call.kernel.schema.returns_new_tensors else []
    keys = [key for key in (*new, *call.kernel.written) for _ in tensors_in(call[key])]
    shape = failure.outputs[failure.position].values.shape
    for key in (*keys[failure.position :], *keys):
        if any(x.shape == shape for x in tensors_in(call[key])):
            return key, failure.worst.index
    return None
