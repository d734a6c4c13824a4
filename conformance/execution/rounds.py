"""Arranges the calls of compiled cases into rounds, each one run of their shared function."""

from __future__ import annotations

import gc
import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby, zip_longest
from typing import TypeVar

from conformance.devices.graph import signature
from conformance.samples.sample import Sample

Owner = TypeVar("Owner")


class NewSignatureError(Exception):
    """A check made a call for which the function, compiled at its first length, has no slot."""


def rounds(
    streams: Iterable[Iterable[tuple[Sample, Owner]]],
) -> Iterator[list[tuple[Sample, Owner | None]]]:
    """Yield the calls of each round: one for each signature, always in the same order.

    Each stream has one case's calls, each paired with an owner that identifies the case. A
    signature with no new call repeats its latest one, whose owner is then None.
    """
    latest: dict[Hashable, Sample] = {}
    # Merging by step keeps only one length's data in memory, and makes all the calls change their
    # length in the same round, so that they share any recompilation.
    calls = heapq.merge(*streams, key=lambda call: call[0].step)
    for _, step in groupby(calls, key=lambda call: call[0].step):
        queues: dict[Hashable, list[tuple[Sample, Owner]]] = defaultdict(list)
        for call in step:
            queues[signature(call[0])].append(call)
        latest = latest or {key: queue[0][0] for key, queue in queues.items()}
        if new := [queue[0][0] for key, queue in queues.items() if key not in latest]:
            raise NewSignatureError(
                f"the check calls {new[0].op.name} with a signature (dtypes, sizes, layouts, other "
                "arguments) that it did not use at its first length, where the graph was compiled. "
                "This is a bug in the check, not in the device: make every kind of call at the "
                "first length too"
            )
        for one in zip_longest(*(queues[key] for key in latest)):
            latest |= {key: call[0] for key, call in zip(latest, one, strict=True) if call}
            yield [
                call or (sample, None) for sample, call in zip(latest.values(), one, strict=True)
            ]
        gc.collect(1)  # free this length's arrays before the next length's are made
