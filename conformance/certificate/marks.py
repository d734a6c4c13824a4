"""The marks that sum up a result, or several, in the certificate's tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from conformance.model import FAILING, Case, Encounter, Result, Run, Status

# The fallbacks that count as exceptions on the certificate. The others stay on the device and stay
# compiled, so they are only recorded.
SHORTFALLS = {"cpu": "runs on the CPU", "eager": "is not compiled"}


@dataclass(frozen=True)
class Mark:
    name: str
    glyph: str  # so that no meaning rests on colour alone
    meaning: str
    coverage: str  # the word for an operator and dtype whose worst case has this mark


# The worst first.
MARKS = {
    mark.name: mark
    for mark in (
        Mark("failed", "✕", "failed", "failing"),
        Mark("unjudged", "?", "not judged", "unjudged"),
        Mark("waived", "W", "waived", "waived"),
        Mark("fallback", "F", "fell back", "falling-back"),
        Mark("deviation", "D", "deviated as declared", "deviating"),
        Mark("unsupported", "U", "disclaimed", "unsupported"),
        Mark("passed", "✓", "passed", "tested"),
    )
}


class Cell(Counter[str]):
    """Counts how many cases have each mark."""

    @property
    def parts(self) -> list[tuple[Mark, int]]:
        return [(mark, self[name]) for name, mark in MARKS.items() if name in self]

    @property
    def worst(self) -> Mark:
        return self.parts[0][0]

    @property
    def caption(self) -> str:
        return ", ".join(f"{count:,} {mark.meaning}" for mark, count in self.parts)


def mark_of(result: Result) -> str:
    """Return the name of the result's mark, which is a key of MARKS."""
    if result.waived:
        return "waived"
    if result.flaky or result.status in FAILING:
        return "failed"
    if result.status in (Status.SKIPPED, Status.ERROR):
        return "unjudged"
    if any(fallback.to in SHORTFALLS for fallback in result.fallbacks):
        return "fallback"
    return "passed" if result.status is Status.PASS else str(result.status)


def excusing_defects(result: Result) -> list[Encounter]:
    """List the defects of stock PyTorch that account for a waived result's failure."""
    is_explained = result.waived and result.excuse is not None and result.excuse.by_defects
    return [met for met in result.defects if is_explained and met.on == "device"]


def is_inherited(result: Result) -> bool:
    """Say whether the result is waived because stock PyTorch on the CPU fails the same way."""
    return any(met.inherited for met in excusing_defects(result))


def marked(run: Run, results: Sequence[Result]) -> Iterator[tuple[Case, str]]:
    """Yield every case of the run with its mark. A case without a result is `unjudged`."""
    yield from ((result.case, mark_of(result)) for result in results)
    present = {result.id for result in results}
    absent = (case_id for case_id in dict.fromkeys(run.required) if case_id not in present)
    yield from ((case, "unjudged") for case in map(Case.from_id, absent) if case)
