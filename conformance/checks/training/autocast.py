"""Checks of torch.autocast and GradScaler, in what every backend that has them shares.

Each vendor picks its own lists of operators. The family `autocast_lists` records the rest.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.training.mixed_precision import (
    expect_close,
    expect_dtype,
    expect_lowered,
    in_double,
    lowered_dtype,
    lowering,
    whole_numbers,
)
from conformance.numerics.dtypes import BFLOAT16, FLOAT16

under_autocast = partial(
    scenario,
    basis="the documentation of torch.amp",
    dtypes=(FLOAT16, BFLOAT16),
    needs=("autocast",),
)
# bfloat16 has the range of float32, and needs no scaling. The scale is inverted in float64.
with_scaler = partial(under_autocast, "GradScaler", dtypes=(FLOAT16,))


@under_autocast("nn.functional.linear")
def linear_layers(test: Scenario) -> None:
    """A linear layer runs in the lower precision, with a bias and without."""
    expect_lowered(test, F.linear, (5, 16), (8, 16), (8,))
    expect_lowered(test, F.linear, (2, 5, 16), (8, 16))


@under_autocast("matmul")
def products(test: Scenario) -> None:
    """Matrix products run in the lower precision."""
    expect_lowered(test, torch.matmul, (2, 5, 16), (16, 8))
    expect_lowered(test, torch.mm, (5, 16), (16, 8))
    expect_lowered(test, torch.bmm, (2, 5, 16), (2, 16, 8))
    expect_lowered(test, torch.addmm, (8,), (5, 16), (16, 8))
    expect_lowered(test, torch.baddbmm, (2, 5, 8), (2, 5, 16), (2, 16, 8))


@under_autocast("nn.functional.conv2d")
def convolutions(test: Scenario) -> None:
    """Convolutions run in the lower precision."""
    expect_lowered(test, F.conv2d, (2, 3, 6, 7), (4, 3, 2, 2), (4,))
    expect_lowered(test, F.conv1d, (2, 3, 9), (4, 3, 2))


@under_autocast("nn.functional.scaled_dot_product_attention")
def attention(test: Scenario) -> None:
    """Attention runs in the lower precision."""
    expect_lowered(test, F.scaled_dot_product_attention, *[(2, 2, 8, 16)] * 3)


@under_autocast("autocast")
def unlisted_operators(test: Scenario) -> None:
    """An operator on no list keeps its dtype, as does a call in place or with out=."""
    a, b, c = whole_numbers(test, (8, 8), (8, 8), (8, 8))
    for x in (a, a.to(test.dtype)):
        with lowering(test):
            results = {"neg": -x, "abs": x.abs(), "add": x + x, "t": x.t()}
        host = x.cpu()
        for (name, result), right in zip(
            results.items(), (-host, host.abs(), host + host, host.t()), strict=True
        ):
            test.expect_equal(result, right, f"autocast leaves {name} of {x.dtype} alone")
    # A third, which 16 bits cannot hold, shows whether an operand was cast.
    third = (a.cpu() / 3).to(test.device)
    with lowering(test):
        inside = torch.mm(third, b, out=torch.empty_like(c)), c.clone().addmm_(third, b)
    outside = torch.mm(third, b, out=torch.empty_like(c)), c.clone().addmm_(third, b)
    for name, result, right in zip(("mm with out=", "addmm_"), inside, outside, strict=True):
        test.expect_equal(result, right, f"autocast leaves {name} alone")


@under_autocast("autocast")
def nesting(test: Scenario) -> None:
    """A nested region turns autocast off or on, and each exit restores what held before."""
    dtype, (a, b) = lowered_dtype(test), whole_numbers(test, (5, 16), (16, 8))
    right = torch.mm(*in_double([a, b]))

    def expect_product(dtype: torch.dtype, where: str) -> None:
        product = torch.mm(a, b)
        expect_dtype(test, product, dtype, f"a product {where}")
        expect_close(test, product, right, f"a product {where}")

    with lowering(test):
        expect_product(dtype, "under autocast")
        with torch.autocast(test.device.type, test.dtype, enabled=False):
            expect_product(torch.float32, "in a disabled region")
            with lowering(test):
                expect_product(dtype, "in an enabled region within a disabled one")
            expect_product(torch.float32, "back in the disabled region")
        expect_product(dtype, "after the disabled region")
    expect_product(torch.float32, "after autocast")


@under_autocast("autocast", needs=("autocast", "backward"))
def gradients(test: Scenario) -> None:
    """The float32 operands of a lowered operator get the right gradients, in float32."""
    calls: list[tuple[Any, ...]] = [  # the shapes of the operands, and then of the result
        (F.linear, (5, 16), (8, 16), (8,), (5, 8)),
        (torch.matmul, (2, 5, 16), (16, 8), (2, 5, 8)),
        (F.conv2d, (2, 3, 6, 7), (4, 3, 2, 2), (4,), (2, 4, 5, 6)),
        (F.scaled_dot_product_attention, *[(2, 2, 8, 16)] * 4),
    ]
    for function, *shapes in calls:
        *operands, grad_output = whole_numbers(test, *shapes)
        doubles = in_double([x.requires_grad_() for x in operands])
        rights = torch.autograd.grad(function(*doubles), doubles, in_double([grad_output]))
        with lowering(test):
            result = function(*operands)
        found = torch.autograd.grad(result, operands, grad_output.to(result.dtype))
        for position, (gradient, right) in enumerate(zip(found, rights, strict=True)):
            what = f"the gradient of operand {position} of {function.__name__}"
            expect_dtype(test, gradient, torch.float32, what)
            expect_close(test, gradient, right, what)


@under_autocast("autocast", needs=("autocast", "backward"))
def cached_weights(test: Scenario) -> None:
    """A weight that is used twice gets both gradients, and its cast is not kept after an update."""
    x, y, weight = whole_numbers(test, (5, 16), (5, 16), (8, 16))
    weight.requires_grad_()
    for when in ("at first", "after an update"):
        wide_x, wide_y, wide_weight = in_double([x, y, weight])
        right = F.linear(wide_x, wide_weight) + F.linear(wide_y, wide_weight)
        with lowering(test):
            result = F.linear(x, weight) + F.linear(y, weight)
        expect_close(test, result, right, f"the result {when}")
        (gradient,) = torch.autograd.grad(result.float().sum(), weight)
        (right_gradient,) = torch.autograd.grad(right.sum(), wide_weight)
        expect_close(test, gradient, right_gradient, f"the gradient {when}")
        with torch.no_grad():
            weight += 1


def expect_scaled_steps(
    test: Scenario, scale: float, steps: list[tuple[float, bool, float]], **options: Any
) -> None:
    """Train two weights by SGD and a GradScaler that grows after two good steps.

    Each of `steps` has a number to add to the last gradient, whether the step must be taken, and
    the scale afterwards. Every value is a small multiple of a power of two, so nothing rounds.
    """
    shapes = (67,), (7, 10_001)  # more than one block of a multi-tensor kernel
    drawn = whole_numbers(test, *shapes, *shapes)
    weights, inputs = [x.requires_grad_() for x in drawn[:2]], drawn[2:]
    rights = [x.detach().to("cpu", copy=True) for x in weights]
    optimizer = torch.optim.SGD(weights, lr=0.5, **options)
    scaler = torch.amp.GradScaler(test.device.type, init_scale=scale, growth_interval=2)
    for number, (added, is_taken, next_scale) in enumerate(steps, start=1):
        optimizer.zero_grad()
        terms = [w.to(test.dtype) * x.to(test.dtype) for w, x in zip(weights, inputs, strict=True)]
        spoiler = torch.zeros(shapes[-1])
        spoiler[-1, -1] = added
        terms.append(weights[-1] * spoiler.to(test.device))
        scaler.scale(torch.stack([term.float().sum() for term in terms]).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        outcome = "applies the unscaled gradients" if is_taken else "is skipped"
        for weight, right, x in zip(weights, rights, inputs, strict=True):
            right -= 0.5 * is_taken * x.cpu()
            test.expect_equal(weight.detach(), right, f"step {number} {outcome}")
        found = scaler.get_scale()
        test.expect(
            found == next_scale, f"step {number} leaves the scale {next_scale}, not {found}"
        )


@with_scaler(needs=("autocast", "backward", "float64"))
def scaler_grows(test: Scenario) -> None:
    """Without an overflow, each step applies the unscaled gradients, and the scale grows."""
    expect_scaled_steps(test, 64, [(0, True, 64), (0, True, 128), (0, True, 128)])


@with_scaler(needs=("autocast", "backward", "float64"))
def scaler_backs_off(test: Scenario) -> None:
    """An overflow in float16, or one infinity or NaN, skips the step and halves the scale."""
    expect_scaled_steps(test, 2**17, [(0, False, 2**16), (0, False, 2**15), (0, True, 2**15)])
    expect_scaled_steps(
        test, 64, [(0, True, 64), (-torch.inf, False, 32), (0, True, 32), (torch.nan, False, 16)]
    )


@with_scaler(needs=("autocast", "backward", "float64", "fused_optimizers"))
def scaler_with_fused_step(test: Scenario) -> None:
    """A fused optimizer unscales the gradients, and skips an overflow, in its own kernel."""
    expect_scaled_steps(
        test, 64, [(0, True, 64), (torch.inf, False, 32), (0, True, 32)], fused=True
    )
