"""Divides the cases into batches, each of which goes to one worker."""

from __future__ import annotations

import zlib

from conformance.config.families import family_of
from conformance.config.family import Batching, Duration
from conformance.model import FLOAT_NAMES, Case

PROGRAMS_IN_A_GRAPH = 8


def batch_of(case: Case) -> str:
    """Name the batch of cases that go to one worker together with this one."""
    family = family_of(case)
    batching = family.batching
    if batching is Batching.ONE_BATCH:
        return case.family
    if batching is Batching.BY_CASE:
        return case.id
    if batching is Batching.BY_DTYPE and not (
        case.mode.is_compiled or family.duration is Duration.LONG
    ):
        # A backend loads an operator's kernels once in each process, and never frees them.
        return f"{case.setting}-{case.op}"
    if batching is Batching.BY_PRECISION:
        part = _precision(case.dtype)
    elif batching is Batching.BY_DTYPE and case.mode.is_compiled:
        part = case.dtype
    elif batching is Batching.BY_HASH:
        part = f"{case.dtype}-{zlib.crc32(case.op.encode()) % family.batches}"
    elif batching is Batching.BY_NUMBER:
        number = int(case.op.rpartition("_")[2])
        part = f"{case.check}-{case.dtype}-{number // PROGRAMS_IN_A_GRAPH}"
    else:
        part = case.op
    return f"{case.setting}-{case.family}-{part}"


def _precision(dtype: str) -> str:
    if dtype not in FLOAT_NAMES:
        # In one graph, all six would take longer to compile than the rest of the core level.
        return "byte" if dtype in ("bool", "int8", "uint8") else "integer"
    return "narrow" if dtype in ("float16", "bfloat16") else "wide"
