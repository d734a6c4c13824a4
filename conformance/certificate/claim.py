"""Works out how much of its level a run tested, and which references it compared with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from conformance.certificate.model import Claim
from conformance.model import DTYPE_NAMES, MODE_NAMES, Environment, Result, Status

# The cause in `Result.dropped` of a call that needs a disclaimed dtype or capability.
LACKING = "needs what the device lacks"


def claim(environment: Environment, results: Sequence[Result]) -> Claim:
    """Count the cases that are not unsupported, and list the dtypes and modes that they cover."""
    claimed = [result for result in results if result.status is not Status.UNSUPPORTED]
    dtypes, modes = {r.dtype for r in claimed}, {r.mode for r in claimed}
    all_dtypes, all_modes = {r.dtype for r in results}, {r.mode for r in results}
    return Claim(
        cases=len(results),
        claimed=len(claimed),
        dtypes=[dtype for dtype in DTYPE_NAMES if dtype in dtypes],
        modes=[mode for mode in MODE_NAMES if mode in modes],
        without_dtypes=[dtype for dtype in DTYPE_NAMES if dtype in all_dtypes - dtypes],
        without_modes=[mode for mode in MODE_NAMES if mode in all_modes - modes],
        without_capabilities=[name for name, has in environment.capabilities.items() if not has],
    )


def references(results: Sequence[Result]) -> dict[str, int]:
    """Count the cases by their kind of reference. A report from before 0.3.0 gives no counts."""
    counts = Counter(r.reference for r in results if r.status is not Status.UNSUPPORTED)
    return {
        kind: counts[kind] for kind in ("formula", "cpu", "form", "expectations") if counts[kind]
    }


def dropped_calls(results: Sequence[Result]) -> dict[str, int]:
    """Count the calls that were not judged, by cause."""
    counts = Counter[str]()
    for result in results:
        counts.update(result.dropped)
    return dict(sorted(counts.items()))
