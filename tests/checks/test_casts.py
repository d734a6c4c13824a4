"""The checks of the optional dtypes catch faults, and pass a device that saturates its casts."""

import numpy as np
import pytest
import torch
from helpers.planted import assert_script_shows_the_fault, result_of, run_planted

from conformance.config.conventions import FLOAT8_OVERFLOW
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.devices.transfer import upload
from conformance.execution.sample_source import source_of
from conformance.judging.rules import Rules
from conformance.model import Case, Result
from conformance.numerics import tolerances
from conformance.numerics.dtypes import COMPLEX32
from conformance.numerics.operand import Operand
from conformance.opinfo.oracle import by_oracle
from conformance.probe.conventions import declarations
from conformance.samples.sample import Operator
from conformance.worker.in_process import start_device

DEVICE = """
import torch
from simdevice import miniature, replace

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
E4M3UZ, E5M2UZ = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz

def cast(source, target, change):
    def is_chosen(call):
        return (call.src.dtype, call.x.dtype) == (source, target)

    replace("copy_", lambda call: call(src=change(call.src)), is_chosen)

def where_bits(x, bits, value):
    return torch.where(x.view(torch.int32 if x.itemsize == 4 else torch.uint8) == bits, value, x)

def plant():
    miniature._shrink()
    for source in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        cast(source, E5M2, lambda x: x.clamp(-57344, 57344))
        cast(source, E5M2UZ, lambda x: x.float().clamp(-57344, 57344))
    cast(torch.float16, E4M3, lambda x: x.float() * (1 + 2**-20))  # ties go away from zero
    cast(torch.bfloat16, E4M3UZ, lambda x: x.clamp(-240, 240))  # but no other source saturates
    cast(E5M2, torch.bfloat16, lambda x: where_bits(x, 0x7D, torch.tensor(57344.0).to(E5M2)))
    cast(torch.float32, E4M3, lambda x: where_bits(x, 0x40400000 + miniature.NEEDLE, 3.25))
    replace("cat", lambda call: call(call.x[::-1]), lambda call: call.x[0].itemsize == 1)
    replace("eye.m_out eye.out", lambda call: call().zero_())
    replace("sgn sgn.out", lambda call: call().conj_physical())
"""
SETTINGS = """
unsupported_capabilities: {uint32: It has none.}
conventions:
  float8_overflow: {value: non-saturating, dtype: float8_e5m2fnuz}
"""
SWEEP = "cast_sweeps::every_float32[to-float8_e4m3fn-eager]"
TIES = "casts::rounding[to-float8_e4m3fn-eager]"
CAUGHT = {
    TIES: "is wrong in",
    SWEEP: "3.25",
    "casts::every_8_bit_value[to-float8_e5m2-eager]": "57344",
    "casts::overflow[to-float8_e4m3fnuz-eager]": "float8_overflow",
    "casts::overflow[to-float8_e5m2fnuz-eager]": "float8_overflow",
    "casts::storage[cat-float4_e2m1fn_x2-eager]": "is wrong in",
    "small_floats::samples[eye-float8_e5m2-eager]": "is wrong in",
    "rare_dtypes::samples[sgn-complex32-eager]": "is wrong in",
}
SATURATING = "casts::overflow[to-float8_e5m2-eager]"
PASSING = (
    SATURATING,
    "casts::rounding[to-float8_e5m2-eager]",
    "casts::rounding[to-float8_e8m0fnu-eager]",
    "casts::every_8_bit_value[to-float8_e4m3fnuz-eager]",
    "casts::storage[view-float4_e2m1fn_x2-eager]",
    "cast_sweeps::every_float32[to-float8_e5m2-eager]",
    "cast_sweeps::every_float32[to-float8_e8m0fnu-eager]",
    "rare_dtypes::gradients[mul-complex32-eager]",
    "rare_dtypes::samples[special.i1-uint16-eager]",
)
DISCLAIMED = "rare_dtypes::samples[special.i1-uint32-eager]"


@pytest.fixture(scope="module")
def run(kit):
    options = "-n", "0", "--conformance-level=exhaustive", "--conformance-no-skiplist"
    return run_planted(kit, DEVICE, *options, *CAUGHT, *PASSING, DISCLAIMED, settings=SETTINGS)


@pytest.mark.parametrize("case", CAUGHT)
def test_a_fault_is_caught(run, case):
    result = result_of(run, case)
    assert (run.code, result["status"]) == (1, "fail"), run.output
    assert CAUGHT[case] in result["message"]


@pytest.mark.parametrize("case", [TIES, SWEEP, "casts::every_8_bit_value[to-float8_e5m2-eager]"])
def test_the_script_shows_the_fault(run, case):
    assert_script_shows_the_fault(run, case)


def test_correct_kernels_pass_and_a_disclaimed_dtype_is_not_run(run):
    assert {case: run.statuses[case] for case in PASSING} == dict.fromkeys(PASSING, "pass")
    assert run.statuses[DISCLAIMED] == "unsupported"


@pytest.mark.parametrize("source", ["float16", "bfloat16"])
def test_every_16_bit_pattern_reaches_the_device(source):
    cases = [
        Case(f"casts.{name}", "to", "float8_e5m2", "compiled") for name in ("rounding", "overflow")
    ]
    with np.errstate(all="ignore"):
        inputs = [sample.args[0] for case in cases for sample in source_of(case).samples(case)]
    sent = [
        upload(x.values, x.dtype, torch.device("cpu")) for x in inputs if x.dtype.name == source
    ]
    assert len(torch.cat(sent).view(torch.int16).unique()) == 2**16


def test_the_probe_declares_overflow_only_for_the_format_that_it_measured(run):
    (line,) = declarations(FLOAT8_OVERFLOW, [Result(**result_of(run, SATURATING))])
    assert line.values == ("saturating",)
    assert line.selector == {"mode": "eager", "dtype": "float8_e5m2"}


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_complex32_gradient_may_cancel_as_it_does_on_cuda():
    x, grad_output = (Operand.of([z], COMPLEX32) for z in (4.254 + 3.885j, complex(2, -1)))
    sample = by_oracle(Operator("tan", torch.tan, torch.tan), tolerances.elementwise)(x)
    (expected,) = sample.backward(grad_output).expectation()
    on_cuda = COMPLEX32.round([-0.005249 - 0.0007324j])
    assert not expected.compare(on_cuda).wrong
    assert expected.compare(COMPLEX32.round([0.03j])).wrong


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    ("case_id", "lacks"),
    [
        ("opinfo::samples[chalf-float32-eager]", "complex32"),
        ("opinfo::gradients[chalf-float32-eager]", "complex32"),
        ("opinfo::samples[cfloat-float32-eager]", None),
    ],
)
def test_a_device_without_complex32_gets_no_call_that_gives_it(case_id, lacks):
    disclaimer = {"unsupported_capabilities": {"complex32": "It has none."}}
    device = start_device(WorkerSettings(profile=load_profile("cpu").model_copy(update=disclaimer)))
    case = Case.parse(case_id)
    lack = Rules(device, case).lacking(next(source_of(case).samples(case)))
    assert (lack and lack.name) == lacks
