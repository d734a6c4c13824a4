"""Confirms the known defects that cases have met, by running each one's witness once.

A witness is a few lines of PyTorch that show one defect. A failure is excused only if the witness
gives the same wrong answer here as it does on stock PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from conformance.config.defects import KnownDefects, defects
from conformance.config.settings import RunSettings
from conformance.model import Answer, Case, Encounter, Environment, Reason, Result, Status
from conformance.worker.protocol import WorkerLostError

# Runs a witness in a worker process. It takes the defect's name, and whether to run on the CPU.
Ask = Callable[[tuple[str, bool]], Any]


class NoAnswerError(Exception):
    """A witness could not be run, for a reason that says nothing about the device."""


class Witnesses:
    """Tracks which known defects are present.

    A defect is assumed present until a case meets it and its witness shows otherwise.
    """

    def __init__(self, settings: RunSettings, environment: Environment, ask: Ask) -> None:
        deterministic = {name for name, defect in defects().items() if defect.is_deterministic}
        listed = {each.name for each in settings.nondeterministic if each.when.hold(environment)}
        self.known = KnownDefects(
            on_device=frozenset(deterministic | listed if settings.waivers else ()),
            on_host=frozenset(name for name in deterministic if defects()[name].spoils_reference),
            exact=settings.exact,
        )
        self._ask = ask
        self._answers: dict[tuple[str, str], Answer] = {}
        self._lookalikes: dict[Case, str] = {}

    def uphold(self, results: Iterable[Result]) -> bool:
        """Run the witnesses of the defects that the results met, and return whether all hold.

        If not, `known` has lost a defect, and the cases must run again.
        """
        before = self.known
        for result in results:
            for met in filter(_needs_a_witness, result.defects):
                with suppress(NoAnswerError):  # `attach` tries once more, and then reports it
                    if not defects()[met.defect].is_live(answer := self._answer(met)):
                        self._refute(met, answer, result.case)
        return self.known == before

    def attach(self, result: Result) -> Result:
        """Add the witnesses' answers to a result that `uphold` has accepted."""
        if not result.defects:
            note = self._lookalikes.get(result.case) if result.status is Status.FAIL else None
            return result.model_copy(update={"note": note}) if note else result
        try:
            witnessed = [self._witnessed(met) for met in result.defects]
        except NoAnswerError as error:
            if result.status is Status.FAIL and not result.excuse:  # it fails whatever they say
                return result.model_copy(update={"defects": []})
            return Result.because(result.case, Reason.KIT_FAULT, f"{error}\n{result.message}")
        return result.model_copy(update={"defects": witnessed})

    def _witnessed(self, met: Encounter) -> Encounter:
        if not _needs_a_witness(met):
            return met
        if not defects()[met.defect].is_live(answer := self._answer(met)):
            raise NoAnswerError(f"the witness of {met.defect} gave no repeatable answer")
        return met.model_copy(update={"answer": answer})

    def _answer(self, met: Encounter) -> Answer:
        key = met.defect, met.on
        if key not in self._answers:
            try:
                reply = self._ask((met.defect, met.on == "reference"))
            except WorkerLostError as lost:
                said = str(lost).partition(";")[0]
                is_kit_fault = lost.reason is Reason.KIT_FAULT
                reply = {"trouble": said} if is_kit_fault else {"answer": {"raised": said}}
            if "trouble" in reply:
                raise NoAnswerError(
                    f"this may be the known defect {met.defect}, "
                    f"but its witness could not be run: {reply['trouble']}"
                )
            self._answers[key] = Answer.model_validate(reply["answer"])
        return self._answers[key]

    def _refute(self, met: Encounter, answer: Answer, case: Case) -> None:
        """Stop excusing the defect, and keep a note for the case that seemed to show it."""
        field = "on_device" if met.on == "device" else "on_host"
        self.known = self.known.model_copy(
            update={field: getattr(self.known, field) - {met.defect}}
        )
        if met.on == "device":
            gave = answer.raised.partition("\n")[0] or f"[{', '.join(answer.values)}]"
            self._lookalikes[case] = (
                f"this looks like the known defect {met.defect}, but its witness gives {gave}, "
                "which is not stock PyTorch's wrong answer"
            )


def _needs_a_witness(met: Encounter) -> bool:
    return not met.inherited and defects()[met.defect].is_deterministic
