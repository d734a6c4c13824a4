"""Counts the results of a fuzzing run, and groups its failures by their shrunk programs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from conformance.certificate.marks import excusing_defects
from conformance.model import FAILING, PASSING, Result, Status


@dataclass
class Finding:
    """The programs that shrink to the same operators, and go wrong in the same way and stage."""

    example: Result  # the one that shrank furthest
    programs: int = 0

    @property
    def title(self) -> str:
        result, symptom = self.example, self.example.symptom
        if symptom and symptom.program:
            return f"{symptom.manner}: {symptom.kind}, in {symptom.stage or 'an unknown stage'}"
        return f"{result.status}: {result.message.strip().splitlines()[0][:120]}"


class Findings:
    """Sums up the results so far. It keeps no more than one result for each finding."""

    def __init__(self) -> None:
        self.judged = 0
        self.not_run: Counter[str] = Counter()  # by the reason
        self.known: Counter[tuple[str, str]] = Counter()  # by the defect's name and description
        self._new: dict[object, Finding] = {}
        self._inherited: dict[object, Finding] = {}

    @property
    def new(self) -> list[Finding]:
        """The findings that count against the device, the most frequent first."""
        return sorted(self._new.values(), key=lambda finding: -finding.programs)

    @property
    def inherited(self) -> list[Finding]:
        """Those that no release lists, and that stock PyTorch on the CPU has too."""
        return sorted(self._inherited.values(), key=lambda finding: -finding.programs)

    def add(self, result: Result, script: str) -> None:
        """Count a result. `script` is the text of its reproducer, if it has one."""
        if result.status in (Status.UNSUPPORTED, Status.SKIPPED):
            self.not_run[result.message] += 1
            return
        self.judged += result.status in (*PASSING, *FAILING)
        defects = excusing_defects(result)
        self.known.update((met.defect, met.reason) for met in defects if not met.inherited)
        if result.unexpected:
            _add_to(self._new, result, script)
        elif any(met.inherited for met in defects):
            _add_to(self._inherited, result, script)


def _add_to(findings: dict[object, Finding], result: Result, script: str) -> None:
    symptom = result.symptom
    # A program that crashes is shrunk only in its reproducer.
    lines = script.partition("def program(")[2].partition("return ")[0]
    key: object = result.status, result.message.strip().splitlines()[-1], lines
    if symptom and symptom.program:
        key = symptom.kind, symptom.stage, frozenset(symptom.manner.split(", "))
    finding = findings.setdefault(key, Finding(result))
    finding.programs += 1
    finding.example = min(finding.example, result, key=lambda each: len(each.message))
