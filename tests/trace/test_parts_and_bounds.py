"""A part is a right call of its own, and a bound follows the size of the values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.numerics.dtypes import BFLOAT16, FLOAT32
from conformance.numerics.layouts import with_strides
from conformance.numerics.operand import Operand
from conformance.tracing.arguments import constant_of, signature_of
from conformance.tracing.examiner import _started_thread
from conformance.tracing.kernels import kernel_of, tensors_in
from conformance.tracing.parts import Observed, parts_of
from conformance.tracing.references.reference import Reference
from conformance.tracing.signatures import Signature

aten = torch.ops.aten
SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
LENGTHS = st.integers(1, 9)


def calls(a, b, c):
    def r(*shape):
        return torch.randn(shape, dtype=torch.float64)

    convolution = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
    rows = r(a, b, 1), r(a, b, 1), r(c), r(c), [True] * 3
    return [
        (aten.add.Tensor, r(a, 1, c), r(b, c)),
        (aten.addmm.default, r(c), r(a, b), r(b, c)),
        (aten.bmm.default, r(a, b, c), r(a, c, b)),
        (aten.sum.dim_IntList, r(a, b, c), [1]),
        (aten.cat.default, [r(a, b, c), r(a, 2, c)], -2),
        (aten.convolution.default, r(a, b, 4, 4), r(c, b, 3, 3), r(c), *convolution),
        (
            aten.convolution_backward.default,
            *(r(a, c, 4, 4), r(a, b, 4, 4), r(c, b, 3, 3), [c], *convolution, [True] * 3),
        ),
        (aten.native_layer_norm_backward.default, r(a, b, c), r(a, b, c), [c], *rows),
        (aten.native_batch_norm.default, r(a, b, 2), r(b), r(b), None, None, True, 0.1, 1e-5),
        (aten.upsample_nearest2d_backward.default, r(a, b, 4, 4), [4, 4], [a, b, 2, 2]),
        (aten.embedding_dense_backward.default, r(a, b), torch.arange(a) % c, c, -1, False),
    ]


@SEEDED
@given(LENGTHS, LENGTHS, LENGTHS, st.integers(1, 100))
def test_a_parts_results_are_what_its_arguments_give(a, b, c, limit):
    for overload, *args in calls(a, b, c):
        kernel = kernel_of(overload)
        whole = Observed(kernel, kernel.bind(args, {}), [*tensors_in(overload(*args))])
        for part in parts_of(whole, limit, np.random.default_rng(0)):
            again = kernel(part.call.arguments)
            again = again if isinstance(again, tuple) else [again]
            for kept, computed in zip(part.call.results, again, strict=True):
                assert kept is None or torch.allclose(kept, computed), kernel.name
                assert kept is None or kept.shape == computed.shape


@SEEDED
@given(st.permutations([0, 1, 2]), st.integers(1, 3), st.integers(0, 40), LENGTHS)
def test_a_layout_keeps_the_strides_and_holds_a_smaller_shape_too(order, step, offset, length):
    x = torch.empty(400)[offset:][:360].view(3, 10, 12)[..., ::step].permute(order)
    layout = with_strides(tuple(x.shape), x.stride(), offset)
    for shape in (tuple(x.shape), tuple(min(n, length) for n in x.shape)):
        operand = Operand.of(np.arange(np.prod(shape)), FLOAT32, shape).laid_out(layout)
        view = layout.view(torch.from_numpy(operand.base()), shape)
        assert np.array_equal(view.numpy(), operand.values)
        assert shape != x.shape or (view.stride(), view.storage_offset()) == (x.stride(), offset)


@SEEDED
@given(
    st.integers(-25, 10), st.sampled_from([(FLOAT32, 1e-3), (BFLOAT16, 0.1)]), st.integers(0, 99)
)
def test_a_long_product_passes_in_any_order_and_fails_when_scaled(exponent, fault, seed):
    (dtype, share), rng = fault, np.random.default_rng(seed)
    a = Operand.of(rng.standard_normal((4, 3000)) * 10.0**exponent, dtype)
    b = Operand.of(rng.standard_normal((3000, 4)), dtype)
    (expected,) = Reference(kernel_of(aten.mm.default), {})(a, b)
    one_by_one = (a.values[:, :, None] * b.values).cumsum(1, np.float32)[:, -1]
    assert not expected.compare(dtype.round(one_by_one)).wrong
    assert expected.compare(dtype.round(one_by_one * (1 + 2 * share))).wrong


@SEEDED
@given(st.floats() | st.integers(-(2**63), 2**63) | st.booleans() | st.just(torch.bfloat16))
def test_an_argument_comes_back_from_a_signatures_text(value):
    signature = signature_of(kernel_of(aten.add.Tensor), {"other": value}, "cpu")
    read = Signature.model_validate_json(signature.to_json()).arguments["other"]
    assert repr(constant_of(read, None)) == repr(value)


def test_references_use_few_threads_and_the_script_keeps_its_own():
    before = torch.get_num_threads()
    torch.set_num_threads(9)
    try:
        with _started_thread() as thread, ThreadPoolExecutor(1) as later:
            thread.submit(lambda: torch.ones(10**6).sum()).result()
            counts = [each.submit(torch.get_num_threads).result() for each in (thread, later)]
        assert (counts, torch.get_num_threads()) == ([4, 9], 9)
    finally:
        torch.set_num_threads(before)
