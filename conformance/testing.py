"""The kit's bounds, for a vendor's own tests.

x = torch.rand(4099).to(device)
assert_within(my_rsqrt(x), 1 / exact(x).sqrt())
"""

from __future__ import annotations

import numpy as np
import torch

from conformance.devices.call import Output
from conformance.devices.transfer import download, dtype_name
from conformance.judging.messages import mismatch
from conformance.numerics import approx
from conformance.numerics.approx import Approx
from conformance.numerics.dtypes import DTYPES, FLOATS
from conformance.numerics.operand import Operand

__all__ = ["Approx", "assert_within", "exact"]


def exact(tensor: torch.Tensor) -> Approx:
    """Wrap a tensor's values, so that arithmetic on them gives the true result and its bound."""
    dtype = DTYPES.get(dtype_name(tensor))
    if dtype is None or dtype not in FLOATS:
        raise TypeError(f"bounds are for {', '.join(map(str, FLOATS))}, not {tensor.dtype}")
    return approx.exact(Operand.of(download(tensor), dtype))


def assert_within(actual: torch.Tensor, formula: Approx) -> None:
    """Fail unless every element is one that a correct device may give for the formula."""
    __tracebackhide__ = True
    expected, output = formula.expected(), Output(download(actual), dtype_name(actual), "")
    if wrong := mismatch([expected], [output], ""):
        raise AssertionError(wrong)
    with np.errstate(all="ignore"):
        worst = expected.compare(output.values)
    if worst.wrong:
        raise AssertionError(
            f"{worst.wrong} of {actual.numel()} elements are wrong, worst at {list(worst.index)}: "
            f"expected {worst.expected}, actual {worst.actual}; "
            f"error {worst.error:.3g} ULP, bound {worst.bound:.3g} ULP"
        )
