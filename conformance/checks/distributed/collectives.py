"""Checks the device's torch.distributed backend. Each check runs at every world size."""

from __future__ import annotations

import hashlib
from functools import partial

import torch
import torch.distributed as dist

from conformance.checks.distributed.calls import attempt, prepare, wait
from conformance.checks.distributed.data_parallel import step_of_ddp, step_of_fsdp
from conformance.checks.distributed.delays import be_late, behind_busy_stream, behind_late_rank
from conformance.checks.distributed.exchange import Exchange
from conformance.checks.distributed.payloads import bytes_of, rounding_bound
from conformance.checks.kinds.on_ranks import Rank, on_ranks
from conformance.numerics.dtypes import BOOL, COMPLEXES, FLOATS, INT8, INT32, INT64, UINT8

DOCS = "the documentation of torch.distributed"
ANY_ORDER = "that of a sum in any order, with a rounding in the dtype for each rank"

# Each function, with the capability that it needs.
MOVING = {
    "broadcast": "distributed",
    "all_gather": "distributed",
    "all_gather_into_tensor": "distributed",
    "gather": "rooted_collectives",
    "scatter": "rooted_collectives",
    "all_to_all": "all_to_all",
    "all_to_all_single": "all_to_all_single",
    "send": "send_recv",
    "isend": "send_recv",
    "batch_isend_irecv": "send_recv",
}
REDUCING = {
    "all_reduce": "distributed",
    "reduce": "rooted_collectives",
    "reduce_scatter": "distributed",
    "reduce_scatter_tensor": "distributed",
}
EVERY = MOVING | REDUCING


# These are documented to take complex tensors.
FOR_COMPLEX = ("all_reduce", "all_gather", "all_to_all", "all_to_all_single")
# Neither gloo nor NCCL has int16.
REQUIRED = (*FLOATS, INT8, UINT8, INT32, INT64, BOOL)


def _only(*ops: str) -> dict[str, str]:
    return {op: EVERY[op] for op in ops}


@on_ranks(MOVING, basis=DOCS, dtypes=REQUIRED)
def moves(test: Rank) -> None:
    """Every bit arrives in its place, at lengths that the world size does not divide."""
    for root, length in enumerate((1, 2, 7, 256, 1031, 65_537, 0)):
        attempt(Exchange(test, length, root=root), may_refuse=length == 0)


@on_ranks(REDUCING, basis=DOCS, dtypes=REQUIRED)
def reduces(test: Rank) -> None:
    """Each reduction of whole numbers is exact. A backend may refuse the bitwise ones."""
    for root, length in enumerate((1, 2, 7, 256, 1031, 65_537, 0)):
        attempt(Exchange(test, length, root=root), may_refuse=length == 0)
    bitwise = [] if test.dtype.is_floating_point else ["BAND", "BOR", "BXOR"]
    product = [] if "product_reduction" in test.lacks else ["PRODUCT"]
    for reduction in [*product, "MIN", "MAX", *bitwise]:
        for root, length in enumerate((1, 1031)):
            x = Exchange(test, length, reduction=reduction, root=root)
            attempt(x, may_refuse=reduction in bitwise)


@on_ranks(_only(*FOR_COMPLEX), basis=DOCS, dtypes=COMPLEXES)
def complex_numbers(test: Rank) -> None:
    """Both parts of complex numbers are moved, or summed."""
    for length in (1, 7, 1031, 65_537):
        attempt(Exchange(test, length))


@on_ranks(EVERY, basis="a call that is accepted must be right", dtypes=[UINT8])
def optional_dtypes(test: Rank) -> None:
    """The rarer integers, complex numbers and 8-bit floats are right, unless they are refused."""
    attempt(Exchange(test, 1031))
    # The likeliest refusals come last, since one may end the case.
    for name in (
        *("complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"),
        *("float8_e5m2fnuz", "int16", "uint16", "uint32", "uint64", "float8_e8m0fnu"),
    ):
        has_no_sum = name.startswith("float8") and "reduce" in test.op
        if not (has_no_sum or name in test.lacks):
            attempt(Exchange(test, 1031, dtype=getattr(torch, name)), may_refuse=True)


def expect_same_bits(test: Rank, x: torch.Tensor, what: str) -> None:
    digests = test.share(hashlib.sha256(bytes_of(x).numpy().tobytes()).hexdigest())
    test.expect(len(set(digests)) == 1, f"{what} gives the same bits on every rank")


@on_ranks(_only("all_reduce"), basis=DOCS, dtypes=FLOATS, bound=ANY_ORDER)
def rounds(test: Rank) -> None:
    """A sum or an average that rounds is within its bound, and the same on every rank."""
    generator = torch.Generator().manual_seed(test.seed)
    for reduction, divisor, roundings in [
        ("SUM", 1, test.size - 1),
        ("AVG", test.size, test.size + 1),
    ]:
        for length in (7, 1031, 262_147):
            drawn = torch.randn(test.size, length, generator=generator, dtype=torch.float64)
            operands = drawn.to(test.dtype)
            x = operands[test.rank].to(test.device, copy=True)
            call = partial(dist.all_reduce, x, getattr(dist.ReduceOp, reduction))
            if not test.completes(call, reduction, may_refuse=reduction == "AVG"):
                break
            terms = operands.double() / divisor
            error = (x.cpu().double() - terms.sum(0)).abs()
            holds = bool((error <= rounding_bound(terms.abs().sum(0), roundings, test.dtype)).all())
            test.expect(holds, f"{reduction} is within its bound\nit is off by {error.max():.3g}")
            expect_same_bits(test, x.cpu(), reduction)


@on_ranks(_only("all_reduce"), basis=DOCS, dtypes=FLOATS)
def special_values(test: Rank) -> None:
    """Any rank's infinity counts, and so does its NaN in a sum. All ranks get the same bits."""
    specials = torch.tensor([torch.nan, torch.inf, -torch.inf]).repeat_interleave(test.size)
    holders = torch.eye(test.size, dtype=torch.bool).repeat(1, 3)
    operands = specials.where(holders, torch.arange(test.size)[:, None] % 2 + 1.0)
    answers = {"SUM": operands.sum(0), "MIN": operands.amin(0), "MAX": operands.amax(0)}
    for reduction, right in answers.items():
        x = operands[test.rank].to(test.device, test.dtype, copy=True)
        dist.all_reduce(x, getattr(dist.ReduceOp, reduction))
        got = x.cpu().float()
        is_right = (got == right) | (got.isnan() & right.isnan())
        if reduction != "SUM":  # PyTorch leaves it open, and comparing with a NaN may pick either
            is_right |= right.isnan() & (got == operands).any(0)
        test.expect(bool(is_right.all()), f"{reduction} is right\nit gives {got}, not {right}")
        expect_same_bits(test, x.cpu(), f"{reduction} of special values")


@on_ranks(EVERY, basis=DOCS)
def large(test: Rank) -> None:
    """A call that moves 32 MiB, which a backend cuts into pieces, is right throughout."""
    has_one_part = test.op in ("broadcast", "all_reduce", "reduce")
    attempt(Exchange(test, 2**23 // (1 if has_one_part else max(2, test.size)) + 5))


@on_ranks(EVERY, basis="a view is a tensor, and the documentation excludes none")
def views(test: Rank) -> None:
    """A view at an odd offset is right, and one with gaps is right or refused."""
    for length in (7, 1031):
        attempt(Exchange(test, length, layout="offset"))
    for length in (7, 1031):
        attempt(Exchange(test, length, layout="strided"), may_refuse=True)


@on_ranks(_only("all_gather_into_tensor", "reduce_scatter_tensor"), basis=DOCS)
def stacked(test: Rank) -> None:
    """The ranks' parts may be stacked along a new dimension, as well as concatenated."""
    attempt(Exchange(test, 7), join=torch.stack)


@on_ranks(_only("all_to_all_single", "all_to_all", "all_gather", "reduce_scatter"), basis=DOCS)
def uneven_splits(test: Rank) -> None:
    """Parts of unequal lengths, some of them empty, arrive in their places.

    Only all_to_all_single must take them. Gloo refuses them in all_gather and all_to_all.
    """
    attempt(Exchange(test, 3))
    for length in (1, 3, 5, 1031):
        x = Exchange(test, length, is_uneven=True)
        attempt(x, may_refuse=test.op != "all_to_all_single")


@on_ranks(EVERY, basis=DOCS)
def subgroups(test: Rank) -> None:
    """A call in a subgroup involves only its members, and names its root or peer by global rank."""
    everyone = [*range(test.size)]
    for members in (everyone[1:], everyone[::2], everyone):
        is_enough = len(members) >= (2 if "send" in test.op else 1)
        for root in (0, -1) if is_enough else ():
            x = Exchange(test, 1031, members=members, root=root)
            if test.rank in members:
                wait(prepare(x)(async_op=False))
                x.verify(" in a subgroup")


@on_ranks(EVERY, basis="the documentation of torch.distributed, on asynchronous operations")
def asynchronous(test: Rank) -> None:
    """A call follows the earlier work of its stream, and its result is there once waited for."""
    for late in sorted({0, test.size - 1}):
        behind_late_rank(test, late)
    if "streams" not in test.lacks:
        were_busy = [behind_busy_stream(test, async_op) for async_op in (True, False, True)]
        if not any(were_busy):
            test.note("the order of streams held, but could not have failed, since none was busy")


@on_ranks({"barrier": "distributed"}, basis=DOCS)
def waits_for_all(test: Rank) -> None:
    """No rank leaves a barrier before the last one has come to it."""
    for async_op in (False, True):
        for late in range(test.size):
            key = f"came {test.serial()}"
            be_late(test, late)
            test.store.add(key, 1)
            wait(dist.barrier(async_op=async_op))
            test.expect(test.store.add(key, 0) == test.size, "all ranks had come to the barrier")


@on_ranks({"all_gather_object": "distributed", "broadcast_object_list": "distributed"}, basis=DOCS)
def objects(test: Rank) -> None:
    """Python objects of a different size on each rank arrive equal."""
    sent = [{"rank": rank, "text": "é" * 1000 * rank} for rank in range(test.size)]
    received: list[object] = [None] * test.size
    if test.op == "all_gather_object":
        dist.all_gather_object(received, sent[test.rank])
    else:
        received = [*sent] if test.rank == test.size - 1 else received
        dist.broadcast_object_list(received, test.size - 1)
    test.expect(received == sent, "the objects arrive equal")


@on_ranks(
    {"DistributedDataParallel": "backward", "fully_shard": "backward"},
    basis="the documentation: both average the ranks' gradients",
    bound=ANY_ORDER,
)
def training_step(test: Rank) -> None:
    """A step of DDP or of FSDP equals the same step on one rank."""
    (step_of_fsdp if test.op == "fully_shard" else step_of_ddp)(test)
