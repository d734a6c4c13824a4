"""Deals the calls of compiled cases out to the runs of the one function that they share."""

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
    """A check of the dynamic mode has to make every kind of call at its first length."""


def rounds(
    streams: Iterable[Iterable[tuple[Sample, Owner]]],
) -> Iterator[list[tuple[Sample, Owner | None]]]:
    """Give the calls of each run: one for each signature, always in the same order.

    A signature with nothing new to try repeats its latest call, which then has no owner.
    """
    latest: dict[Hashable, Sample] = {}
    # Streaming by step keeps one length's data in memory, and recompiles all at one length.
    turns = heapq.merge(*streams, key=lambda turn: turn[0].step)
    for _, step in groupby(turns, key=lambda turn: turn[0].step):
        queues: dict[Hashable, list[tuple[Sample, Owner]]] = defaultdict(list)
        for turn in step:
            queues[signature(turn[0])].append(turn)
        latest = latest or {key: queue[0][0] for key, queue in queues.items()}
        if queues.keys() - latest.keys():
            raise NewSignatureError("the check makes a kind of call that its first length did not")
        for one in zip_longest(*(queues[key] for key in latest)):
            latest |= {key: turn[0] for key, turn in zip(latest, one, strict=True) if turn}
            yield [
                turn or (sample, None) for sample, turn in zip(latest.values(), one, strict=True)
            ]
        gc.collect(1)  # one length's arrays must be gone before the next one's come
