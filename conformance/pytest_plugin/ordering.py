"""Decides the order in which the cases start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from conformance.config.batches import batch_of
from conformance.config.families import family_of
from conformance.config.family import Duration
from conformance.model import MODES, Case

# Their eager cases take many times as long as others.
_SLOW_OPERATORS = {
    *("nn.functional.scaled_dot_product_attention", "nn.functional.multi_head_attention_forward"),
    *("nn.functional.grid_sample", "grid_sampler_2d", "grid_sampler_3d"),
    *("quantile", "nanquantile", "linalg.eig", "linalg.eigvals"),
    # CUDA compiles these kernels at run time, or makes a plan for each size.
    *("polygamma", "special.polygamma", "special.erfcx", "special.zeta", "logaddexp"),
    *("gcd", "lcm", "prod", "masked.prod", "fft.fft", "fft.ifft", "fft.rfft"),
}
_SLOW_OPERATOR_COST = 10


def quickest_first(cases: Sequence[Case]) -> list[Case]:
    """Order cases for a single worker: quick eager cases first, for early feedback."""
    return sorted(
        cases, key=lambda case: (family_of(case).duration is Duration.LONG, MODES.index(case.mode))
    )


def longest_first(cases: Sequence[Case]) -> list[Case]:
    """Order cases for many workers: long batches first, so that all finish together.

    A float32 sweep loads the device, while compiling loads the host, so batches of the two sorts
    are interleaved. So are the core level's eager batches: their many small calls would wait for
    each other's turns on the device if all workers made them at once.
    """
    costs: Counter[str] = Counter()
    sweeps: Counter[str] = Counter()
    for case in cases:
        family = family_of(case)
        cost = case.mode.cost * family.cost
        if case.op in _SLOW_OPERATORS and not case.mode.is_compiled:
            cost *= _SLOW_OPERATOR_COST
        (sweeps if family.swept_inputs else costs)[batch_of(case)] += cost
    ranks = {
        batch: n for each in (costs, sweeps) for n, (batch, _) in enumerate(each.most_common())
    }

    def position(case: Case) -> tuple[bool, bool, str, int, bool]:
        family = family_of(case)
        is_long = family.duration is Duration.LONG or family.level == "core"
        is_quick = not (case.mode.is_compiled or is_long)
        is_sweep = family.swept_inputs > 0
        # Switching configurations restarts the worker, so keep each one's batches together.
        within = case.configuration, ranks[batch_of(case)], is_sweep
        return family.duration is not Duration.FIRST, is_quick, *within

    return sorted(cases, key=position)
