"""Says for each collective what a rank passes to it, and what it must get back.

Each function puts its tensors on the device, and returns the call, which takes `async_op`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from conformance.checks.distributed.exchange import Exchange
from conformance.checks.kinds.on_ranks import Rank

Call = Callable[..., Any]


def broadcast(x: Exchange) -> Call:
    sent = x.data(x.root)
    tensor = x.input(sent) if x.rank == x.root else x.output(sent)
    return partial(dist.broadcast, tensor, x.members[x.root], x.group)


def all_reduce(x: Exchange) -> Call:
    tensor = x.tensor(x.operand(x.rank), x.result())
    return partial(dist.all_reduce, tensor, getattr(dist.ReduceOp, x.reduction), x.group)


def reduce(x: Exchange) -> Call:
    tensor = x.tensor(x.operand(x.rank), x.result() if x.rank == x.root else None)
    op = getattr(dist.ReduceOp, x.reduction)
    return partial(dist.reduce, tensor, x.members[x.root], op, x.group)


def all_gather(x: Exchange) -> Call:
    outputs = [x.output(x.data(source)) for source in x.ranks]
    return partial(dist.all_gather, outputs, x.input(x.data(x.rank)), x.group)


def all_gather_into_tensor(x: Exchange, join: Call = torch.cat) -> Call:
    output = x.output(join([x.data(source) for source in x.ranks]))
    function = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor  # from 2.13
    return partial(function, output, x.input(x.data(x.rank)), x.group)


def gather(x: Exchange) -> Call:
    outputs = [x.output(x.data(source)) for source in x.ranks] if x.rank == x.root else None
    return partial(dist.gather, x.input(x.data(x.rank)), outputs, x.members[x.root], x.group)


def scatter(x: Exchange) -> Call:
    inputs = [x.input(x.data(x.root, part)) for part in x.ranks] if x.rank == x.root else None
    output = x.output(x.data(x.root, x.rank))
    return partial(dist.scatter, output, inputs, x.members[x.root], x.group)


def reduce_scatter(x: Exchange) -> Call:
    # Nothing promises that a reduction leaves its inputs alone.
    inputs = [x.tensor(x.operand(x.rank, part), None) for part in x.ranks]
    op = getattr(dist.ReduceOp, x.reduction)
    return partial(dist.reduce_scatter, x.output(x.result(x.rank)), inputs, op, x.group)


def reduce_scatter_tensor(x: Exchange, join: Call = torch.cat) -> Call:
    whole = x.tensor(join([x.operand(x.rank, part) for part in x.ranks]), None)
    op = getattr(dist.ReduceOp, x.reduction)
    function = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
    return partial(function, x.output(x.result(x.rank)), whole, op, x.group)


def all_to_all(x: Exchange) -> Call:
    outputs = [x.output(x.data(source, x.rank)) for source in x.ranks]
    inputs = [x.input(x.data(x.rank, part)) for part in x.ranks]
    return partial(dist.all_to_all, outputs, inputs, x.group)


def all_to_all_single(x: Exchange) -> Call:
    received = [x.data(source, x.rank) for source in x.ranks]
    sent = [x.data(x.rank, part) for part in x.ranks]
    into, out_of = [[*map(len, parts)] if x.is_uneven else None for parts in (received, sent)]
    output, whole = x.output(torch.cat(received)), x.input(torch.cat(sent))
    return partial(dist.all_to_all_single, output, whole, into, out_of, x.group)


def ring(x: Exchange, sender: Call, receiver: Call) -> list[tuple[Call, torch.Tensor, int]]:
    """List the steps that send two messages to the next rank, and take two from the one before.

    Odd ranks receive first, so that blocking calls cannot wait for each other in a circle.
    """
    before, after = (x.rank - 1) % x.size, (x.rank + 1) % x.size
    sends = [(sender, x.input(x.data(x.rank, n)), x.members[after]) for n in range(2)]
    receives = [(receiver, x.output(x.data(before, n)), x.members[before]) for n in range(2)]
    return receives + sends if x.rank % 2 else sends + receives


def send(x: Exchange) -> Call:
    steps = ring(x, dist.send, dist.recv)

    def call(async_op: bool) -> None:
        for function, tensor, peer in steps:
            function(tensor, peer, x.group)

    return call


def isend(x: Exchange) -> Call:
    steps = ring(x, dist.isend, dist.irecv)
    return lambda async_op: [function(tensor, peer, x.group) for function, tensor, peer in steps]


def batch_isend_irecv(x: Exchange) -> Call:
    batch = [dist.P2POp(*step, x.group) for step in ring(x, dist.isend, dist.irecv)]
    return lambda async_op: dist.batch_isend_irecv(batch)


def prepare(x: Exchange, **options: Any) -> Call:
    """Put the tensors of the case's collective on the device, and return its call."""
    collectives: list[Call] = [broadcast, all_reduce, reduce, gather, scatter, all_gather]
    collectives += [all_gather_into_tensor, reduce_scatter, reduce_scatter_tensor]
    collectives += [all_to_all, all_to_all_single, send, isend, batch_isend_irecv]
    return next(each for each in collectives if each.__name__ == x.test.op)(x, **options)


def wait(returned: Any) -> None:
    """Wait for what a call returned: nothing, one handle or a list of them."""
    for work in returned if isinstance(returned, list) else [returned]:
        if work is not None:
            work.wait()


def attempt(x: Exchange, may_refuse: bool = False, **options: Any) -> None:
    """Make the case's collective on all ranks, and judge it."""
    if x.test.is_spent:
        return
    call = prepare(x, **options)
    what = f"{x.length} elements of {x.dtype}, {x.layout}"
    if x.test.completes(lambda: wait(call(async_op=False)), what, may_refuse):
        x.verify()
    elif not still_works(x.test):
        x.test.is_spent = True
        x.test.note(f"the backend stopped working after it raised for {what}, so the case ended")


def still_works(test: Rank) -> bool:
    """Return whether a plain call is right on all ranks, and record no failure if it is not.

    Nothing promises that after an exception. NCCL's all_to_all silently does nothing once it has
    refused a dtype.
    """
    earlier, x = len(test.failures), Exchange(test, 7, dtype=torch.float32)
    call = prepare(x)
    if test.completes(lambda: wait(call(async_op=False)), "a plain call"):
        x.verify()
    answer = "wrong" if test.failures[earlier:] else "right"
    del test.failures[earlier:]
    return "wrong" not in test.share(answer)
