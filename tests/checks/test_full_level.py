"""The full level catches a fault in each class, on the CPU too, and passes a correct device."""

import runpy
import subprocess
import sys

import pytest
from helpers.paths import ROOT
from helpers.scripts import run_script
from simdevice.faults import FAULTS, KINDS

BENCHMARK = ROOT / "benchmarks" / "faults.py"
FULL = "--conformance-level=full", "-n", "0"
# A fault for each class, in operators that are not built on one another, and a case that shows it.
CAUGHT_BY = {
    "expm1_subtracts_one_from_exp": "unary::every_value[expm1-float32-eager]",
    "eq_compares_int64_as_float64": "binary::scalars[eq-int64-eager]",
    "nansum_skips_infinities_too": "reductions::special_values[nansum-bfloat16-eager]",
    "cummin_does_not_carry_nan_to_the_next_block": "scans::special_values[cummin-float16-eager]",
    "log_softmax_gradient_sums_whole_vectors_of_long_rows": (
        "softmax::gradients[log_softmax-float32-eager]"
    ),
    "topk_orders_nan_by_its_sign_bit": "sorting::special_values[topk-float16-eager]",
    "baddbmm_multiplies_an_ignored_input_by_zero": "products::ignored_bias[baddbmm-float64-eager]",
    "max_pool_skips_nan": "windows::special_values[nn.functional.max_pool2d-bfloat16-eager]",
    "attention_stores_unscaled_scores_in_float16": (
        "attention::large_scores[nn.functional.scaled_dot_product_attention-float16-eager]"
    ),
    "index_copy_reads_16_bit_indices": "indexing::every_length[index_copy-float16-eager]",
    "foreach_max_reads_unused_chunks_as_zero": (
        "foreach::special_values[_foreach_max-float16-eager]"
    ),
    "leaky_relu_keeps_the_second_slope": (
        "programs::changing_scalars[nn.functional.leaky_relu-float32-dynamic]"
    ),
    "where_ignores_the_strides_of_its_condition": "opinfo::samples[where-int16-eager]",
    # These give the right values.
    "constant_pad_by_nothing_returns_its_input": "windows::scales[nn.functional.pad-float64-eager]",
    "log_softmax_gradient_of_wide_rows_overwrites_its_cotangent": (
        "softmax::gradients[log_softmax-float16-eager]"
    ),
}
BROKEN_PROFILE = """
schema: 1
name: broken
extends: cpu
setup: broken:start
unsupported: {dtype: complex128, reason: It has none.}
"""
BROKEN_CPU = """
import torch

library = torch.library.Library("aten", "IMPL")


def start():
    # trace has no reference but the CPU's float64, and cumprod is wrong in float64 as well.
    def trace(x):
        return x.diagonal().sum() * (1.001 if x.dtype is torch.float32 else 1)

    def exponential(x, rate=1, generator=None):
        return x.uniform_().neg_().log1p_().mul_(-rate)

    def mse_loss(x, target, reduction=1):
        errors = (x - target).square()
        is_cut = reduction and x.dtype is torch.float32 and x.numel() > 4096
        return errors[:4096].mean() if is_cut else errors.mean() if reduction else errors

    library.impl("trace", trace, "CPU")
    library.impl("exponential_", exponential, "CPU")
    library.impl("mse_loss", mse_loss, "CPU")
    library.impl("cumprod", lambda x, dim, dtype=None: x.clone(), "CPU")
"""


def test_the_benchmark_requires_two_faults_of_every_kind_to_be_caught():
    """Its list of known misses names only real faults, and cannot excuse a whole kind."""
    misses = runpy.run_path(str(BENCHMARK))["KNOWN_MISSES"]
    faults = {name: fault for name, fault in FAULTS.items() if fault.level == "full"}
    assert misses <= faults.keys()
    required = [fault.kind for name, fault in faults.items() if name not in misses]
    assert [kind for kind in KINDS if required.count(kind) < 2] == []


@pytest.fixture(scope="module")
def faulty(kit):
    return kit.sim(*FULL, "--conformance-shrink-time=10", *CAUGHT_BY.values(), faults=CAUGHT_BY)


@pytest.mark.parametrize("name", CAUGHT_BY)
def test_fault_is_caught(name, faulty):
    (result,) = (result for result in faulty.results if result["id"] == CAUGHT_BY[name])
    assert result["status"] == "fail"
    assert "raised" not in result["message"]
    assert result["repro"], result["note"]


def test_device_that_rounds_differently_passes_the_same_cases(kit):
    run = kit.sim(*FULL, *CAUGHT_BY.values(), env={"SIM_VARIANTS": "other_roundings"})
    assert run.statuses == dict.fromkeys(CAUGHT_BY.values(), "pass")
    assert run.code == 0


def test_the_cpu_is_not_its_own_judge(kit):
    folder = kit.folder()
    (folder / "broken.py").write_text(BROKEN_CPU)
    (folder / "broken.yaml").write_text(BROKEN_PROFILE)
    expected = {
        "opinfo::samples[trace-float32-eager]": "fail",
        "opinfo::samples[trace-float64-eager]": "pass",
        "scans::every_size[cumprod-float64-eager]": "fail",
        "draws::distribution[exponential-float32-eager]": "fail",
        "draws::distribution[uniform-float32-eager]": "pass",
        "sundry::every_length[nn.functional.mse_loss-float32-eager]": "fail",
        # A call that returns a disclaimed dtype is not made.
        "opinfo::samples[cdouble-float32-eager]": "unsupported",
        "opinfo::samples[complex-float64-eager]": "unsupported",
    }
    options = "--device=broken", "--conformance-profile=broken.yaml", "--conformance-shrink-time=0"
    run = kit.run(*options, *FULL, *expected, cwd=folder)
    assert run.statuses == expected
    verified = kit.command("verify", run.out).output
    assert verified.endswith("The report holds.\nVerdict: not-conformant\n"), verified


@pytest.mark.parametrize("name", CAUGHT_BY)
def test_reproducer_fails_only_with_the_fault(name, faulty):
    (result,) = (result for result in faulty.results if result["id"] == CAUGHT_BY[name])

    script = faulty.out / result["repro"]
    assert "AssertionError" in run_script(script, SIM_FAULTS=name)[1]
    code, output = run_script(script, SIM_FAULTS="")
    assert code == 0, output


@pytest.mark.whole
def test_every_planted_fault_is_caught_except_the_known_misses():
    run = subprocess.run([sys.executable, BENCHMARK], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
