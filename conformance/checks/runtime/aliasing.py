"""Checks that every view shares its base's memory, and that a copy shares none."""

from __future__ import annotations

from collections.abc import Callable

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.numerics.dtypes import COMPLEX64

Function = Callable[[torch.Tensor], torch.Tensor]
VIEWS = "the documentation of tensor views"


def views_by_op() -> dict[str, Function]:
    """Return a view of a 4 x 5 x 6 tensor by each operator. No element is in a view twice."""
    return {
        "__getitem__": lambda x: x[1:, None, ::2, 3],
        "as_strided": lambda x: x.as_strided((3, 4), (31, 2), 5),
        "chunk": lambda x: x.chunk(3, 2)[1],
        "contiguous": lambda x: x[1:].contiguous(),
        "detach": lambda x: x.detach(),
        "diagonal": lambda x: x.diagonal(1, 1, 2),
        "expand": lambda x: x[2].expand(1, 5, 6),
        "hsplit": lambda x: x.hsplit([2])[1],
        "movedim": lambda x: x.movedim(0, 2),
        "mT": lambda x: x.mT,
        "narrow": lambda x: x.narrow(1, 1, 3),
        "permute": lambda x: x.permute(2, 0, 1),
        "select": lambda x: x.select(2, 4),
        "split": lambda x: x.split(2, 1)[2],
        "split_with_sizes": lambda x: x.split_with_sizes([1, 3, 2], 2)[1],
        "squeeze": lambda x: x[:, 1:2].squeeze(),
        "t": lambda x: x[1].t(),
        "tensor_split": lambda x: x.tensor_split(2, 1)[1],
        "transpose": lambda x: x.transpose(0, 2),
        "unbind": lambda x: x.unbind(1)[3],
        "unflatten": lambda x: x.unflatten(2, (2, 3)),
        "unfold": lambda x: x.unfold(2, 2, 3),
        "unsqueeze": lambda x: x.unsqueeze(1),
        "view": lambda x: x.view(6, 20),
    }


@scenario(list(views_by_op()), basis=VIEWS)
def writes_through(test: Scenario) -> None:
    """A write to a view, in any form, reaches its base, and one to the base shows in the view."""
    expect_view(test, views_by_op()[test.op])


def expect_view(test: Scenario, view: Function) -> None:
    """Expect that the function gives a view of a 4 x 5 x 6 tensor, and no copy of it."""
    places = view(torch.arange(120).view(4, 5, 6))
    expected, source = torch.arange(120.0), -1.0 - places
    x = expected.view(4, 5, 6).clone().to(test.device)
    target, there = view(x), source.to(test.device)
    writes = {
        "copy_": (lambda: target.copy_(there), source),
        "an in-place operator": (lambda: target.mul_(2), 2 * source),
        "out=": (lambda: torch.neg(there, out=target), -source),
        "fill_": (lambda: target.fill_(7), torch.tensor(7.0)),
        "a copy from the host": (lambda: target.copy_(source), source),
    }
    for form, (write, values) in writes.items():
        write()
        expected[places] = values
        test.expect_equal(x, expected.view(4, 5, 6), f"{form} changes those elements of the base")
    x.add_(1000)
    test.expect_equal(target, source + 1000, "a write to the base shows in the view")


@scenario(["real", "imag", "view_as_real"], basis=VIEWS, dtypes=[COMPLEX64])
def writes_through_parts(test: Scenario) -> None:
    """A write to a real view of a complex tensor reaches that tensor."""
    x = torch.full((5, 7), 1 + 2j).to(test.device)
    getattr(torch, test.op)(x).fill_(7)
    value = {"real": 7 + 2j, "imag": 1 + 7j, "view_as_real": 7 + 7j}[test.op]
    test.expect_equal(x, torch.full((5, 7), value), "the write reaches those parts of the base")


def copies_by_op() -> dict[str, Function]:
    """Return calls whose result is a new tensor, although it has just its operand's values."""
    return {
        "clone": lambda x: x.clone(),
        "to": lambda x: x.to(x.device, copy=True),
        "cat": lambda x: torch.cat([x]),
        "repeat": lambda x: x.repeat(1, 1),
        "roll": lambda x: x.roll(0, 0),
        "mul": lambda x: x * 1,
        "sum": lambda x: x[None].sum(0),
        "nn.functional.pad": lambda x: torch.nn.functional.pad(x, (0, 0)),
    }


@scenario(list(copies_by_op()), basis=f"{VIEWS}, which lists the operators that return one")
def copies_share_nothing(test: Scenario) -> None:
    """An operator that is no view returns new memory, even when it has nothing to compute."""
    x = torch.arange(35.0).view(5, 7).to(test.device)
    expect_separate(test, x, copies_by_op()[test.op](x))


@scenario("to", basis="the documentation of Tensor.to")
def transfers_share_nothing(test: Scenario) -> None:
    """A copy to the host or from it shares no memory with its original, or with another copy."""
    is_host = test.device.type == "cpu"  # where only copy=True makes a copy

    def pair() -> tuple[torch.Tensor, torch.Tensor]:
        host = torch.arange(35.0).view(5, 7)
        return host, host.to(test.device, copy=is_host)

    def downloaded(x: torch.Tensor) -> torch.Tensor:
        return x.clone() if is_host else x.cpu()

    expect_separate(test, *pair())
    x = pair()[1]
    expect_separate(test, x, downloaded(x))
    x = pair()[1]
    expect_separate(test, downloaded(x), downloaded(x))


def expect_separate(test: Scenario, original: torch.Tensor, twin: torch.Tensor) -> None:
    """Expect that a write to either of two tensors with the values 0 to 34 spares the other."""
    values = torch.arange(35.0).view(5, 7)
    original.add_(100)
    test.expect_equal(twin, values, "a write to the original leaves the copy alone")
    twin.zero_()
    test.expect_equal(original, values + 100, "a write to the copy leaves the original alone")
