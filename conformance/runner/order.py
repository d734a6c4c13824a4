"""The order in which the cases start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from conformance.model import MODES, Case

_WEIGHTS = {"eager": 1, "compiled": 1, "dynamic": 2}  # a dynamic case is called at many sizes
# Their kernels take long to compile, and attention builds a plan for each shape even eagerly.
_FAMILY_WEIGHTS = {"sorting": 8, "programs": 8, "windows": 4, "attention": 20, "huge": 100}
# Even the database's samples of these take long, so that they must not be the last to start.
_SLOW_OPERATORS = {
    *("nn.functional.scaled_dot_product_attention", "nn.functional.multi_head_attention_forward"),
    *("grid_sampler_2d", "grid_sampler_3d", "nn.functional.grid_sample"),
    *("quantile", "nanquantile", "linalg.eig", "linalg.eigvals"),
}
_SHORTEST_FAMILY = "opinfo"  # its samples are tiny


def quickest_first(cases: Sequence[Case]) -> list[Case]:
    """For one process, where the eager cases give the first news."""
    return sorted(cases, key=lambda case: (case.level == "exhaustive", MODES.index(case.mode)))


def longest_first(cases: Sequence[Case]) -> list[Case]:
    """For many workers, which end together if the short batches are left to fill the gaps.

    A sweep keeps the device busy and a compiler the host, so their batches take turns.
    """
    costs: Counter[str] = Counter()
    sweeps: Counter[str] = Counter()
    for case in cases:
        weight = _WEIGHTS[case.mode] * _FAMILY_WEIGHTS.get(case.family, 1)
        if case.family == _SHORTEST_FAMILY and case.op in _SLOW_OPERATORS:
            weight *= _FAMILY_WEIGHTS["attention"]
        (sweeps if case.is_sweep else costs)[case.batch] += weight
    ranks = {
        batch: n for each in (costs, sweeps) for n, (batch, _) in enumerate(each.most_common())
    }

    def place(case: Case) -> tuple[bool, bool, str, int, bool]:
        is_eager = case.mode == "eager" and case.level != "exhaustive"
        is_short = is_eager and case.family == _SHORTEST_FAMILY and case.op not in _SLOW_OPERATORS
        # A change of configuration costs a new process, so each one's batches stay together.
        return is_eager, is_short, case.configuration, ranks[case.batch], case.is_sweep

    return sorted(cases, key=place)
