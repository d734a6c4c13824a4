"""A sample prints as the call that it makes."""

import torch

from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.operand import Operand
from conformance.samples.sample import Operator


def test_a_call_names_its_inputs_in_the_order_in_which_it_lists_them():
    x, y, out = (Operand.of([n], FLOAT32) for n in range(3))
    sample, numbers = Operator("add", torch.add, torch.add)(x, [y], out=out), iter(range(3))
    assert sample.inputs == [x, y, out]
    assert sample.source("f", lambda _: f"x{next(numbers)}") == "f(x0, [x1], out=x2)"
