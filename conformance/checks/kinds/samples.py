"""The usual kind of check: its body yields calls, and the kit makes and judges each one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch

from conformance.checks.kinds.explanation import explain_samples
from conformance.config.family import CheckOptions
from conformance.config.script_request import ScriptRequest
from conformance.devices.call import Call
from conformance.devices.execution_trace import untraced
from conformance.execution.blame import blamed
from conformance.execution.check import Explanation, GraphSharing, family_for, register
from conformance.execution.compiled import run_in_one_graph
from conformance.execution.context import Context
from conformance.execution.sample_source import Body, Samples, SampleSource, samples_to_run
from conformance.judging.judge import Judge
from conformance.judging.rules import Rules
from conformance.model import MODES, Case, Diagnosis, Mode
from conformance.numerics.dtypes import EVERY_DTYPE, DType
from conformance.repro.sample_script import SampleScript
from conformance.repro.shared import SharedScript
from conformance.samples.sample import Operator, Sample

__all__ = ["EAGER", "STATIC", "GraphSharing", "SampleCheck", "Samples", "check"]

EAGER = (Mode.EAGER,)
STATIC = (Mode.EAGER, Mode.COMPILED)


@dataclass(frozen=True, kw_only=True)
class SampleCheck(SampleSource):
    """The check that `@check` registers. That decorator describes the fields."""

    dtypes: Sequence[DType]
    modes: Sequence[Mode]
    sharing: GraphSharing | Callable[[Case], GraphSharing]
    only: Callable[[Case], bool]
    profiled: Callable[[Case], bool] = lambda _: True

    def cases(self) -> Iterator[Case]:
        for op in self.ops:
            for dtype in self.dtypes:
                if dtype in op.dtypes:
                    cases = (Case(self.name, op.name, dtype.name, mode) for mode in self.modes)
                    yield from filter(self.only, cases)

    def graph_sharing(self, case: Case) -> GraphSharing:
        return self.sharing if isinstance(self.sharing, GraphSharing) else self.sharing(case)

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        run = run_in_one_graph if cases[0].mode.is_compiled else self._run_eagerly
        is_profiled = all(map(self.profiled, cases))
        with nullcontext() if is_profiled else untraced():
            judges = run(cases, context)
        is_counted = "counter" in context.device.environment.fallback_observers
        for judge in judges:
            judge.tally.was_traced = is_profiled or is_counted
        return judges

    def _run_eagerly(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        for sample in samples_to_run(judge, context):
            with blamed(judge, sample, context.device):
                self.judge_call(judge, sample, context.device.torch_device)
        return [judge]

    def judge_call(self, judge: Judge, sample: Sample, torch_device: torch.device) -> None:
        """Make one eager call, and tell the judge. A DeviceError from here fails the call."""
        judge.compare(sample, Call(sample, torch_device).run_eagerly())

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        return self.script_writer(request, rules).transcribe()

    def shrink(self, request: ScriptRequest, rules: Rules) -> str:
        return self.script_writer(request, rules).shrink()

    def diagnose(self, request: ScriptRequest, rules: Rules) -> Diagnosis | None:
        writer = self.script_writer(request, rules)
        return writer.diagnose() if isinstance(writer, SampleScript) else None

    def script_writer(self, request: ScriptRequest, rules: Rules) -> SampleScript | SharedScript:
        """Return the object that writes the failure's reproducer."""
        return SharedScript(request, rules) if request.graph_cases else SampleScript(request, rules)

    def explain(self, case: Case, device_type: str) -> Explanation:
        return explain_samples(self.samples(case, device_type), self.basis)


def check(
    *ops: Operator,
    dtypes: Sequence[DType] = EVERY_DTYPE,
    modes: Sequence[Mode] = MODES,
    basis: str = "",
    sharing: GraphSharing | Callable[[Case], GraphSharing] = GraphSharing.BATCH,
    backward: bool = False,
    only: Callable[[Case], bool] = lambda _: True,
    profiled: Callable[[Case], bool] = lambda _: True,
    options: CheckOptions | None = None,
    family: str = "",
    kind: type[SampleCheck] = SampleCheck,
) -> Callable[[Body], Body]:
    """Register a check with a case for each operator, each mode, and each dtype that it takes.

    The body yields calls of the operator. The kit makes each one, compares its outputs with the
    operator's reference, and sees that it changed no other memory.

    `backward` leaves out the dtypes in which the device has no gradient, and `only` leaves out any
    other cases. `sharing` says which cases may be compiled into one graph. `basis` names the source
    of the claim. `options` replaces the family's. `family` is for a template that serves several
    families, and is otherwise that of the body's module. `kind` is the class of the check.
    `profiled` must be false for a case with sparse or nested tensors, which crash the profiler.
    """

    def decorate(body: Body) -> Body:
        own = family_for(body, family)
        register(
            kind(
                family=own,
                body=body,
                ops=ops,
                dtypes=dtypes,
                modes=modes,
                basis=basis,
                sharing=sharing,
                backward=backward,
                only=only,
                profiled=profiled,
                options=options or own.options,
            )
        )
        return body

    return decorate
