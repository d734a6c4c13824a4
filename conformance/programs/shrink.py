"""Finds the stage at which a program first goes wrong, and shrinks it to what still does."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from conformance.devices.call import DeviceError
from conformance.model import Stage
from conformance.programs import edits
from conformance.programs.analysis import is_valid
from conformance.programs.program import Program
from conformance.programs.trial import Fault, Mismatch, Trials, is_alike

# Each try is a compilation. The limit is a count and not a time, so that the device and the CPU
# control shrink a defect that they share to the same program.
_MOST_TRIES = 60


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

    def shrink_steps(self) -> None:
        wrong = self.fault.observable.expression if isinstance(self.fault, Mismatch) else ""
        self._take_first(edits.with_one_result(self.program, wrong))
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

    def _take_first(self, proposals: Iterable[Program]) -> bool:
        """Keep the first proposal that still goes wrong, and return whether there was one."""
        for proposal in proposals:
            if len(self._tried) > _MOST_TRIES:
                break
            if proposal not in self._tried and proposal != self.program and is_valid(proposal):
                self._tried.add(proposal)
                fault = self._fault(proposal, self.stage)
                if fault and is_alike(fault, self.fault):
                    self.program, self.fault = proposal, fault
                    return True
        return False

    def _fault(self, program: Program, stage: Stage) -> Fault | None:
        if self.device.is_healthy():
            with suppress(DeviceError):  # out of memory, which says nothing of this proposal
                return self._trials.fault(program, stage)
        return None
