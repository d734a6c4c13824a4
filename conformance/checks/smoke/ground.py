"""Checks of what every other check stands on: copies, views, and writes through views.

They use no arithmetic on the device, so a failure here is not that of an operator.
"""

from __future__ import annotations

from collections.abc import Callable

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.numerics.dtypes import EVERY_DTYPE, WITH_COMPLEX

View = Callable[[torch.Tensor], torch.Tensor]


def numbered(dtype: torch.dtype) -> torch.Tensor:
    """Return a 4 x 5 x 6 tensor on the CPU, whose elements differ wherever the dtype allows."""
    count = torch.arange(120).view(4, 5, 6)
    return count % 7 < 3 if dtype is torch.bool else count.to(dtype)


def views_by_name() -> dict[str, View]:
    return {
        "x.transpose(0, 2)": lambda x: x.transpose(0, 2),
        "x[1:3]": lambda x: x[1:3],
        "x[..., 1::2]": lambda x: x[..., 1::2],
        "x[:, 2]": lambda x: x[:, 2],
        "x.view(20, 6)": lambda x: x.view(20, 6),
        "x.view(20, 6).t()[2:]": lambda x: x.view(20, 6).t()[2:],
        "x.chunk(2, -1)[1]": lambda x: x.chunk(2, -1)[1],
        "x.detach()": lambda x: x.detach(),
    }


@scenario("to", basis="the documentation of Tensor.to", dtypes=WITH_COMPLEX)
def copies(test: Scenario) -> None:
    """A tensor keeps its dtype, its shape and its values on the way to the device and back."""
    x = numbered(test.dtype)
    if x.is_floating_point() or x.is_complex():
        finfo = torch.finfo(x.dtype)
        extremes = [finfo.min, finfo.max, 1 + finfo.eps, 0.1, -torch.inf, torch.nan]
        x[0, 0] = torch.tensor(extremes, dtype=x.dtype)
    elif x.dtype is not torch.bool:
        x[0, 0, :2] = torch.tensor([torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max])
    for name, host in {"a tensor": x, "a scalar": x[1, 2, 3]}.items():
        test.expect_equal(host.to(test.device), host, f"{name} comes back as it was sent")
    if test.device.type != "cpu":
        there = x.to(test.device)
        there.cpu().zero_()
        test.expect_equal(there, x, "a write to x.cpu() leaves x alone")


@scenario("view", basis="the documentation of tensor views", dtypes=EVERY_DTYPE)
def views(test: Scenario) -> None:
    """A view shows the elements of its base that it shows on the CPU."""
    host = numbered(test.dtype)
    x = host.to(test.device)
    expanded = {"x[:1].expand(3, 5, 6)": lambda x: x[:1].expand(3, 5, 6)}
    for name, view in (views_by_name() | expanded).items():
        test.expect_equal(view(x), view(host), f"{name} has the right elements")


@scenario("copy_", basis="the documentation of tensor views", dtypes=EVERY_DTYPE)
def writes_through_views(test: Scenario) -> None:
    """A write to a view reaches its base, and a write to the base shows in the view."""
    for name, view in views_by_name().items():
        host = numbered(test.dtype)
        x, source = host.clone().to(test.device), view(host.flip(0, 1, 2)).contiguous()
        view(host).copy_(source)
        target = view(x)
        target.copy_(source.to(test.device))
        test.expect_equal(x, host, f"a write to {name} changes those elements of x, and no others")
        x.copy_(host.flip(0).to(test.device))
        test.expect_equal(target, view(host.flip(0)), f"a write to x shows in {name}")
    # The copy keeps the strides, so the device writes it as it would a view.
    test.expect_equal(host.mT.to(test.device), host.mT, "a transposed tensor arrives whole")
