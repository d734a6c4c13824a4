"""Finds the stage at which a program first goes wrong, and shrinks it to what still does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from conformance.devices.call import DeviceError
from conformance.model import Stage
from conformance.programs import edits
from conformance.programs.analysis import is_valid
from conformance.programs.program import Program
from conformance.programs.trial import Fault, Mismatch, Trials, is_alike

# Each try is a compilation. The limit is a count and not a time, so that the device and the CPU
# control shrink a defect that they share to the same program.
_MOST_TRIES = 60

# Names the known defects that would excuse a program, if it had that fault at that stage.
Matcher = Callable[[Program, Fault, Stage], list[str]]


class Shrinker:
    """Holds the simplest program so far that goes wrong as the first one did."""

    def __init__(self, trials: Trials, program: Program, fault: Fault) -> None:
        self.program = program
        self.fault = fault
        self.stage = Stage.BACKEND
        self.is_stage_known = False
        self.device = trials.device
        self._trials = trials
        self._tried = {program}
        self._right: set[Program] = set()  # those that did not go wrong in the same way

    def find_stage(self) -> None:
        """Move to the first stage at which the program goes wrong."""
        for stage in (Stage.EAGER, Stage.DYNAMO, Stage.AOT_AUTOGRAD):
            fault = self._fault(self.program, stage)
            # A fault of eager mode comes first, whatever it is. At a later stage, a fault of
            # another kind is that of PyTorch's debugging backend, which no user would meet.
            is_same = is_alike(fault, self.fault) or (fault and stage is Stage.EAGER)
            if fault and is_same:
                self.stage, self.fault = stage, fault
                break
        self.is_stage_known = self.stage is not Stage.BACKEND or self.device.is_healthy()

    def shrink_to_a_defect(self, defects_of: Matcher) -> bool:
        """Go straight to the steps that a known defect names, and return whether that worked.

        They must go wrong alone. Neither a simpler program outside the defect's scope may, nor the
        steps that lead to them. Otherwise nothing changes, so that a new defect is shrunk as it is
        in the CPU control, which knows of none.
        """
        start = edits.with_results_in(self.program, self._wrong)
        if not (self.is_stage_known and is_valid(start)):
            return False

        def fits(defect: str, fault: Fault, program: Program) -> bool:
            return defect in defects_of(program, fault, self.stage)

        for defect in defects_of(start, self.fault, self.stage):
            guess = edits.stripped(start, partial(fits, defect, self.fault))
            fault = self._same_fault(guess)
            if fault and fits(defect, fault, guess):
                outside = (each for each in edits.simpler(guess) if not fits(defect, fault, each))
                rivals = chain(outside, self._left_unjudged(guess))
                if any(map(self._same_fault, filter(is_valid, rivals))):
                    return False
                self.program, self.fault = guess, fault
                return True
        return False

    def shrink_steps(self) -> None:
        self._take_first(edits.with_one_result(self.program, self._wrong))
        before = None
        while before != self.program:
            before = self.program
            while self._take_first(edits.plainer(self.program)):
                pass
            while self._take_first(edits.without_a_result(self.program)):
                pass
            for name in [line.name for line in reversed(self.program.lines)]:
                for line in (each for each in self.program.lines if each.name == name):
                    self._take_first(edits.without_line(self.program, line))

    def shrink_sizes(self) -> None:
        """Shorten the inputs' axes. The variables then get the names x0, t0 and so on."""
        for length in self.program.lengths:
            self._take_first(edits.smaller(self.program, length))
        self._tried = set()
        self._take_first([edits.renumbered(self.program)])

    @property
    def _wrong(self) -> str:
        """The expression for what is wrong, unless the program raised or crashed."""
        return self.fault.observable.expression if isinstance(self.fault, Mismatch) else ""

    def _left_unjudged(self, part: Program) -> Iterator[Program]:
        """Yield what leads to the part's last line, unless the rest of the program keeps that."""
        names = [line.name for line in part.lines]
        rest = edits.valid_without_one(self.program, names) or part
        judged = {*names, *(line.name for line in rest.lines)}
        earlier = edits.leading_to(self.program, names[-1])
        if any(line.name not in judged for line in earlier.lines):
            yield earlier

    def _take_first(self, proposals: Iterable[Program]) -> bool:
        """Keep the first proposal that still goes wrong, and return whether there was one."""
        for proposal in proposals:
            if len(self._tried) > _MOST_TRIES:
                break
            if proposal not in self._tried and proposal != self.program and is_valid(proposal):
                self._tried.add(proposal)
                if fault := self._same_fault(proposal):
                    self.program, self.fault = proposal, fault
                    return True
        return False

    def _same_fault(self, program: Program) -> Fault | None:
        """Return the program's fault, if it is like the one that is held."""
        if program == self.program:
            return self.fault
        if program not in self._right:
            fault = self._fault(program, self.stage)
            if is_alike(fault, self.fault):
                return fault
            self._right.add(program)
        return None

    def _fault(self, program: Program, stage: Stage) -> Fault | None:
        if self.device.is_healthy():
            with suppress(DeviceError):  # out of memory, which says nothing of this proposal
                return self._trials.fault(program, stage)
        return None
