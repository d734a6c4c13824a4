"""Records where a device's autocast differs from the lists that PyTorch documents for CUDA.

Each vendor picks its own lists, so a difference is no failure. It tells a user where a model that
was tuned on CUDA computes in another precision.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.training.mixed_precision import lowered_dtype, lowering, whole_numbers
from conformance.numerics.dtypes import BFLOAT16, FLOAT16

as_on_cuda = partial(
    scenario,
    "autocast",
    basis="CUDA's lists in the documentation of torch.amp",
    dtypes=(FLOAT16, BFLOAT16),
    needs=("autocast",),
)


def expect_all_give(test: Scenario, dtype: torch.dtype, calls: dict[str, Any]) -> None:
    """Make each call under autocast, and name all those that give another dtype or raise."""
    others = []
    for name, call in calls.items():
        try:
            with lowering(test):
                others += [] if call().dtype is dtype else [name]
        except RuntimeError:
            others.append(f"{name} (raises)")
    test.expect(not others, f"these give {dtype} under autocast, as on CUDA: {', '.join(others)}")


@as_on_cuda()
def lowered(test: Scenario) -> None:
    """The less common products and convolutions run in the lower precision."""
    x, v, cube = whole_numbers(test, (4, 4), (4,), (2, 2, 2, 2, 2))
    calls = {
        "addbmm": lambda: torch.addbmm(x, x[None], x[None]),
        "addmv": lambda: torch.addmv(v, x, v),
        "addr": lambda: torch.addr(x, v, v),
        "conv3d": lambda: F.conv3d(cube, cube),
        "conv_transpose1d": lambda: F.conv_transpose1d(cube[0, 0], cube[0, 0]),
        "conv_transpose2d": lambda: F.conv_transpose2d(cube[0], cube[0]),
        "linalg.multi_dot": lambda: torch.linalg.multi_dot([x, x, x]),
        "mv": lambda: torch.mv(x, v),
        "prelu": lambda: F.prelu(x, v),
    }
    expect_all_give(test, lowered_dtype(test), calls)


@as_on_cuda()
def widened(test: Scenario) -> None:
    """Sums, norms, losses and functions of a wide range run in float32."""
    x = test.random(4, 4).abs()
    classes = torch.arange(4).to(test.device)
    calls = {
        "binary_cross_entropy_with_logits": lambda: F.binary_cross_entropy_with_logits(x, x),
        "cross_entropy": lambda: F.cross_entropy(x, classes),
        "cumsum": lambda: x.cumsum(1),
        "exp": x.exp,
        "group_norm": lambda: F.group_norm(x, 2),
        "l1_loss": lambda: F.l1_loss(x, x),
        "layer_norm": lambda: F.layer_norm(x, (4,)),
        "log": x.log,
        "log_softmax": lambda: x.log_softmax(1),
        "mse_loss": lambda: F.mse_loss(x, x),
        "pow": lambda: x.pow(3),
        "prod": x.prod,
        "rsqrt": x.rsqrt,
        "softmax": lambda: x.softmax(1),
        "softplus": lambda: F.softplus(x),
        "sum": x.sum,
    }
    expect_all_give(test, torch.float32, calls)


@as_on_cuda()
def promoted(test: Scenario) -> None:
    """Operators that need one dtype take the widest of their operands'."""
    narrow = test.random(4, 3)
    wide, index = narrow.float(), torch.zeros(4, 3, dtype=torch.int64).to(test.device)
    calls = {
        "addcmul": lambda: torch.addcmul(narrow, wide, narrow),
        "atan2": lambda: torch.atan2(narrow, wide),
        "cross": lambda: torch.cross(narrow, wide, dim=1),
        "dot": lambda: torch.dot(narrow[0], wide[0]),
        "scatter_add": lambda: torch.scatter_add(narrow, 0, index, wide),
    }
    expect_all_give(test, torch.float32, calls)
