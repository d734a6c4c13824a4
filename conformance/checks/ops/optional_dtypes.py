"""Repeats the checks of OpInfo's samples in the optional dtypes, wherever OpInfo lists them.

They have families of their own, since a skip-list for `opinfo` may be older than they are.
"""

from __future__ import annotations

from dataclasses import replace

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops import opinfo
from conformance.numerics.dtypes import COMPLEX32, QUANTISED, RARE
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator

for family, dtypes in (("rare_dtypes", RARE), ("small_floats", QUANTISED)):
    check(*opinfo.operators(), dtypes=dtypes, modes=EAGER, family=family)(opinfo.samples)
    with_forms = opinfo.operators(opinfo.has_forms)
    check(*with_forms, dtypes=dtypes, modes=EAGER, family=family)(opinfo.forms)


@check(
    *opinfo.operators(opinfo.has_gradient),
    dtypes=[COMPLEX32],
    modes=EAGER,
    backward=True,
    family="rare_dtypes",
)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """Every input's gradient is right, or is refused as it is on the CPU."""
    # OpInfo lists gradients that need a kernel which the CPU lacks, such as a broadcast's sum.
    for sample in opinfo.gradients(op, data):
        yield replace(sample, may_be_rejected=True)
    for _, samples in opinfo.samples_of(op, data):
        yield from opinfo.a_plain_call(samples, needs=("backward",))
