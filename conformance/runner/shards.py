"""Deals the catalogue out to the shards of a CI matrix."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from conformance.model import Case


def shard(catalogue: Sequence[Case], number: int, of: int) -> set[Case]:
    """The cases of shard `number`, counted from 1. They depend on the catalogue alone.

    The cases of one operator in one batch stay together, since they share kernels. Each such lot
    goes to the shard with the fewest cases of its mode, since a mode decides what a case costs.
    """
    lots = defaultdict(list)
    for case in catalogue:
        lots[case.mode, case.batch, case.op].append(case)
    load: Counter[tuple[str, int]] = Counter()
    total: Counter[int] = Counter()
    ours: set[Case] = set()
    for (mode, *_), lot in lots.items():
        _, _, lightest = min((load[mode, i], total[i], i) for i in range(min(of, len(lots))))
        load[mode, lightest] += len(lot)
        total[lightest] += len(lot)
        if lightest == number - 1:
            ours.update(lot)
    return ours
