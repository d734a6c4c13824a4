"""Finds the ATen overloads that the kit's cases reach, by making some of their calls on the CPU."""

from __future__ import annotations

import itertools
import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from conformance import __version__
from conformance.checks.catalogue import catalogue
from conformance.config.selector import matches
from conformance.devices.call import Call, DeviceError
from conformance.execution.sample_source import SampleSource, source_of
from conformance.model import Case
from conformance.samples.sample import Sample
from tools.fallbacks.torch_private import recorded_chains

Chain = tuple[str, ...]  # an overload, preceded by those that called it
Trace = dict[tuple[str, str], set[Chain]]  # by check and operator

# OpInfo's samples differ in their options, and so in their kernels. The calls of the other
# checks differ mostly in size.
_SAMPLED = ("opinfo.samples", "opinfo.gradients")
_MOST_SAMPLES = 150
_MOST_CALLS = 24
_MOST_ELEMENTS = 50_000


def trace(level: str, ops: Sequence[str], cache: Path) -> Trace:
    """Trace the level's cases of those operators, except what the cache has already."""
    file = cache / f"kit-{__version__}-torch-{torch.__version__}.jsonl"
    cache.mkdir(parents=True, exist_ok=True)
    known = dict(map(json.loads, file.read_text().splitlines())) if file.exists() else {}
    found: Trace = defaultdict(set)
    with file.open("a", buffering=1) as stream:
        for case in _representatives(level, ops):
            if case.id not in known:
                known[case.id] = sorted(_chains_of(case))
                print(json.dumps([case.id, known[case.id]]), file=stream)
            found[case.check, case.op].update(map(tuple, known[case.id]))
    return dict(found)


def _representatives(level: str, ops: Sequence[str]) -> Iterator[Case]:
    """Yield one case for each check and operator, and for OpInfo's checks a complex one too.

    Scenarios are left out, since they have no samples to trace.
    """
    alike: dict[tuple[str, str, bool], list[Case]] = defaultdict(list)
    for case, check in catalogue(level).items():
        if isinstance(check, SampleSource) and matches(case.op, ops):
            is_complex = case.check in _SAMPLED and case.dtype == "complex64"
            alike[case.check, case.op, is_complex].append(case)
    for cases in alike.values():
        yield min(cases, key=lambda case: case.dtype != "float32")


def _chains_of(case: Case) -> set[Chain]:
    """Record the chains of ATen overloads that the case's first samples reach on the CPU.

    The calls are eager even for a compiled case, since the kit compares its results with eager
    ones.
    """
    chains: set[Chain] = set()
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        calls = [Call(sample, torch.device("cpu")) for sample in _first_samples(case)]
        with recorded_chains(chains):
            for call in calls:
                with suppress(DeviceError):  # some samples are ones that the CPU may reject
                    call.make()
    return chains


def _first_samples(case: Case) -> Iterator[Sample]:
    most = _MOST_SAMPLES if case.check in _SAMPLED else _MOST_CALLS
    elements = 0
    for sample in itertools.islice(source_of(case).samples(case), most):
        yield sample
        elements += sum(operand.values.size for operand in sample.operands)
        if elements > _MOST_ELEMENTS and case.check not in _SAMPLED:
            return
