"""The bounds of matrix products and elementwise functions, against mpmath and honest kernels."""

import mpmath as mp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.testing import Approx, assert_within, calibrated, exact

seeded = settings(derandomize=True, deadline=None, max_examples=12, database=None)
seeds = st.integers(0, 2**31)
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def clipped(x, high):
    return min(max(x, 0), high)


SAME_NAME = "exp expm1 log log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
TRUTH = {
    **{name: getattr(mp, name) for name in f"{SAME_NAME} erf erfc sign floor ceil".split()},
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "sigmoid": sigmoid,
    "logit": lambda x: mp.log(x / (1 - x)),
    "trunc": int,
    "round": mp.nint,
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: clipped(x, 6),
    "leaky_relu": lambda x: x if x > 0 else x * 0.01,
    **dict.fromkeys(("elu", "celu"), lambda x: x if x > 0 else mp.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * (x if x > 0 else 1.6732632423543772 * mp.expm1(x)),
    "gelu": lambda x: x * mp.ncdf(x),
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
    "hardsigmoid": lambda x: clipped(x / 6 + 0.5, 1),
    "hardswish": lambda x: x * clipped(x / 6 + 0.5, 1),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "logsigmoid": lambda x: mp.log(sigmoid(x)),
    "softsign": lambda x: x / (1 + abs(x)),
}
DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "rsqrt"), (0.01, 8)),
    **dict.fromkeys(("asin", "acos", "atanh"), (-0.99, 0.99)),
    "acosh": (1.01, 8),
    "logit": (0.01, 0.99),
}


def normal(seed, dtype, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def test_the_table_has_every_function():
    made = {name for name, method in vars(Approx).items() if "to each el" in (method.__doc__ or "")}
    assert made == set(TRUTH)


@pytest.mark.parametrize("name", TRUTH)
@seeded
@given(seeds, st.sampled_from([0, 1e-6, 0.01, 0.7, 4]))
def test_the_bound_holds_the_function_of_any_argument_within_its_error(name, seed, error):
    low, high = DOMAINS.get(name, (-5, 5))
    x = exact(torch.tensor(np.random.default_rng(seed).uniform(low, high, 2), dtype=torch.float32))
    result = getattr(Approx(x.value, np.full(2, error), x.dtype, x.precision), name)()
    with mp.workdps(30):
        for middle, value, bound in zip(x.value, result.value, result.error, strict=True):
            assert mp.almosteq(value, TRUTH[name](mp.mpf(middle)), 1e-13, 1e-15)
            points = np.linspace(max(middle - error, low), min(middle + error, high), 15)
            moved = max(abs(TRUTH[name](mp.mpf(point)) - value) for point in points)
            assert moved <= bound
            if error == 0:
                assert bound <= 40 * 2.0**-23 * max(abs(value), abs(middle), 1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_function_of_torch_is_within_its_bound_after_a_product(dtype):
    a, b = normal(0, dtype, 999, 999)
    wide = torch.promote_types(dtype, torch.float32)
    for name in TRUTH:
        function = getattr(torch, name, None) or getattr(F, name)
        actual = function(a.to(wide) * b.to(wide)).to(dtype)
        assert_within(actual, getattr(exact(a) * exact(b), name)())


def test_options_go_by_position_or_by_name():
    (x,) = normal(0, torch.float32, 99)
    assert_within(F.leaky_relu(x, 0.2), exact(x).leaky_relu(0.2))
    assert_within(F.softplus(x, 2), exact(x).softplus(beta=2))
    assert_within(F.gelu(x, approximate="tanh"), exact(x).gelu(approximate="tanh"))
    assert_within(x.clamp(-1, 0.5).mean(), exact(x).clamp(-1, 0.5).mean())


@settings(seeded, max_examples=60)
@given(seeds, st.sampled_from(FLOATS), st.integers(1, 200), st.sampled_from([1, 1000]))
def test_a_product_in_any_order_is_within_its_bound(seed, dtype, n, scale):
    x, weight, bias = normal(seed, dtype, (3, n), (4, n), 4)
    bias, wide = bias * scale, torch.promote_types(dtype, torch.float32)
    total = bias.to(wide).expand(3, 4)
    for k in np.random.default_rng(seed).permutation(n):
        total = total + x[:, k, None].to(wide) * weight[:, k].to(wide)
    formula = exact(x).linear(exact(weight), exact(bias))
    assert_within(total.to(dtype), formula)
    with mp.workdps(40):
        truth = mp.fdot(x[0].tolist(), weight[0].tolist()) + bias[0].item()
        assert mp.almosteq(float(formula.value[0, 0]), truth, 1e-13, 1e-13)


@settings(seeded, max_examples=40)
@given(seeds, st.sampled_from(FLOATS), st.integers(1, 40))
def test_errors_pass_through_two_products(seed, dtype, n):
    x, first, second = normal(seed, dtype, (2, 3, n), (n, 9), (5, 9))
    hidden = (exact(x) @ exact(first)).stored().tanh().stored()
    assert_within((x @ first).tanh() @ second.T, hidden @ exact(second).T)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_derived_bound_tells_the_tanh_form_from_gelu(dtype):
    x, weight, bias = normal(0, dtype, (33, 9), (17, 9), 17)
    z = F.linear(x.double(), weight.double(), bias.double())
    formula = (exact(x) @ exact(weight).T + exact(bias)).gelu()
    assert_within(F.gelu(z).to(dtype), formula)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_within(F.gelu(z, approximate="tanh").to(dtype), formula)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_calibrated_bound_takes_any_formula_and_shows_a_dropped_element(dtype):
    def formula(x, *, dim):
        return x.logsumexp(dim), x.softmax(dim)

    (x,) = normal(0, dtype, (5, 9))
    bound = calibrated(formula, x, dim=1)
    assert_within([each.to(dtype) for each in formula(x.double(), dim=1)], bound)
    with pytest.raises(AssertionError, match=r"output 0: .* elements are wrong"):
        assert_within([x[:, :-1].logsumexp(1), x.softmax(1)], bound)
    with pytest.raises(AssertionError, match="shape"):
        assert_within(formula(x, dim=0), bound)
