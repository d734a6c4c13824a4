"""Splits the cases among the shards of a CI matrix."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from conformance.config.batches import batch_of
from conformance.model import Case


def shard(groups: Mapping[str, str], number: int, of: int) -> set[Case]:
    """Return the cases of shard `number` out of `of`, counted from 1.

    `groups` maps each case's id to the group that shares its compiled graph. A group stays in one
    shard, since a compiler may go wrong only where it fuses those cases. So do the eager cases of
    one operator in one batch. Each such set goes to the shard with the fewest cases so far. The
    costly compiled sets are assigned first, and large ones before small ones.
    """
    lots = defaultdict(list)
    for case_id, group in groups.items():
        case = Case.parse(case_id)
        is_eager = not case.mode.is_compiled
        lots[is_eager, (batch_of(case), case.op) if is_eager else group].append(case)
    load: Counter[int] = Counter()
    ours: set[Case] = set()
    for _, lot in sorted(lots.items(), key=lambda item: (item[0][0], -len(item[1]))):
        lightest = min(range(min(of, len(lots))), key=load.__getitem__)
        load[lightest] += len(lot)
        if lightest == number - 1:
            ours.update(lot)
    return ours
