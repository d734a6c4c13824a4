"""Checks that operators run on the current stream, with one or two of each class.

A kernel or a library's handle that stays on the default stream gives right values in every other
check, since those never leave that stream.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch.nn import functional

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.runtime.races import Race, expect_order
from conformance.numerics.dtypes import COMPLEX64

Call = Callable[[torch.Tensor], torch.Tensor]
STREAM = "the documentation of torch.Stream: operators in its context run on it, in order"


def calls_by_op(rows: torch.Tensor) -> dict[str, Call]:
    """Return a call of each operator on a 64 x 64 matrix. `rows` is a permutation of its rows."""
    return {
        "clone": lambda x: x.clone(),
        "contiguous": lambda x: x.t().contiguous(),
        "to": lambda x: x.to(torch.int32),
        "cat": lambda x: torch.cat([x, x[:5]]),
        "tanh": lambda x: x.tanh(),
        "add": lambda x: x + x[0],
        "where": lambda x: torch.where(x > 0, x, x.t()),
        "sum": lambda x: x.sum(0),
        "argmax": lambda x: x.argmax(1),
        "cumsum": lambda x: x.flatten().cumsum(0),
        "softmax": lambda x: x.softmax(1),
        "sort": lambda x: x.flatten().sort().indices,
        "topk": lambda x: x.topk(5).values,
        "index_select": lambda x: x.index_select(0, rows),
        "index_add": lambda x: x.index_add(0, rows, x),
        "index_put": lambda x: x.index_put((rows,), x, accumulate=True),
        "nonzero": lambda x: (x > x.flip(0)).nonzero(),  # always half of the elements
        "mm": lambda x: x @ x,
        "bmm": lambda x: x.view(16, 16, 16) @ x.view(16, 16, 16),
        "addmm": lambda x: torch.addmm(x[0], x, x),
        "linalg.inv": lambda x: torch.linalg.inv(x + torch.diag(x[0].abs() + 64)).triu(1),
        "nn.functional.conv2d": lambda x: functional.conv2d(
            x.view(1, 4, 32, 32), x.flatten()[:288].view(8, 4, 3, 3)
        ),
        "nn.functional.max_pool2d": lambda x: functional.max_pool2d(x[None, None], 2),
        "nn.functional.interpolate": lambda x: functional.interpolate(x[None, None], size=96),
        "nn.functional.layer_norm": lambda x: functional.layer_norm(x, [64]),
        "nn.functional.batch_norm": lambda x: functional.batch_norm(
            x.view(4, 4, 16, 16), None, None, x[0, :4], x[1, :4], training=True
        ),
        "nn.functional.scaled_dot_product_attention": lambda x: (
            functional.scaled_dot_product_attention(*[x.view(1, 2, 32, 64)] * 3)
        ),
    }


@scenario(list(calls_by_op(torch.empty(0))), basis=STREAM, needs=["streams"])
def runs_on_current_stream(test: Scenario) -> None:
    """An operator on a side stream sees what that stream has written before it."""
    expect_current_stream(test, calls_by_op(torch.arange(63, -1, -1).to(test.device))[test.op])


@scenario("fft.rfft", basis=STREAM, dtypes=[COMPLEX64], needs=["streams"])
def transforms_on_current_stream(test: Scenario) -> None:
    """A Fourier transform on a side stream sees what that stream has written before it."""
    expect_current_stream(test, lambda x: torch.view_as_real(torch.fft.rfft(x)))


def expect_current_stream(test: Scenario, call: Call) -> None:
    """Make the call on a side stream, whose write of the operand is still behind a delay."""
    values = torch.Generator().manual_seed(test.seed)

    def distinct() -> torch.Tensor:
        return (torch.randperm(4096, generator=values).view(64, 64) / 1024 - 2).to(test.device)

    def program(race: Race) -> bool:
        x, fresh = distinct(), distinct()
        right, stale = call(fresh).cpu().double(), call(x).cpu().double()
        negated = -fresh
        race.delay()
        with race.on(race.producer):
            torch.neg(negated, out=x)  # a copy might hold up other streams' copies
        if race.is_ordered():
            with race.on(race.producer):
                result = call(x)
        else:  # on the default stream, and on a copy, since changing data could crash a kernel
            result = call(x.clone())
        race.settle()
        # Other checks judge the rounding, which may differ from call to call. Here the result
        # need only be far nearer to the right one than the poison's is.
        got, allowed = result.cpu().double(), (stale - right).abs().max() / 16
        return got.shape == right.shape and bool((got - right).abs().max() <= allowed)

    expect_order(test, program, f"{test.op} runs on the current stream")
