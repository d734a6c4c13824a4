"""The quantised products and the attention kernels pass a correct device, and catch faults."""

import functools

import numpy as np
import pytest
import torch
from helpers.planted import assert_script_shows_the_fault, result_of, run_planted
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.checks.quantised import exact_data, flex
from conformance.config.conventions import FLOAT8_ACCUMULATOR
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.devices.call import Call
from conformance.execution.sample_source import source_of
from conformance.model import Case, Result
from conformance.numerics.approx import outputs_of
from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.references.scaled_products import ACCUMULATORS, swizzled_positions
from conformance.probe.capabilities import finding
from conformance.probe.conventions import declarations
from conformance.samples.generator import InputGenerator
from conformance.worker.in_process import start_device

FAULTS = """
import torch
from simdevice import replace

def plant():
    replace("_int_mm", lambda call: call().float().int())
    replace("_weight_int8pack_mm", lambda call: call(mat2=call.mat2.clamp(min=-127)))
    replace("_weight_int8pack_mm", lambda call: call().new_zeros(1, 1), when=has_no_rows)
    replace("_convert_weight_to_int4pack", lambda call: call(call.x >> 4 | call.x << 4))
    replace("_grouped_mm", unwritten, when=lambda call: call.x.ndim == call.mat2.ndim == 2)
    replace("_scaled_mm", lambda call: call(scale_a=call.scale_a.roll(1)), when=is_row_wise)
    replace("_scaled_mm", in_12_bits, when=lambda call: call.out_dtype is torch.float32)
    replace("_scaled_mm_v2", wrong_recipe)
    replace("_safe_softmax", lambda call: call(call.x.clamp(min=-9)))

def unwritten(call):
    is_empty = call.offs.diff(prepend=call.offs[:1] * 0) == 0
    return call().masked_fill(is_empty[:, None, None], 3)

def has_no_rows(call):
    return not len(call.x)

def is_row_wise(call):
    return call.scale_a.shape[1:] == (1,)

def in_12_bits(call):
    return (call().view(torch.int32) & -2**12).view(torch.float32)

def wrong_recipe(call):
    scale, *others = call.scale_a
    if others:  # NVFP4's second level is dropped
        return call(scale_a=[scale], recipe_a=call.recipe_a[:1])
    if scale.dtype is torch.float8_e8m0fnu:  # the swizzle is not undone
        return call(scale_a=[scale.view(-1, 4, 32, 4).transpose(1, 2).flatten()])
    if scale.ndim == 2:  # every block gets the first one's scale
        return call(scale_a=[scale[:, :1].expand_as(scale).t().contiguous().t()])
    return call(scale_a=[torch.ones_like(scale)])
"""
_PUBLIC = "nn.functional.scaled_mm"
_ATTENTION = "nn.functional.scaled_dot_product_attention"
NVFP4 = f"scaled_products::nvfp4_scales[{_PUBLIC}-float4_e2m1fn_x2-eager]"
ACCUMULATOR = "scaled_products::accumulator[_scaled_mm-float8_e4m3fn-eager]"
CAUGHT = [
    "integer_products::large_sums[_int_mm-int8-eager]",
    "integer_products::aligned_shapes[_weight_int8pack_mm-float32-eager]",
    "integer_products::packed_groups[_weight_int4pack_mm-bfloat16-eager]",
    "grouped_products::routed_tokens[nn.functional.grouped_mm-float32-eager]",
    f"scaled_products::tensor_scales[{_PUBLIC}-float8_e4m3fn-eager]",
    "scaled_products::row_scales[_scaled_mm-float8_e5m2-eager]",
    f"scaled_products::block_scales[{_PUBLIC}-float8_e4m3fn-eager]",
    f"scaled_products::mx_scales[{_PUBLIC}-float4_e2m1fn_x2-eager]",
    NVFP4,
    ACCUMULATOR,
    f"attention_backends::math[{_ATTENTION}-float32-eager]",
]
EMPTY = "integer_products::empty_result[_weight_int8pack_mm-float32-eager]"
ALSO_RIGHT = [
    EMPTY,
    "scaled_products::block_scales[_scaled_mm-float8_e4m3fn-eager]",
    "scaled_products::mx_scales[_scaled_mm-float8_e4m3fn-eager]",
    "scaled_products::nvfp4_scales[_scaled_mm-float4_e2m1fn_x2-eager]",
]
NOT_OFFERED = f"attention_backends::cudnn[{_ATTENTION}-float16-eager]"
WITH_REFUSALS = "integer_products::layouts[_weight_int8pack_mm-float32-eager]"


def calls_of(case_id):
    case = Case.parse(case_id)
    return source_of(case).samples(case)


@pytest.fixture(scope="module")
def faulty(kit):
    return run_planted(kit, FAULTS, "-n", "0", *CAUGHT, EMPTY)


@pytest.fixture(scope="module")
def correct(kit):
    cases = *CAUGHT, *ALSO_RIGHT, NOT_OFFERED, WITH_REFUSALS
    return run_planted(kit, FAULTS, *cases, wrong=False)


@pytest.mark.parametrize("case", CAUGHT)
def test_a_fault_is_caught(faulty, case):
    result = result_of(faulty, case)
    assert (faulty.code, result["status"], result["area"]) == (1, "fail", "quantised")
    assert "is wrong in" in result["message"]


@pytest.mark.parametrize("case", [NVFP4, EMPTY])
def test_a_script_shows_the_fault(faulty, case):
    assert_script_shows_the_fault(faulty, case)


def test_a_correct_device_passes(correct):
    assert correct.code == 0, correct.output
    assert {correct.statuses[case] for case in (*CAUGHT, *ALSO_RIGHT)} == {"pass"}
    assert result_of(correct, NOT_OFFERED)["lacks"] == "cudnn_attention"


def test_a_view_may_be_refused_but_not_misread(correct):
    result = result_of(correct, WITH_REFUSALS)
    assert sum(result["dropped"].values()) > 0
    assert [met["defect"] for met in result["defects"]] == ["int8-weights-ignore-the-scales-stride"]


def test_the_probe_declares_the_widest_accumulator_that_fits(correct):
    measured = Result.model_validate(result_of(correct, ACCUMULATOR))
    (line,) = declarations(FLOAT8_ACCUMULATOR, [measured])
    assert line.values == ("float32",)


@pytest.mark.parametrize(
    ("in_bfloat16", "state"),
    [(None, "works"), (NotImplementedError(), "absent"), (RuntimeError("launch failed"), "broken")],
)
def test_the_probe_finds_a_kernel_that_has_one_dtype(monkeypatch, in_bfloat16, state):
    def kernel(x, weights, offs):
        if error := in_bfloat16 if x.dtype is torch.bfloat16 else NotImplementedError():
            raise error
        return x @ weights[0]

    monkeypatch.setattr(torch.nn.functional, "grouped_mm", kernel, raising=False)
    device = start_device(WorkerSettings(profile=load_profile("cpu")))
    assert finding(device, "grouped_mm")[0] == state


def truncating_product(a, b, bits, block):
    """Add each term after cutting it to `bits` bits of the larger addend, as Hopper does."""
    total = 0
    for start in range(0, len(b), block):
        partial = np.zeros((len(a), b.shape[1]))
        for k in range(start, min(start + block, len(b))):
            term = np.outer(a[:, k], b[k])
            unit = 2.0 ** (np.frexp(np.maximum(abs(partial), abs(term)))[1] - bits)
            partial = (np.trunc(partial / unit) + np.trunc(term / unit)) * unit
        total = total + partial
    return total


@pytest.mark.parametrize(
    ("bits", "block", "widest"),
    [(24, 4096, "float32"), (14, 128, "14-bits-in-blocks"), (14, 4096, "14-bits"), (12, 128, None)],
)
def test_the_inputs_tell_the_accumulators_apart(bits, block, widest):
    fitting = list(FLOAT8_ACCUMULATOR.values)
    for sample, _ in zip(calls_of(ACCUMULATOR), range(3), strict=False):
        a, b, scale_a, scale_b = (x.values for x in sample.operands)
        got = FLOAT32.round(truncating_product(a, b, bits, block) * scale_a * scale_b)
        outputs = sample.expectation().outputs
        fitting = [name for name in fitting if outputs(name).expected().accepts(got).all()]
    assert next(iter(fitting), None) == widest


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(list(ACCUMULATORS.values())), st.integers(1, 300), st.integers(0, 8))
def test_a_truncating_sum_is_within_its_bound(accumulator, terms, spread):
    rng = np.random.default_rng(terms)
    a, b = rng.integers(-3, 16, (2, 4, terms)) * 2.0 ** rng.integers(0, spread + 1, (2, 4, terms))
    got = truncating_product(a, b.T, accumulator.bits, accumulator.block or terms)
    assert accumulator.product(a, b.T, FLOAT32).expected().accepts(FLOAT32.round(got)).all()


def test_the_swizzle_is_that_of_pytorchs_own_tests():
    theirs = pytest.importorskip("torch.testing._internal.common_quantized")
    table = torch.arange(1.0, 1 + 200 * 6).view(200, 6)
    assert theirs.to_blocked(table)[swizzled_positions(200, 6)].equal(table)


def test_scales_are_never_1_and_differ_from_their_neighbours():
    data = InputGenerator(Case.parse(ACCUMULATOR))
    left = exact_data.scales(data, exact_data.LEFT_SCALES, 50, 9)
    right = exact_data.scales(data, exact_data.RIGHT_SCALES, 50)
    assert all(np.diff(x, axis=axis).all() for x, axis in ((left, 0), (left, 1), (right, 0)))
    assert 1 not in {*left.flat, *right, *np.outer(left, right).flat}


def dense_flex(fault, query, key, value, score_mod=None, block_mask=None, **options):
    """Stand in for flex_attention, whose gradient the CPU lacks."""
    lengths = *query.shape[:3], key.shape[2]
    batch, head, row, column = torch.meshgrid(*map(torch.arange, lengths), indexing="ij")
    bias = score_mod(torch.zeros(lengths), batch, head * (fault != "one slope"), row, column)
    allowed = block_mask.mask_mod(batch * (fault != "one mask"), head, row, column)
    if fault == "whole blocks":
        allowed = block_mask.to_dense().bool()[batch, 0, row // 128, column // 128]
    if fault == "key's gradient":
        key = key + (key - key.detach()) / 100
    mask = bias.masked_fill(~allowed, -torch.inf)
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, **options)


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("shared_masks", "one mask"),
        ("masks", "one slope"),
        ("decoding", "whole blocks"),
        ("gradients", "key's gradient"),
    ],
)
def test_a_fault_of_flex_attention_is_caught(monkeypatch, check, fault):
    sample = next(calls_of(f"flex::{check}[nn.attention.flex_attention-float32-eager]"))
    expected = outputs_of(sample.expectation())

    def wrong_elements(fault):
        monkeypatch.setattr(flex, "flex_attention", functools.partial(dense_flex, fault))
        outputs = Call(sample, torch.device("cpu")).run_eagerly().outputs
        return sum(e.compare(got.values).wrong for e, got in zip(expected, outputs, strict=True))

    assert wrong_elements(None) == 0
    assert wrong_elements(fault) > 0
