"""Runs generated programs in one graph, and traces each fault to its program and its lines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from conformance.checks.kinds.program_failures import as_failure, failure_of
from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.execution.blame import kit_errors
from conformance.judging.failures import Raised
from conformance.judging.judge import Judge
from conformance.judging.tally import DEVICE_UNUSABLE
from conformance.model import Stage
from conformance.programs import edits
from conformance.programs.program import Program, joined
from conformance.programs.shrink import Shrinker
from conformance.programs.trial import Fault, Trials, apart, is_alike
from conformance.repro.fewest import fewest

_INSEPARABLE = "the program is not valid without the steps that meet a known defect"


def judge_together(programs: dict[Judge, Program], trials: Trials) -> None:
    """Run the programs as one function, and then look into each that goes wrong."""
    members = [*programs.values()]
    try:
        faults: Sequence[Fault | None] = trials.together(members)
    except DeviceError as error:
        if torch_private.missing_tool(error):
            raise
        if error.out_of_memory or members[1:]:
            _look_into_an_exception(programs, error, trials)
            return
        faults = [error]
    for (judge, program), fault in zip(programs.items(), faults, strict=True):
        with kit_errors(judge):
            if fault is None:
                judge.count_program(len(program.calls))
            elif alone := trials.fault(program) if members[1:] else fault:
                _report(judge, program, alone, trials)
            else:
                _report_among(judge, program, members, fault, trials)


def _look_into_an_exception(
    programs: dict[Judge, Program], error: DeviceError, trials: Trials
) -> None:
    """Report the first program that goes wrong alone, and then run all the others together."""

    def fits_no_defect(member: tuple[Judge, Program]) -> bool:
        return not any(_defects(*member, error, stage) for stage in Stage)

    can_go_on = not error.out_of_memory and trials.device.is_healthy()
    for judge, program in sorted(programs.items(), key=fits_no_defect) if can_go_on else ():
        alone = None
        with kit_errors(judge):
            if alone := trials.fault(program):
                _report(judge, program, alone, trials)
        if alone or judge.done:
            judge_together({j: p for j, p in programs.items() if j is not judge}, trials)
            return
    for judge in programs:  # the runner finds the fewest cases that show it
        judge.fail(Raised(None, error))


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
    """Shrink the fault and record it. After each known defect, judge the rest of the program."""
    fault: Fault | None = first
    while fault:
        culprits = _record(judge, Shrinker(trials, program, fault))
        if judge.done:
            return
        if not trials.device.is_healthy():
            judge.tally.dropped[DEVICE_UNUSABLE] += 1
            return
        rest = edits.valid_without_one(program, culprits)
        if rest is None:
            judge.tally.dropped.update([_INSEPARABLE] if program.lines[len(culprits) :] else [])
            return
        program, fault = rest, trials.fault(rest)


def _record(judge: Judge, shrinker: Shrinker) -> list[str]:
    """Give the judge the shrunk failure, and return the names of the lines that it needs."""
    steps = len(shrinker.program.lines)
    shrinker.find_stage()
    if not shrinker.shrink_to_a_defect(partial(_defects, judge)):
        shrinker.shrink_steps()
    culprits = [line.name for line in shrinker.program.lines]
    failure = failure_of(shrinker, steps)
    if not judge.attribution.expects(failure):
        shrinker.shrink_sizes()
        failure = failure_of(shrinker, steps)
    assert failure.sample is not None
    judge.numbers[failure.sample] = judge.tally.calls
    judge.count_program(0)
    judge.fail(failure)
    return culprits


def _defects(judge: Judge, program: Program, fault: Fault, stage: Stage) -> list[str]:
    """Return the known defects that would excuse the program, if it had this fault."""
    return judge.attribution.candidates(as_failure(program, fault, stage.value))
