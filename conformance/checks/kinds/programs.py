"""The kind of check whose every case is one generated program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from conformance.checks.kinds import program_failures
from conformance.checks.kinds.program_judging import judge_together
from conformance.config.script_request import ScriptRequest
from conformance.devices import torch_private
from conformance.devices.graph import NO_GRAPH
from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, Explanation, GraphSharing, family_for, register
from conformance.execution.context import Context
from conformance.judging.judge import Judge
from conformance.judging.rules import MissingFeature, Rules
from conformance.model import Case, Stage
from conformance.numerics.dtypes import DTYPES
from conformance.programs import edits, plan
from conformance.programs.analysis import analysis_of
from conformance.programs.crashes import CrashTrials
from conformance.programs.generator import generate
from conformance.programs.program import Line, Program, joined
from conformance.programs.shrink import Shrinker
from conformance.programs.trial import Crash, Trials, apart
from conformance.repro.assertions import headline_of, watchdog_lines
from conformance.repro.script import header_lines, standalone

_BASIS = "torch.compile must not change what a program computes, writes or returns views of."
_DERIVATIVES = {"grad", "jvp", "jacfwd", "jacrev"}  # of torch.func
_FIRST_WRONG = "It first goes wrong in {}."
_WHOLE = "This is the whole program, as it ran."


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
                judge_together(programs, Trials(context.device, context.heartbeat))
        was_compiled = torch_private.compile_counts()[0] > graphs_before
        for judge in programs:
            judge.tally.was_watched = evidence.certain and not evidence.notice
            if not was_compiled and not judge.done:
                judge.tally.places["eager"] = NO_GRAPH
        return judges

    def _within_the_profile(self, judge: Judge) -> Program | None:
        """Return the case's program without the operators that the profile disclaims.

        If it cannot do without something that the device lacks, drop it.
        """
        rules, program = judge.rules, self.program(judge.case)
        differentiates = self.backward or not _DERIVATIVES.isdisjoint(program.operators)
        needs = {"backward": differentiates, "autocast": self.has_autocast}
        dtypes = [dtype.name for dtype in analysis_of(program).dtypes]
        capabilities = (name for name, is_needed in needs.items() if is_needed)
        if lack := rules.lacking_capability(capabilities) or rules.lacking_dtype(dtypes):
            judge.tally.drop_for(lack)
            return None
        program = _without_disclaimed_steps(program, rules)
        lacks = (_disclaimed(line, program, rules) for line in program.lines)
        if lack := next(filter(None, lacks), None):
            judge.tally.drop_for(lack)
            return None
        return program

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        symptom = request.symptom
        if symptom.program:
            remark = _FIRST_WRONG.format(symptom.stage) if symptom.stage else _WHOLE
            return _script(symptom.program, remark, request, rules)
        # The worker was lost, and so could not shrink it.
        program = joined(apart([*map(self.program, request.graph_cases or [request.case])]))
        body = program_failures.script_body(program, rules.device, Stage.BACKEND, None)
        return _script(body, _WHOLE, request, rules)

    def shrink(self, request: ScriptRequest, rules: Rules) -> str:
        """Shrink a program that crashes. Any other failure was shrunk as its case ran."""
        program = self.program(request.case)
        if request.symptom.kind != "crash" or not request.progress_file:
            return self.transcribe(request, rules)
        trials = CrashTrials(rules.device, request.progress_file, request.seconds)
        shrinker = Shrinker(trials, _without_disclaimed_steps(program, rules), Crash())
        shrinker.find_stage()
        shrinker.shrink_steps()
        shrinker.shrink_sizes()
        if shrinker.program == program and shrinker.stage is Stage.BACKEND:
            return self.transcribe(request, rules)
        body = program_failures.script_body(shrinker.program, rules.device, shrinker.stage, None)
        return _script(body, _FIRST_WRONG.format(shrinker.stage), request, rules)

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
        for family in (family_for(body), family_for(body, "more_programs")):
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


def _script(body: str, remark: str, request: ScriptRequest, rules: Rules) -> str:
    symptom = request.symptom
    if symptom.kind == "fallback":
        body += f"\nassert {torch_private.GRAPH_COUNT} > 0"
    definition, _, statements = body.partition("\n\n\n")
    return standalone(
        header_lines(rules, headline_of(symptom, request.timeout), symptom, remark),
        [*program_failures.definitions_for(body), definition],
        [watchdog_lines(symptom, request.timeout), [statements]],
        rules,
        request,
    )


def _without_disclaimed_steps(program: Program, rules: Rules) -> Program:
    for name in [line.name for line in program.lines if _disclaimed(line, program, rules)]:
        program = edits.valid_without(program, name) or program
    return program


def _disclaimed(line: Line, program: Program, rules: Rules) -> MissingFeature | None:
    """Return an operator of the line that the profile disclaims in its first operand's dtype."""
    if not line.operands:
        return None
    dtype = analysis_of(program).variables[line.operands[0]].dtype
    return rules.lacking_operator(line.operators, dtype.name)
