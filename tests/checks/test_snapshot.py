"""No case and no input changes by accident."""

import platform
from dataclasses import replace

import pytest
import snapshot
import torch

from conformance.checks.core.totals import MEAN, SUM
from conformance.numerics.dtypes import FLOAT32, FLOAT64
from conformance.numerics.layouts import TRANSPOSED
from conformance.numerics.operand import Operand

ADVICE = "if that is meant, run `python tests/snapshot.py`"

on_that_torch = pytest.mark.skipif(
    torch.__version__.partition("+")[0] != snapshot.TORCH
    or (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason=f"the snapshot is of torch {snapshot.TORCH} on x86-64 Linux",
)


@on_that_torch
def test_the_cases_are_those_of_the_snapshot():
    before, now = set(snapshot.stored()[0]), set(snapshot.case_ids())
    assert (sorted(before - now), sorted(now - before)) == ([], []), f"cases went or came; {ADVICE}"


@on_that_torch
@pytest.mark.parametrize("pick", [snapshot.sample, pytest.param(list, marks=pytest.mark.whole)])
def test_the_inputs_are_those_of_the_snapshot(pick):
    before, origin = snapshot.stored()
    changed = [each for each, now in snapshot.hashes(pick(before)).items() if now != before[each]]
    assert not changed, f"inputs differ between {origin} and {snapshot.software()}; {ADVICE}"


def test_every_part_of_a_call_changes_the_hash():
    x = Operand.of([[0.0, 1.0], [2.0, 3.0]], FLOAT32)
    call = SUM(x, dim=0)
    calls = [
        call,
        MEAN(x, dim=0),
        replace(call, op=replace(SUM, function=torch.nansum)),
        call.changing(dim=1),
        call.changing(dim=0.0),
        SUM(x.put((0, 0), -0.0), dim=0),
        SUM(Operand.of(x.values, FLOAT64), dim=0),
        SUM(x.reshape(4, 1), dim=0),
        SUM(x.laid_out(TRANSPOSED), dim=0),
        call.backward(x),
        call.backward(x * 1),  # equal values in another tensor
        call.beside_eager(),
        replace(call, may_be_rejected=True),
    ]
    assert len({snapshot.hash_of([each]) for each in calls}) == len(calls)
    assert snapshot.hash_of([call]) == snapshot.hash_of([SUM(x * 1, dim=0)])
