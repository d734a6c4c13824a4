"""The kind of check whose every case runs one whole network."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from conformance.checks.kinds.network_job import Job, Tensors
from conformance.checks.kinds.network_reference import (
    Architecture,
    Body,
    Precision,
    Target,
    functions_called,
    largest,
    targets,
)
from conformance.config.conventions import SUBNORMALS
from conformance.config.script_request import ScriptRequest
from conformance.devices import graph, torch_private
from conformance.devices.call import DeviceError, on_device
from conformance.devices.device import Device
from conformance.devices.launch import brief
from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, Explanation, family_for, register
from conformance.execution.context import Context
from conformance.judging.failures import CaseFailure, Raised
from conformance.judging.judge import Judge
from conformance.judging.placement import Placement
from conformance.judging.rules import MissingFeature, Rules
from conformance.model import Case, Mode, Reason, Symptom
from conformance.numerics.dtypes import DTYPES
from conformance.numerics.expected import Comparison
from conformance.repro import backend, functions
from conformance.repro.assertions import headline_of, watchdog_lines
from conformance.repro.script import header_lines, standalone
from conformance.tracing.culprit import first_wrong_call

_BASIS = "a network must compute on the device what it does on the CPU, but for rounding"
# A 16-bit dtype is that of autocast. Only one of them is compiled, since compiling is slow.
_SETTINGS = (
    ("float32", Mode.EAGER),
    ("bfloat16", Mode.EAGER),
    ("float16", Mode.EAGER),
    ("float32", Mode.COMPILED),
    ("bfloat16", Mode.COMPILED),
)


@dataclass(frozen=True, kw_only=True)
class NetworkCheck(Check):
    """The check that `@on_networks` registers."""

    body: Body
    networks: Mapping[str, Architecture]
    smoke: Sequence[str]

    def cases(self) -> Iterator[Case]:
        for network in self.networks:
            for setting in _SETTINGS:
                is_smoke = network in self.smoke and setting == _SETTINGS[0]
                if is_smoke == (self.family.level == "smoke"):
                    yield Case(self.name, network, *setting)

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        with kit_errors(judge), judge.on_the_host():
            if lack := self._lacking(judge.rules):
                judge.tally.drop_for(lack)
                return [judge]
            expected = self._targets(judge.rules)
        if judge.done:
            return [judge]
        judge.count_program(1)
        try:
            found = self._on_the_device(judge, context.device)
        except DeviceError as error:
            if torch_private.missing_tool(error):
                raise
            judge.fail(Raised(None, error))
        else:
            with kit_errors(judge), judge.on_the_host():
                _compare(judge, found, expected)
        return [judge]

    def follow_up(self, judge: Judge, context: Context) -> None:
        """Run a failed case again under the tracer, and name its first wrong call."""
        ended, device = judge.tally.ended, context.device
        if not (ended and ended.reason is Reason.WRONG and ended.symptom):
            return
        if ended.symptom.kind == "fallback" or not device.is_healthy():
            return
        context.heartbeat()
        try:
            with context.watching_fallbacks(()):
                culprit = first_wrong_call(partial(self._results, judge.case, device), context)
        except Exception as error:  # the failure stands, whatever becomes of the tracer
            culprit = f"it could not be traced: {brief(error)}"
        judge.pinpoint(culprit or "tracing it singled out no call")
        # On a lazy device, a broken tensor that is still alive fails the next case too.
        if judge.case.mode.is_compiled:
            torch.compiler.reset()
        gc.collect()

    def _targets(self, rules: Rules) -> dict[str, Target]:
        precision = _precision(rules.case, flushes="flushed" in rules.declared(SUBNORMALS))
        return targets(self.body, self.networks[rules.case.op], precision)

    def _lacking(self, rules: Rules) -> MissingFeature | None:
        case = rules.case
        needs = {"backward": self.backward, "autocast": _precision(case).autocast}
        capabilities = (name for name, is_needed in needs.items() if is_needed)
        if lack := rules.lacking_capability(capabilities) or rules.lacking_dtype(["int64"]):
            return lack
        if not rules.device.profile.unsupported:
            return None
        called = functions_called(self.body, self.networks[case.op])
        return rules.lacking_operator(called, "float32") or rules.lacking_operator(
            called, case.dtype
        )

    def _on_the_device(self, judge: Judge, device: Device) -> Tensors:
        """Run the case, and tell the judge if it was not compiled or not autocast."""
        case = judge.case
        graphs = torch_private.compile_counts()[0] if case.mode.is_compiled else None
        with on_device():
            found = self._results(case, device)
            if (dtype := _precision(case).autocast) and not _offers_autocast(device, dtype):
                judge.tally.notes.append(f"autocast does not take {dtype}, so it ran in float32")
        if graphs is not None and graphs == torch_private.compile_counts()[0]:
            places = judge.tally.places = {"eager": graph.NO_GRAPH}
            for failure in Placement(judge.rules, places).failures():
                if failure.symptom.detail == "eager":
                    judge.fail(failure)
        return found

    def _results(self, case: Case, device: Device) -> Tensors:
        compiler = None
        if case.mode.is_compiled:
            torch.compiler.reset()
            compiler = partial(graph.compiled, device=device, dynamic=False)
        architecture = self.networks[case.op]
        job = Job(
            architecture, device.torch_device, torch.float32, _precision(case).autocast, compiler
        )
        return job.results(self.body(job))

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        case, symptom = request.case, request.symptom
        architecture, body = self.networks[case.op], self.body.__name__
        arguments = [architecture.__name__, "device", "torch.float32"]
        arguments += [f"autocast={dtype}"] if (dtype := _precision(case).autocast) else []
        if case.mode.is_compiled:
            options = ", ".join([*backend.compile_arguments(rules.device), "dynamic=False"])
            arguments.append(f"compiler=torch.compile({options})")
        running = [f"job = Job({', '.join(arguments)})", f"found = job.results({body}(job))"]
        asserting = []
        if symptom.kind in ("value", "form"):
            name = symptom.detail
            asserting = [
                f"job = Job({architecture.__name__}, torch.device('cpu'), torch.float64)",
                f"name = {name!r}",
                f"got, right = found[name], job.results({body}(job))[name]",
                "assert got.shape == right.shape, got.shape",
                "error = (got - right).abs().max().item()",
                "print(name, 'is off by', error, 'in values up to', right.abs().max().item())",
                f"assert error <= {self._targets(rules)[name].bound:.4g}  # what rounding explains",
            ]
        elif symptom.kind == "fallback":
            asserting = [f"assert {torch_private.GRAPH_COUNT} > 0"]
        headline = headline_of(symptom, request.timeout)
        return standalone(
            header_lines(rules, headline, symptom, "This is the whole network, as it ran."),
            self._definitions(case),
            [watchdog_lines(symptom, request.timeout), running, asserting],
            rules,
            request,
        )

    def _definitions(self, case: Case) -> list[str]:
        parts = (Job, self.networks[case.op], self.body)
        return [*dict.fromkeys(text for part in parts for text in functions.definitions(part))]

    def explain(self, case: Case, device_type: str) -> Explanation:
        bounds = (
            f"{name}: within {target.bound:.2g}, of values up to {largest(target.values):.2g}"
            for name, target in targets(self.body, self.networks[case.op], _precision(case)).items()
        )
        setting = f"under autocast to {case.dtype}" if _precision(case).autocast else "in float32"
        return Explanation(
            self.basis,
            reference=f"the same network on the CPU in float64; the device runs it {setting}",
            bound="one for each tensor, from float64 runs in which the operands of every kernel "
            f"are rounded to {case.dtype}",
            calls=[
                *functions.definitions(self.networks[case.op])[-1:],
                *functions.definitions(self.body)[-1:],
                "\n".join(bounds),
            ],
        )


def on_networks(
    networks: Mapping[str, Architecture], *, smoke: Sequence[str] = (), backward: bool = False
) -> Callable[[Body], Body]:
    """Register a check with cases for each network: eager and compiled, with autocast and without.

    The body returns the tensors to be judged. The network's parameters and buffers are judged too.
    The networks named in `smoke` have their eager float32 case at the smoke level.
    """

    def decorate(body: Body) -> Body:
        for family in ("networks", "first_networks") if smoke else ("networks",):
            register(
                NetworkCheck(
                    family=family_for(body, family),
                    body=body,
                    basis=_BASIS,
                    backward=backward,
                    networks=networks,
                    smoke=smoke,
                )
            )
        return body

    return decorate


def _precision(case: Case, flushes: bool = False) -> Precision:
    return Precision(getattr(torch, case.dtype), flushes)


def _offers_autocast(device: Device, dtype: torch.dtype) -> bool:
    """Return whether autocast takes the dtype. If not, PyTorch only warns and leaves it off."""
    kind = device.torch_device.type
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with torch.autocast(kind, dtype):
            return torch.is_autocast_enabled(kind)


def _compare(judge: Judge, found: Tensors, expected: Mapping[str, Target]) -> None:
    """Fail the case for the first tensor that is wrong, and keep the error nearest to its bound."""
    for name, target in expected.items():
        shape = [*found[name].shape] if name in found else None
        if shape != (right := [*target.values.shape]):
            text = f"has the shape {shape}, and not {right}" if name in found else "is missing"
            judge.fail(CaseFailure(None, f"{name} {text}", Symptom(kind="form", detail=name)))
            return
    compared = {name: _compared(judge.case, found[name], expected[name]) for name in expected}
    wrong = [name for name, comparison in compared.items() if comparison.wrong]
    if not wrong:
        judge.tally.nearest = max(compared.values(), key=lambda each: each.share_of_bound)
        return
    name = wrong[0]
    worst, target = compared[name], expected[name]
    text = (
        f"{name} is wrong in {worst.wrong} of {target.values.numel()} elements\n"
        f"at {list(worst.index)}: expected {worst.expected:.7g}, got {worst.actual:.7g}; "
        f"bound {target.bound:.3g}, for values up to {largest(target.values):.3g}\n"
        f"{len(wrong)} of the {len(expected)} tensors are wrong"
    )
    judge.tally.nearest = worst
    judge.fail(CaseFailure(None, text, Symptom(kind="value", detail=name)))


def _compared(case: Case, got: torch.Tensor, target: Target) -> Comparison:
    """Compare one tensor. Its error and its bound are in ULPs of its largest element."""
    actual, right = got.numpy(), target.values.numpy()
    errors = np.nan_to_num(np.abs(actual - right), nan=np.inf, posinf=np.inf)
    index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    ulp = float(DTYPES[case.dtype].ulp(np.abs(right).max()))
    wrong = int(np.count_nonzero(errors > target.bound))
    error, bound = float(errors[index]) / ulp, target.bound / ulp
    return Comparison(wrong, index, right[index], actual[index], error, bound)
