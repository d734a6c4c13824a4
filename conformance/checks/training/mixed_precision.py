"""What the scenarios of autocast share. A reproducer carries a copy, so it uses only torch."""

from __future__ import annotations

import warnings
from typing import Any

import torch

from conformance.checks.kinds.scenario import Scenario


def lowering(test: Scenario) -> torch.autocast:
    """Return an autocast context for the case's device and dtype."""
    return torch.autocast(test.device.type, test.dtype)


def lowered_dtype(test: Scenario) -> torch.dtype:
    """Return the dtype that a lowered operator gives.

    A backend may offer only one 16-bit type. For the other, PyTorch warns and leaves autocast off.
    """
    offered = []
    for dtype in (torch.float16, torch.bfloat16):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                context = torch.autocast(test.device.type, dtype)
            except RuntimeError:  # as on a GPU that has no bfloat16
                continue
        with context:
            offered += [dtype] if torch.is_autocast_enabled(test.device.type) else []
    test.expect(bool(offered), "autocast takes float16 or bfloat16")
    return test.dtype if test.dtype in offered else torch.float32


def whole_numbers(test: Scenario, *shapes: tuple[int, ...]) -> list[torch.Tensor]:
    """Return float32 tensors of -1, 0 and 1 on the device, which autocast casts exactly."""
    generator = torch.Generator().manual_seed(test.seed)
    drawn = [torch.randint(-1, 2, shape, generator=generator) for shape in shapes]
    return [x.float().to(test.device) for x in drawn]


def in_double(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    return [x.detach().cpu().double().requires_grad_(x.requires_grad) for x in tensors]


def expect_dtype(test: Scenario, x: torch.Tensor, dtype: torch.dtype, what: str) -> None:
    test.expect(x.dtype is dtype, f"{what} is {dtype}\nIt is {x.dtype}.")


def expect_close(test: Scenario, actual: torch.Tensor, right: torch.Tensor, what: str) -> None:
    """Expect the right values, but for eight roundings of the largest to the case's dtype."""
    test.expect(actual.shape == right.shape, f"{what} has the shape {list(right.shape)}")
    bound = 4 * torch.finfo(test.dtype).eps * right.detach().abs().max().item()
    error = (actual.detach().cpu().double() - right.detach()).abs().max().item()
    test.expect(
        error <= bound, f"{what} is right\nIts error is {error:.3g}, of {bound:.3g} allowed."
    )


def expect_lowered(test: Scenario, function: Any, *shapes: tuple[int, ...]) -> None:
    """Expect the right result in the lower precision, from float32 operands and from mixed ones."""
    dtype, operands = lowered_dtype(test), whole_numbers(test, *shapes)
    right = function(*in_double(operands))
    for kind, first in (("float32", operands[0]), ("mixed", operands[0].to(dtype))):
        with lowering(test):
            result = function(first, *operands[1:])
        what = f"{function.__name__} of {kind} operands under autocast"
        expect_dtype(test, result, dtype, what)
        expect_close(test, result, right, what)
