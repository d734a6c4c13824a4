"""The imperative kind of check: its body drives the device, and says what it expects."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from conformance.checks.kinds.scenario_api import Scenario, UnmetExpectationError
from conformance.checks.kinds.scenario_blame import is_bug_in_body
from conformance.config.script_request import ScriptRequest
from conformance.devices.call import DeviceError, on_device
from conformance.devices.fallback_script import fallback_lines
from conformance.devices.transfer import torch_dtype
from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, Explanation, family_for, register
from conformance.execution.context import Context
from conformance.judging.failures import CaseFailure, Raised
from conformance.judging.judge import Judge
from conformance.judging.rules import Rules
from conformance.model import Case, Mode, Symptom
from conformance.numerics.dtypes import DTYPES, FLOAT32, DType
from conformance.repro import functions
from conformance.repro.assertions import assert_route, headline_of, waiting_line, watchdog_lines
from conformance.repro.script import header_lines, standalone

__all__ = ["Scenario", "scenario"]

Body = Callable[[Scenario], None]


@dataclass(frozen=True, kw_only=True)
class ScenarioCheck(Check):
    """The check that `@scenario` registers. That decorator describes the fields."""

    body: Body
    op: str | Sequence[str]
    dtypes: Sequence[DType]
    needs: Sequence[str]

    def cases(self) -> Iterator[Case]:
        ops = [self.op] if isinstance(self.op, str) else self.op
        return (Case(self.name, op, dtype.name, Mode.EAGER) for op in ops for dtype in self.dtypes)

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        rules = judge.rules
        if lack := rules.lacking_capability(self.needs) or rules.lacking_dtype(self.needs):
            judge.tally.drop_for(lack)
            return [judge]
        with kit_errors(judge):
            self._run_body(judge, context)
        return [judge]

    def _run_body(self, judge: Judge, context: Context) -> None:
        """Run the body, and record an unmet expectation or an exception as the case's failure.

        A bug in the body itself is raised, since it says nothing about the device.
        """
        case, device = judge.case, context.device
        dtype = torch_dtype(DTYPES[case.dtype])
        given = Scenario(device.torch_device, dtype, _seed(case), case.op, _lacks(judge.rules))
        try:
            with on_device():
                self.body(given)
                device.adapter.synchronize()
        except DeviceError as error:
            cause = error.__cause__
            if isinstance(cause, UnmetExpectationError):
                text = str(cause)
                symptom = Symptom(kind="value", detail=text.partition("\n")[0])
                judge.fail(CaseFailure(None, text, symptom))
            elif cause and is_bug_in_body(cause, self.body):
                raise cause from None
            else:
                judge.fail(Raised(None, error))
        judge.count_own_comparisons(given.expectations)
        judge.tally.notes += given.notes

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        case, symptom = request.case, request.symptom
        arguments = f"torch.{case.dtype}, seed={_seed(case)}, op={case.op!r}, lacks=lacks"
        call = [f"{self.body.__name__}(Scenario(device, {arguments}))"]
        wait = [waiting_line()]
        before, after = watchdog_lines(symptom, request.timeout), wait
        if symptom.kind in ("fallback", "no-fallback"):
            before, after = fallback_lines(rules.device, call, wait, was_traced=False)
            after.append(assert_route(symptom))
        definitions = [*functions.definitions(Scenario), *functions.definitions(self.body)]
        headline = headline_of(symptom, request.timeout)
        header = header_lines(rules, headline, symptom, "This is the whole check, as it ran.")
        opening = [f"lacks = {_lacks(rules)!r}"]
        if request.index and "accelerator" not in _lacks(rules):
            opening.append("torch.accelerator.set_device_index(device.index)")
        paragraphs = [opening, before, call, after]
        return standalone(header, [*dict.fromkeys(definitions)], paragraphs, rules, request)

    def explain(self, case: Case, device_type: str) -> Explanation:
        return Explanation(
            self.basis,
            reference="the expectations in the check's own code",
            bound="none: each expectation is exact",
            calls=[functions.definitions(self.body)[-1]],
        )


def scenario(
    op: str | Sequence[str],
    *,
    basis: str,
    dtypes: Sequence[DType] = (FLOAT32,),
    needs: Sequence[str] = (),
) -> Callable[[Body], Body]:
    """Register a check with an eager case for each dtype. `op` names the function that it judges.

    Several names give a case for each, which the body tells apart by `Scenario.op`.

    A case is unsupported on a device that lacks a capability or a dtype in `needs`. The reproducer
    copies the body, with the functions that it calls, so they may name only modules, functions and
    classes.
    """

    def decorate(body: Body) -> Body:
        family = family_for(body)
        register(
            ScenarioCheck(
                family=family,
                body=body,
                basis=basis,
                op=op,
                dtypes=dtypes,
                needs=needs,
            )
        )
        return body

    return decorate


def _lacks(rules: Rules) -> list[str]:
    return [name for name, has in rules.device.environment.capabilities.items() if not has]


def _seed(case: Case) -> int:
    return zlib.crc32(case.plain.id.encode())
