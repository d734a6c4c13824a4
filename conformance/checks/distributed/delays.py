"""Runs collectives behind a delay, so that a missing wait shows in every run."""

from __future__ import annotations

import time

import torch

from conformance.checks.distributed.calls import prepare, wait
from conformance.checks.distributed.exchange import Exchange
from conformance.checks.kinds.on_ranks import Rank
from conformance.checks.runtime.interfaces import interfaces


def be_late(test: Rank, late: int) -> None:
    """Line the ranks up, and then hold one of them back."""
    test.share("ready")
    if test.rank == late:
        time.sleep(0.05)


def behind_late_rank(test: Rank, late: int) -> None:
    """Start three calls while one rank is late, and wait for them in the opposite order."""
    exchanges = [Exchange(test, length, root=late) for length in (65_537, 3, 1031)]
    calls = [prepare(x) for x in exchanges]
    be_late(test, late)
    handles = [call(async_op=True) for call in calls]
    for x, handle in reversed([*zip(exchanges, handles, strict=True)]):
        wait(handle)
        x.verify(", once waited for,")


def behind_busy_stream(test: Rank, async_op: bool) -> bool:
    """Make a call whose tensors a busy stream has yet to write. Return whether it was still busy.

    An asynchronous call is waited for on another stream, which nothing else orders.
    """
    api = interfaces(test)[0]
    producer, consumer = api.new_stream(), api.new_stream()
    x = Exchange(test, 65_537)
    call = prepare(x)
    staged = [buffer.base.clone() for buffer in x.buffers]
    for buffer in x.buffers:
        buffer.base.zero_()
    ballast = torch.zeros(2**25, device=test.device).neg_()
    api.module.synchronize()
    test.share("ready")
    with api.on(producer):
        for _ in range(128):
            ballast.neg_()
        for buffer, values in zip(x.buffers, staged, strict=True):
            buffer.base.copy_(values)
        was_busy = not producer.query()
        handle = call(async_op=async_op)
    with api.on(consumer if async_op and handle is not None else producer):
        wait(handle)
        x.verify(" behind a busy stream")
    api.module.synchronize()
    return was_busy
