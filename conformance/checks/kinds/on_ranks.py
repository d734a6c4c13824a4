"""The distributed kind of check: its body runs on every rank of a process group."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from conformance.checks.kinds.rank_api import Rank
from conformance.checks.kinds.rank_group import Outcome, kept_ranks
from conformance.checks.kinds.rank_process import Job
from conformance.checks.kinds.scenario_api import Scenario
from conformance.config.families import FAMILIES
from conformance.config.script_request import ScriptRequest
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.devices.distributed import backend_of, join_ranks, place_ranks
from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, Explanation, register
from conformance.execution.context import Context
from conformance.judging.failures import CaseFailure, Raised
from conformance.judging.judge import Judge
from conformance.judging.rules import Rules
from conformance.model import Case, Mode, Reason, Symptom
from conformance.numerics.dtypes import DTYPES, FLOAT32, DType
from conformance.repro import functions
from conformance.repro.assertions import headline_of, watchdog_lines
from conformance.repro.script import header_lines, standalone

__all__ = ["Rank", "on_ranks"]

Body = Callable[[Rank], None]
_REFUSED = "the distributed backend refuses it, as it may"
_EXACT = "none: each expectation is exact"
_MAIN = """\
def main(rank, folder):
    own = torch.device(device.type, {indices}[rank])
    if own.type != "cpu":
        torch.get_device_module(own).set_device(own.index)
    {watchdog}
    store = join_ranks({backend!r}, folder, rank, {size})
    test = Rank(own, torch.{job.dtype}, {job.seed}, {job.op!r}, {job.lacks!r}, store, {{}})
    {body}(test)
    assert not test.failures, "\\n".join(message for _, message in test.failures)
    test.share("done")  # no rank may leave while another still needs it
    dist.destroy_process_group()"""
_SPAWN = """\
if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(main, (folder,), nprocs={size})"""


@dataclass(frozen=True, kw_only=True)
class RanksCheck(Check):
    """The check that `@on_ranks` registers. That decorator describes the fields."""

    body: Body
    ops: Mapping[str, str]
    dtypes: Sequence[DType]
    bound: str

    def cases(self) -> Iterator[Case]:
        for op, capability in self.ops.items():
            if capability != "send_recv" or self.family.ranks > 1:
                yield from (Case(self.name, op, dtype.name, Mode.EAGER) for dtype in self.dtypes)

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        case, device = judge.case, context.device
        if lack := judge.rules.lacking_capability(["distributed", self.ops[case.op]]):
            judge.tally.drop_for(lack)
        elif (indices := self._indices(device)) is None:
            needs = f"it needs {self.family.ranks} devices, one for each rank"
            judge.end(Reason.TOO_FEW_DEVICES, needs)
        else:
            with kit_errors(judge):
                job, configuration = job_for(self.body, judge.rules), case.configuration
                _judge(
                    judge, kept_ranks.run(job, device, indices, configuration, context.heartbeat)
                )
            # Nothing watches the ranks' processes for a warning of a fallback.
            judge.tally.was_watched &= device.environment.cpu_fallback == "never"
        return [judge]

    def _indices(self, device: Device) -> list[int] | None:
        devices = device.environment.devices or 1
        ranks = self.family.world_size(devices)
        return place_ranks(device.profile, ranks, devices, device.torch_device.index or 0)

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        device, symptom = rules.device, request.symptom
        indices = self._indices(device) or []
        main = _MAIN.format(
            indices=indices,
            size=len(indices),
            watchdog="".join(watchdog_lines(symptom, request.timeout)),
            backend=backend_of(device.profile),
            job=job_for(self.body, rules),
            body=self.body.__name__,
        ).replace("\n    \n", "\n")
        copied = (Scenario, Rank, join_ranks, self.body)
        definitions = dict.fromkeys(text for each in copied for text in functions.definitions(each))
        headline = headline_of(symptom, request.timeout)
        header = header_lines(rules, headline, symptom, "This is the whole check, as it ran.")
        spawning = [_SPAWN.format(size=len(indices))]
        return standalone(header, [*definitions, main], [spawning], rules, request)

    def explain(self, case: Case, device_type: str) -> Explanation:
        return Explanation(
            self.basis,
            reference="each rank works out the answer alone, from the seeds of all ranks' data",
            bound=self.bound,
            calls=[functions.definitions(self.body)[-1]],
        )


def on_ranks(
    ops: Mapping[str, str], *, basis: str, dtypes: Sequence[DType] = (FLOAT32,), bound: str = _EXACT
) -> Callable[[Body], Body]:
    """Register a check in the family of each world size, with a case for each op and dtype.

    `ops` maps each function that it judges to the capability that this needs. As for a scenario,
    the reproducer copies the body, so it may name only modules, functions and classes.
    """

    def decorate(body: Body) -> Body:
        for family in (each for each in FAMILIES.values() if each.ranks):
            register(
                RanksCheck(
                    family=family, body=body, basis=basis, ops=ops, dtypes=dtypes, bound=bound
                )
            )
        return body

    return decorate


def job_for(body: Body, rules: Rules) -> Job:
    """Describe a case to the ranks. What it lacks are capabilities and dtypes."""
    case, capabilities = rules.case, rules.device.environment.capabilities
    dtypes = [name for name in DTYPES if rules.lacking_dtype([name])]
    return Job(
        body=f"{body.__module__}:{body.__name__}",
        op=case.op,
        dtype=case.dtype,
        seed=zlib.crc32(case.plain.id.encode()),
        lacks=[*(name for name, has in capabilities.items() if not has), *dtypes],
    )


def _judge(judge: Judge, outcome: Outcome) -> None:
    """Tell the judge what the ranks saw. A death comes first, since it makes the others raise."""
    if outcome.death:
        output = f"; its last output:\n{outcome.last_output}" if outcome.last_output else ""
        symptom = Symptom(kind="crash", detail=outcome.death)
        judge.end(Reason.WORKER_DIED, outcome.death + output, symptom)
    for report in outcome.reports.values():
        if report.bug:
            judge.end(Reason.KIT_FAULT, report.bug)
    for rank, report in sorted(outcome.reports.items()):
        judge.count_own_comparisons(report.expectations)
        if rank == 0 and report.refusals:  # all ranks refuse the same calls
            judge.tally.dropped[_REFUSED] += report.refusals
        judge.tally.notes += [note for note in report.notes if note not in judge.tally.notes]
        for kind, text in report.failures:
            _fail(judge, rank, kind, text)
    for rank, report in outcome.reports.items():
        if report.raised:
            _fail(judge, rank, "exception", report.raised)


def _fail(judge: Judge, rank: int, kind: str, text: str) -> None:
    message = f"{text}\non rank {rank}"
    if kind == "exception":
        judge.fail(Raised(None, DeviceError(message)))
    else:
        symptom = Symptom(kind="value", detail=text.partition("\n")[0])
        judge.fail(CaseFailure(None, message, symptom))
