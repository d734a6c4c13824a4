"""Sums up the cases of a vendor's own checks, which are reported apart from the verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from conformance.certificate.causes import causes
from conformance.certificate.model import CustomChecks, CustomOperator
from conformance.config.families import is_custom
from conformance.model import Case, Result, Run, Status


def split(results: Iterable[Result]) -> tuple[list[Result], list[Result]]:
    """Return the results of the suite's cases, and those of the vendor's own."""
    suite: list[Result] = []
    custom: list[Result] = []
    for result in results:
        (custom if is_custom(result.id) else suite).append(result)
    return suite, custom


def summary(run: Run, results: Sequence[Result]) -> CustomChecks | None:
    """Sum up the custom results, or return None if the run has no custom case."""
    if not (run.custom or results):
        return None
    return CustomChecks(operators=list(_operators(run, results)), causes=causes(run, results))


def _operators(run: Run, results: Sequence[Result]) -> Iterator[CustomOperator]:
    counts: dict[str, Counter[Status]] = defaultdict(Counter)
    for result in results:
        counts[result.op][result.status] += 1
    absent = map(Case.from_id, set(run.custom) - {result.id for result in results})
    missing = Counter(case.op for case in absent if case)
    for op in sorted({*counts, *missing}):
        yield CustomOperator(
            op=op,
            counts={status: counts[op][status] for status in Status if counts[op][status]},
            missing=missing[op],
        )
