"""The kit's bounds and checks, for a vendor's own tests and custom operators.

x = torch.rand(4099).to(device)
assert_within(my_rsqrt(x), 1 / exact(x).sqrt())
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from conformance.checks.custom.declarations import check, sweep
from conformance.checks.custom.operators import dtypes_of, operator, tolerance_named
from conformance.devices.call import Output
from conformance.devices.transfer import download, dtype_name
from conformance.judging.messages import mismatch
from conformance.numerics import approx
from conformance.numerics.dtypes import DTYPES, FLOATS
from conformance.numerics.expected import Expected
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.numerics.references import composed
from conformance.numerics.references.composed import Composable as Approx
from conformance.opinfo.oracle import by_oracle, gradient
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Function, Operator, Sample
from conformance.samples.variants import every_layout

__all__ = [
    "Approx",
    "InputGenerator",
    "Operator",
    "Sample",
    "assert_within",
    "calibrated",
    "check",
    "every_layout",
    "exact",
    "gradient",
    "operator",
    "sweep",
]

Formula = approx.Approx | Expected


def exact(tensor: torch.Tensor) -> Approx:
    """Wrap a tensor's values, so that arithmetic on them gives the true result and its bound."""
    dtype = DTYPES.get(dtype_name(tensor))
    if dtype is None or dtype not in FLOATS:
        raise TypeError(f"bounds are for {', '.join(map(str, FLOATS))}, not {tensor.dtype}")
    return composed.exact(Operand.of(download(tensor), dtype))


def calibrated(
    formula: Function, *args: Any, tolerance: str = "normwise", **kwargs: Any
) -> list[Expected]:
    """Run a plain PyTorch formula on the CPU in float64, and calibrate a bound for each output."""

    def on_the_host(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            return Operand.of(download(x), dtypes_of([x.dtype])[0])
        return dtypes_of([x])[0] if isinstance(x, torch.dtype) else x

    op = by_oracle(Operator("formula", formula, formula), tolerance_named(tolerance))
    with np.errstate(all="ignore"):
        return op(*args, **kwargs).mapped(on_the_host).expectation()


def assert_within(
    actual: torch.Tensor | Sequence[torch.Tensor], formula: Formula | Sequence[Formula]
) -> None:
    """Fail unless every element is one that a correct device may give for the formula."""
    __tracebackhide__ = True
    with np.errstate(all="ignore"):
        expected = approx.outputs_of(formula)
        outputs = [Output(download(each), dtype_name(each), "") for each in leaves(actual)]
        if wrong := mismatch(expected, outputs, ""):
            raise AssertionError(wrong)
        for number, (right, output) in enumerate(zip(expected, outputs, strict=True)):
            worst = right.compare(output.values)
            if worst.wrong:
                raise AssertionError(
                    f"{f'output {number}: ' if outputs[1:] else ''}"
                    f"{worst.wrong} of {output.values.size} elements are wrong, "
                    f"worst at {list(worst.index)}: "
                    f"expected {worst.expected}, actual {worst.actual}; "
                    f"error {worst.error:.3g} ULP, bound {worst.bound:.3g} ULP"
                )
