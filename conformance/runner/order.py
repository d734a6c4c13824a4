"""The order in which the cases start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from conformance.model import MODES, Case

_WEIGHTS = {"eager": 1, "compiled": 1, "dynamic": 2}  # a dynamic case is called at many sizes
# Their kernels take long to compile, and attention builds a plan for each shape even eagerly.
_FAMILY_WEIGHTS = {"sorting": 8, "programs": 6, "windows": 4, "attention": 20}
_SHORTEST_FAMILY = "opinfo"  # its samples are tiny


def quickest_first(cases: Sequence[Case]) -> list[Case]:
    """For one process, where the eager cases give the first news."""
    return sorted(cases, key=lambda case: MODES.index(case.mode))


def longest_first(cases: Sequence[Case]) -> list[Case]:
    """For many workers, which end together if the short batches are left to fill the gaps."""
    sizes = Counter(case.batch for case in cases)

    def place(case: Case) -> tuple[bool, bool, str, int]:
        is_eager = case.mode == "eager"
        is_short = is_eager and case.family == _SHORTEST_FAMILY
        # A change of configuration costs a new process, so each one's batches stay together.
        weight = _WEIGHTS[case.mode] * _FAMILY_WEIGHTS.get(case.family, 1)
        return is_eager, is_short, case.configuration, -sizes[case.batch] * weight

    return sorted(cases, key=place)
