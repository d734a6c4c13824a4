"""The kind of check whose every case is one generated program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from conformance.checks.kinds import program_failures
from conformance.config.script_request import ScriptRequest
from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.devices.graph import NO_GRAPH
from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, Explanation, GraphSharing, family_for, register
from conformance.execution.context import Context
from conformance.judging.failures import Failure, Raised
from conformance.judging.judge import Judge
from conformance.judging.rules import Rules
from conformance.model import Case
from conformance.numerics.dtypes import DTYPES
from conformance.programs import edits, plan
from conformance.programs.analysis import analysis_of, is_valid
from conformance.programs.generator import generate
from conformance.programs.program import Line, Program, joined
from conformance.programs.shrink import Shrinker
from conformance.programs.trial import Fault, Stage, Trials, apart, is_alike
from conformance.repro.assertions import headline_of, watchdog_lines
from conformance.repro.fewest import fewest
from conformance.repro.script import header_lines, standalone

_BASIS = "torch.compile must not change what a program computes, writes or returns views of."
_MOST_DEFECTS = 3  # how many known defects are looked past in one program


@dataclass(frozen=True, kw_only=True)
class ProgramCheck(Check):
    """The check that `@generated_programs` registers."""

    has_autocast: bool

    def cases(self) -> Iterator[Case]:
        return (case for case in plan.fixed_cases() if case.check == self.name)

    def graph_sharing(self, case: Case) -> GraphSharing:
        return GraphSharing.CHECK

    def program(self, case: Case) -> Program:
        return _generated(case.plain, self.backward, self.has_autocast)

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        judges = [*map(context.new_judge, cases)]
        programs: dict[Judge, Program] = {}
        for judge in judges:
            with kit_errors(judge), judge.on_the_host():
                if program := self._within_the_profile(judge):
                    programs[judge] = program
        graphs_before = torch_private.compile_counts()[0]
        # A profile declares fallbacks by operator, so they are judged in each operator's cases.
        with context.watching_fallbacks(()) as evidence:
            if programs:
                _judge_together(programs, Trials(context.device, context.heartbeat))
        was_compiled = torch_private.compile_counts()[0] > graphs_before
        for judge in programs:
            judge.tally.was_watched = evidence.certain and not evidence.notice
            if not was_compiled and not judge.done:
                judge.tally.places["eager"] = NO_GRAPH
        return judges

    def _within_the_profile(self, judge: Judge) -> Program | None:
        """Return the case's program without the operators that the profile disclaims.

        If the device lacks a capability or a dtype that the program needs, drop it.
        """
        rules, program = judge.rules, self.program(judge.case)
        needs = {"backward": self.backward, "autocast": self.has_autocast}
        dtypes = [dtype.name for dtype in analysis_of(program).dtypes]
        capabilities = (name for name, is_needed in needs.items() if is_needed)
        if lack := rules.lacking_capability(capabilities) or rules.lacking_dtype(dtypes):
            judge.tally.drop_for(lack)
            return None
        for name in [line.name for line in program.lines if _is_disclaimed(line, program, rules)]:
            program = _without(program, name) or program
        return program

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        symptom, body = request.symptom, request.symptom.program
        remark = f"It first goes wrong in {symptom.stage}."
        if not body:  # the worker was lost, and so could not shrink it
            program = joined(apart([*map(self.program, request.graph_cases or [request.case])]))
            body = program_failures.script_body(program, rules.device, Stage.BACKEND, None)
            remark = "This is the whole program, as it ran."
        if symptom.kind == "fallback":
            body += f"\nassert {torch_private.GRAPH_COUNT} > 0"
        headline = headline_of(symptom, request.timeout)
        definition, _, statements = body.partition("\n\n\n")
        return standalone(
            header_lines(rules, headline, symptom, remark),
            [*program_failures.definitions_for(body), definition],
            [watchdog_lines(symptom, request.timeout), [statements]],
            rules,
            request,
        )

    def explain(self, case: Case, device_type: str) -> Explanation:
        return Explanation(
            self.basis,
            reference="the same program, run eagerly on the CPU in float64",
            bound="none where no step can round; otherwise the `derived` tolerance, from float64 "
            "runs in which each step is disturbed by its rounding error",
            calls=[program_failures.as_sample(self.program(case)).op.program],
        )


def generated_programs(
    *, backward: bool = False, autocast: bool = False
) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Register a check whose cases are the programs that `programs/plan.py` lists for it.

    The function gives only the check's name and, in its docstring, the claim.
    """

    def decorate(body: Callable[[], None]) -> Callable[[], None]:
        family = family_for(body)
        register(
            ProgramCheck(
                family=family, body=body, basis=_BASIS, backward=backward, has_autocast=autocast
            )
        )
        return body

    return decorate


@lru_cache(maxsize=64)
def _generated(case: Case, backward: bool, has_autocast: bool) -> Program:
    return generate(case, DTYPES[case.dtype], backward, has_autocast)


def _judge_together(programs: dict[Judge, Program], trials: Trials) -> None:
    """Run the programs as one function, and then look into each that goes wrong."""
    members = [*programs.values()]
    try:
        faults: Sequence[Fault | None] = trials.together(members)
    except DeviceError as error:
        if torch_private.missing_tool(error):
            raise
        if error.out_of_memory or (members[1:] and not trials.device.is_healthy()):
            for judge in programs:
                judge.fail(Raised(None, error))
            return
        faults = [error] * len(members)
    only_together: dict[Judge, Fault] = {}
    is_exception_explained = False
    for (judge, program), fault in zip(programs.items(), faults, strict=True):
        with kit_errors(judge):
            alone = trials.fault(program) if fault and members[1:] else fault
            if alone:
                is_exception_explained |= isinstance(alone, DeviceError)
                _report(judge, program, alone, trials)
            elif fault:
                only_together[judge] = fault
            else:
                judge.count_program(len(program.calls))
    for judge, fault in only_together.items():
        with kit_errors(judge):
            if isinstance(fault, DeviceError) and is_exception_explained:
                judge.count_program(len(programs[judge].calls))
            elif isinstance(fault, DeviceError):  # the runner finds the fewest cases that show it
                judge.fail(Raised(None, fault))
            else:
                _report_among(judge, programs[judge], members, fault, trials)


def _report_among(
    judge: Judge, program: Program, members: list[Program], fault: Fault, trials: Trials
) -> None:
    """Report a program that goes wrong only beside others, with the fewest of them."""

    def with_it(others: list[Program]) -> list[Program]:
        return [each for each in members if each is program or each in others]

    def shows(others: list[Program]) -> bool:
        graph = with_it(others)
        try:
            return is_alike(trials.together(graph)[graph.index(program)], fault)
        except DeviceError:
            return False

    others = fewest([each for each in members if each is not program], shows, least=1)
    whole = joined(apart(with_it(others)))
    _report(judge, whole, trials.fault(whole) or fault, trials)


def _report(judge: Judge, program: Program, first: Fault, trials: Trials) -> None:
    """Shrink the fault and record it. After a known defect, judge the rest of the program."""
    fault: Fault | None = first
    for attempt in range(_MOST_DEFECTS):
        if fault is None:
            return
        shrinker = Shrinker(trials, program, fault)
        shrinker.find_stage()
        shrinker.shrink_steps()
        culprit = shrinker.program.lines[-1].name
        failure = program_failures.failure_of(shrinker, len(program.lines), trials.device)
        if not judge.attribution.expects(failure):
            shrinker.shrink_sizes()
            failure = program_failures.failure_of(shrinker, len(program.lines), trials.device)
        _fail(judge, failure, attempt)
        rest = None if judge.done else _without(program, culprit)
        if rest is None or not trials.device.is_healthy():
            return
        program, fault = rest, trials.fault(rest)


def _fail(judge: Judge, failure: Failure, number: int) -> None:
    assert failure.sample is not None
    judge.numbers[failure.sample] = number
    judge.count_program(0)
    judge.fail(failure)


def _without(program: Program, name: str) -> Program | None:
    """Return a valid program that lacks the line of that name, if there is one."""
    lines = (line for line in program.lines if line.name == name)
    proposals = (each for line in lines for each in edits.without_line(program, line))
    return next(filter(is_valid, proposals), None)


def _is_disclaimed(line: Line, program: Program, rules: Rules) -> bool:
    profile, environment = rules.device.profile, rules.device.environment
    variables = analysis_of(program).variables
    return any(
        profile.unsupported_reason(replace(rules.case, op=op, dtype=dtype.name), environment)
        for name in line.operators
        for op in (name, name.removesuffix("_"), f"nn.functional.{name}")
        for dtype in [variables[operand].dtype for operand in line.operands[:1]]
    )
