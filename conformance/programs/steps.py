"""The table of steps that generated programs are made of. To add a step, add a row.

A row need not say which shapes it takes: a line that the CPU refuses is drawn again.
"""

from __future__ import annotations

from functools import partial

from conformance.programs.step import Continuity, Effect, Needs, Rounding, Step

exact = Step
kinked = partial(Step, continuity=Continuity.KINKED)
tied = partial(Step, continuity=Continuity.TIED)
jumps = partial(Step, continuity=Continuity.JUMPS)
summing = partial(Step, rounding=Rounding.IN_SUMS)
product = partial(Step, rounding=Rounding.IN_SUMS, needs=Needs.FLOATS)
rounds = partial(Step, rounding=Rounding.ALWAYS, needs=Needs.FLOATS)
on_integers = partial(Step, needs=Needs.INTEGERS)
view = partial(Step, effect=Effect.VIEW)
maybe_view = partial(Step, effect=Effect.MAYBE_VIEW)
write = partial(Step, effect=Effect.WRITE)
metadata = partial(Step, effect=Effect.METADATA)

POINTWISE = (
    exact("{a} {+|-|*} {b}"),
    exact("{b} {+|*} {a}"),
    exact("torch.{add|sub}({a}, {same}, alpha={2|-3})"),
    exact("{a} {+|-|*} {2|3|-1}"),
    exact("{a} {+|*} {0.5|-0.25}"),
    exact("{3|-1} - {a}"),
    exact("{a}.{neg|square}()"),
    exact("torch.addcmul({a}, {same}, {like(a)}, value=2)"),
    exact("torch.where({mask}, {a}, {b})"),
    exact("{a}.masked_fill({mask}, {0|-3})"),
    exact("{a} {+|*} (torch.arange({a}.shape[-1], device={a}.device) % 3)"),
    kinked("{a}.{relu|abs}()"),
    kinked("{a}.clamp({-2, 3|min=1|max=-1})"),
    kinked("torch.{maximum|minimum}({a}, {b})"),
    jumps("{a} {>|<=|==|!=} {b}"),
    jumps("torch.where({a} > 0, {a}, {b})"),
    jumps("({a} * 0.5).{floor|ceil|trunc|round|sign}()"),
    jumps("{a} {//|%} {2|4|-2}"),
    exact("{a} {//|%|&|^} {3|5}", needs=Needs.INTEGERS),
    rounds("{a}.{sigmoid|tanh}()"),
    rounds("F.{gelu|silu|softplus}({a})"),
    rounds("{a} / {3|-7}"),
    rounds("{a} / ({b} * {b} + 1)"),
    rounds("({a} * {a} + 1).{sqrt|rsqrt|log|reciprocal}()"),
)

# A compiler likes to remove these, and must still return a new tensor.
NEUTRAL = (
    exact("{a} {+ 0|- 0|* 1|/ 1|** 1|* 0}"),
    exact("{a} {+|-} torch.zeros_like({b}, dtype={a}.dtype)"),
    exact("{a} {*|/} torch.ones_like({b}, dtype={a}.dtype)"),
    exact("{a} + {a}.new_zeros({n}, *{a}.shape)"),
    exact("{a}.clone({|memory_format=torch.contiguous_format})"),
    exact("torch.cat([{a}], {d})"),
    exact("torch.cat([{a}, {a}.narrow({d}, 0, 0)], {d})"),
    exact("F.pad({a}, (0, 0))"),
    exact("{a}.repeat({[1] * a.ndim})"),
    exact("{a}.flip({d}).flip({d})"),
    exact("{a}.slice_scatter({same}, {d})"),
    exact("torch.full_like({a}, {0|1|2})"),
)

REDUCTIONS = (
    summing("{a}.sum({d}{|, keepdim=True})"),
    summing("{a}.sum({0|-1}{|, keepdim=True})"),
    summing("{a}.sum(({d}, {e}))"),
    summing("{a}.sum()"),
    summing("({a} * {b}).sum({d})"),
    summing("{a}.sum(0).sum() + {a}.sum(-1)"),
    kinked("{a}.{amax|amin}({d}{|, keepdim=True})"),
    kinked("{a}.{max|min}({d}).values"),
    kinked("{a} - {a}.amax({d}, keepdim=True)"),
    jumps("{a}.{argmax|argmin}({d})"),
    jumps("({a} > 0).{any|all|sum}({d})"),
    rounds("{a}.mean({d}{|, keepdim=True})"),
    rounds("{a} - {a}.mean({d}, keepdim=True)"),
    rounds("{a}.var({d}, correction=0)"),
    rounds("{a}.{softmax|log_softmax|logsumexp}({d})"),
    rounds("F.{layer_norm|rms_norm}({a}, {a}.shape[-1:], eps=0.01)"),
)

SCANS = (
    summing("{a}.cumsum({d})"),
    tied("{a}.{cummax|cummin}({d}).values"),
    rounds("{a}.logcumsumexp({d})"),
    kinked("{a}.sort(dim={short_d}, stable=True, descending={False|True}).values"),
    jumps("{a}.argsort(dim={short_d}, stable=True)"),
    tied("{a}.topk(2, {d}).values"),
)

PRODUCTS = (
    product("{a} @ {new(a.shape[-1], n)}"),
    product("{new(n, a.shape[-2])} @ {a}"),
    product("{a} @ {same}.mT"),
    product("{a}.mT @ {a}"),
    product("{a} @ {new(a.shape[-1])}"),
    product("F.linear({a}, {new(n, a.shape[-1])}, {new(n)})"),
    product("torch.addmm({new(n)}, {a}, {new(a.shape[1], n)}, beta={1|2|0}, alpha={1|2})"),
    product("torch.einsum('...ij,...ij->...{i|j}', {a}, {same})"),
)

# Winograd's method and FFTs do not keep a convolution of whole numbers exact.
WINDOWS = (
    rounds("F.conv1d({a}, {new(n, a.shape[-2], 3)}, padding={1|2}, {stride|dilation}={1|2})"),
    rounds("F.conv2d({a}, {new(n, a.shape[-3], 3, 3)}, {new(n)}, padding=1, stride={1|2})"),
    rounds("F.conv2d({a}, {new(n, a.shape[-3], 1, 1)})"),
    rounds("F.conv_transpose1d({a}, {new(a.shape[-2], n, 2)}, stride={1|2})"),
    rounds("F.avg_pool{1|2}d({a}, {2|3}, {2|3}, {0|1}, ceil_mode={False|True})"),
    rounds("F.adaptive_avg_pool{1|2}d({a}, {1|2|3|7})"),
    tied("F.max_pool{1|2}d({a}, {2|3}, 2, {0|1}, ceil_mode={False|True})", needs=Needs.FLOATS),
    exact("F.interpolate({a}, scale_factor=2.0)", needs=Needs.FLOATS),
    exact("F.pad({a}, (1, 1), mode='{reflect|replicate|circular}')", needs=Needs.FLOATS),
)

MOVES = (
    exact("torch.{cat|stack}([{a}, {same}], {d})"),
    exact("torch.cat({a}.chunk(2, {d})[::-1], {d})"),
    exact("{a}.flip({d})"),
    exact("{a}.roll({1|-2}, {d})"),
    exact("{a}.{tril|triu}({0|1|-1})"),
    exact("F.pad({a}, ({1, 2|-1, 1|0, 1, 2, 0}), value={0|3})"),
    exact("{a}.repeat_interleave(2, {d})"),
    exact("{a}.index_select({d}, {index})"),
    exact("{a}[{':, ' * d}{index}]"),
    exact("{a}.gather({d}, {new(*a.shape, dtype=INT64)} % {a}.shape[{d}])"),
)

SCATTERS = (
    summing("{a}.index_add({d}, {index}, {same}{|, alpha=2})"),
    summing("{a}.index_put(({index_of(0)},), {same}, accumulate=True)"),
    summing("{a}.scatter_add({d}, {new(*a.shape, dtype=INT64)}.abs() % {a}.shape[{d}], {same})"),
    exact("{a}.index_copy({d}, {permutation}, {same})"),
    exact("{a}.index_fill({d}, {permutation}[:1], 5)"),
    exact("{a}.select_scatter({like(a.select(d, 0))}, {d}, {0|-1})"),
    exact("{a}.slice_scatter({like(a.narrow(d, 0, 1))}, {d}, {0, 1|1, 2})"),
    exact("{a}.diagonal_scatter({like(a.diagonal(0, d, e))}, 0, {d}, {e})"),
)

CASTS = (
    exact("{a}.to(torch.{float32|float16|bfloat16})"),
    exact("{a}.to(torch.{float16|bfloat16}).to(torch.float32)"),
    jumps("{a}.to(torch.{int16|int32|int64|bool})"),
    exact("{mask}.to({a}.dtype)"),
)

# These change strides and offsets, which every consumer must honour, so they are drawn more often.
COMMON_VIEWS = (
    view("{a}.transpose({d}, {e})"),
    view("{a}.permute({order})"),
    view("{a}[{':, ' * d}{1:|:-1|::2|1::2|:}]"),
    view("{a}.expand({n}, *{a}.shape)"),
    view("{a}.narrow({d}, 0, 1).expand_as({a})"),
)

VIEWS = (
    view("{a}.select({d}, {0|-1})"),
    view("{a}.{chunk|split}(2, {d})[{0|-1}]"),
    view("{a}.unbind({short_d})[{0|-1}]"),
    view("{a}.unsqueeze({d})"),
    view("{a}.squeeze({d})"),
    view("{a}.diagonal({0|1}, {d}, {e})"),
    view("{a}.unfold({d}, 2, {1|2})"),
    view("{a}.unflatten({d}, ({2, -1|-1, 2|1, -1}))"),
    view("{a}.detach()"),
    view("{a}.view({-1|-1, 2})", needs=Needs.KNOWN_STRIDES),
    view("{a}.as_strided([{a}.numel() // 2], [2])", needs=Needs.CONTIGUOUS),
    maybe_view("{a}.reshape({-1|-1, 2|2, -1})"),
    maybe_view("{a}.reshape({a}.shape[::-1])"),
    maybe_view("{a}.flatten({d})"),
    maybe_view("{a}.contiguous()"),
)

WRITES = (
    write("{a}.{add_|sub_|mul_|copy_}({same})"),
    write("{a}.{add_|mul_|fill_}({2|-1})"),
    write("{a}.{zero_|neg_}()"),
    write("{a}.{relu_()|clamp_(-1, 2)}", continuity=Continuity.KINKED),
    write("{a}.masked_fill_({mask}, 3)"),
    write("{a}[{':, ' * d}{0|-1|1:|::2}] {=|+=|*=} {2|-3}"),
    write("{a}[{':, ' * d}{0|-1}] {=|+=} {like(a.select(d, 0))}"),
    write("{a}[{permutation_of(0)}] = {same}"),
    write("{a}.index_add_({d}, {index}, {same})", rounding=Rounding.IN_SUMS),
    write("{a}.copy_({a}.{flip(0)|roll(1, -1)})"),
    metadata("{a}.transpose_({d}, {e})"),
    metadata("{a}.{unsqueeze_|squeeze_}({d})"),
)

# A result is stored where it came from, as in the update of a cache or of a parameter.
WRITE_BACKS = (write("{origin}.copy_({a})"), write("{origin}.add_({a})"))

BREAKS = (Step("graph_break()", effect=Effect.NONE),)

CONTROL_FLOW = (
    jumps("cond({b}.flatten()[0] > 0, lambda v: v {* 2|+ 1}, lambda v: {-v|3 - v}, ({a},))"),
    jumps(
        "cond({mask}.flatten()[-1], lambda v, w: v * w, lambda v, w: v - w, "
        "({a}.clone(memory_format=torch.contiguous_format), {like(a)}.contiguous()))"
    ),
    exact(
        "while_loop(lambda i, v: i < {1|3}, lambda i, v: (i + 1, v {* 2|+ i}), "
        "(torch.zeros((), dtype=torch.int32, device={a}.device), {a}.contiguous()))[1]"
    ),
    # These bodies also read a tensor of the program around them. PyTorch refuses one that is
    # carried too.
    exact(
        "while_loop(lambda i, v: i < {2|3}, lambda i, v: (i + 1, (v + {a}).contiguous()), "
        "(torch.zeros((), dtype=torch.int32, device={a}.device), {a}.clone()))[1]",
        needs=Needs.CONTIGUOUS,
    ),
    jumps("cond({mask}.flatten()[0], lambda: {a} * {like(a)}, lambda: {a} - {like(a)})"),
    summing(
        "scan(lambda total, row: (total + row, total + row * 2), "
        "{a}.new_zeros({a}.shape[1:]), {a}.contiguous())[{0|1}]",
        needs=Needs.FLOATS,
    ),
)

# Each calls a function that PyTorch transforms while it traces the program.
TRANSFORMS = (
    product("torch.vmap(lambda v: v.{cumsum(-1)|flip(0)} + v.sum(), {d})({a})"),
    product("torch.vmap(lambda v, w: v * w.sum({0|-1}).sum(), (0, None))({a}, {same})"),
    product("torch.func.grad(lambda v: (v * v).{cumsum(0)|flip(0)[1:]|sum(-1)}.sum())({a})"),
    product("torch.func.grad(lambda v, i: v[i].square().sum())({a}, {index_of(0)})"),
    product("torch.func.jvp(lambda v: v * v.sum({d}, True), ({a}.clone(),), ({like(a)},))[1]"),
    product("torch.func.{jacfwd|jacrev}(lambda v: v * v.sum())({a}.flatten()[:9].clone())"),
)

# A compiler folds these, and all that is computed from them alone.
CONSTANTS = (
    exact("torch.full({a}.shape, {0|1|3}, dtype={a}.dtype, device={a}.device)"),
    exact("torch.tensor({3|0|[2]|[1, 0, 3]}, dtype={a}.dtype, device={a}.device)"),
    exact("torch.arange({a}.numel(), device={a}.device).to({a}.dtype).view({a}.shape)"),
    exact("torch.arange({8|7, 0, -1|1, 12, 4}, dtype={a}.dtype, device={a}.device)"),
    exact("torch.eye({n}, dtype={a}.dtype, device={a}.device)"),
    exact("{a}.new_{zeros|ones}({a}.shape[{0|1}:])"),
    exact("torch.linspace(0, 4, {3|9}, dtype={a}.dtype, device={a}.device)", needs=Needs.FLOATS),
)

# Integers wrap around, which a compiler that computes in a wider type can forget. No row has a
# negative number, since an unsigned type cannot hold it.
INTEGERS = (
    on_integers("{a} {+|-|*} {b}"),
    on_integers("{a} {+|-|*} {37|100|127}"),
    on_integers("{a}.{neg|square|abs|bitwise_not}()"),
    on_integers("{a} {<<|>>} {1|5}"),
    on_integers("{a} {//|%|&|^} {3|5}"),
    on_integers("torch.div({a}, {3|4}, rounding_mode='trunc')"),
    on_integers("torch.{maximum|minimum}({a}, {same})"),
    on_integers("torch.where({a} {>|<=} {3|100}, {a}, {same})"),
    on_integers("{a}.to(torch.{int8|uint8|int16|int32|int64|float32})"),
    on_integers("{a}.to(torch.int64) * {65537|1500000000}"),
    on_integers("{a} + torch.arange({a}.shape[-1], device={a}.device) * {65537|1500000000}"),
)

MASKS = (
    jumps("torch.logical_{and|or|xor}({a} > 0, {mask}).to({a}.dtype)"),
    jumps("(({a} > 0) {+|*|^} {mask}).to({a}.dtype)"),
    jumps("{a} {+|*} ~({a} {>|==} 1)"),
    jumps("({a} > 1).{cumsum|amax|count_nonzero}({d}).to({a}.dtype)"),
    jumps("({a} > 1).{flip(0)|tril()|roll(1)}.to({a}.dtype)"),
)

# PyTorch says what each of these does with NaN and with the infinities.
NON_FINITE = (
    exact("{a} {+|-|*} {b}"),
    exact("{a} - {a}"),
    exact("{a} {* 0|/ 0|+ torch.inf|* -torch.inf|+ torch.nan}"),
    exact("torch.zeros_like({a}) {*|/} {a}"),
    exact("torch.full_like({a}, {torch.inf|-torch.inf|torch.nan})", needs=Needs.FLOATS),
    exact("{a}.masked_fill({mask}, -torch.inf)", needs=Needs.FLOATS),
    exact("torch.where({a}.{isnan|isinf|isfinite}(), {b}, {a})"),
    exact("{a}.nan_to_num(1, 2, -2)"),
    exact("{a}.to(torch.{float32|float16|bfloat16})"),
    kinked("{a}.{relu()|abs()|clamp(-2, 3)|clamp(min=1)}"),
    kinked("torch.{maximum|minimum|fmax|fmin}({a}, {same})"),
    jumps("torch.where({|~}({a} {>|<=|==|!=} {b}), {a}, 1)"),
    jumps("torch.where({a} {==|!=|>=} {a}, 1, {b})"),
    summing("{a}.{sum|nansum|cumsum}({d})"),
    kinked("{a}.{amax|amin}({d})"),
    tied("{a}.{max|min|cummax|cummin}({d}).values"),
    jumps("{a}.{argmax|argmin}({d})"),
    kinked("{a}.sort(dim={short_d}, stable=True, descending={False|True}).values"),
)

# On a CPU, the scalar and the vector kernels of these need not agree in the last place.
FUNCTIONS = (
    rounds("torch.{atan2|hypot|logaddexp}({a}, {same}.square() + 1)"),
    rounds("({a} * 0.25).{sin|cos|erf|atan|asinh}()"),
    rounds("F.{elu|mish|logsigmoid}({a})"),
    rounds("F.group_norm({a}, 1, eps=0.01)"),
    rounds("F.cross_entropy({a}, {new(a.shape[0], dtype=INT64)}.abs() % {a}.shape[1])"),
)

LESS_COMMON = (
    exact("{a}.take({new(n, dtype=INT64)} % {a}.numel())"),
    exact("{a}[{':, ' * d}-1 - {index}]"),
    exact("{a}[{index_of(0)}[:, None], {index_of(1)}]"),
    exact("{a}.{diag_embed(0)|diag_embed(1)|rot90()|diff()|tile(2)}"),
    exact("F.pixel_{shuffle|unshuffle}({a}, 2)"),
    exact("torch.cat([v * 2 for v in {a}.split({1|2}, {short_d})], {d})"),
    exact("torch.stack({a}.unbind({short_d}), {d})"),
    exact("torch.cat([{a}, {b}.expand_as({a})], {d})"),
    exact("{a}.narrow({d}, 0, 2).prod({d})"),
    exact("{a} ** {0|2|3}"),
    exact("torch.lerp({a}, {same}, {0.5|0.25|1.0})", needs=Needs.FLOATS),
    kinked("F.leaky_relu({a}, 0.25)", needs=Needs.FLOATS),
    jumps("torch.div({a}, {2|-4}, rounding_mode='{trunc|floor}')"),
    jumps(
        "torch.bucketize({a}, torch.arange(-2, 3, dtype={a}.dtype, device={a}.device), "
        "right={False|True})"
    ),
    tied(
        "{a}.scatter_reduce({d}, {new(*a.shape, dtype=INT64)}.abs() % {a}.shape[{d}], {same}, "
        "'{amax|amin}', include_self={True|False})"
    ),
)

# These hand a consumer parts of its operand in separate kernels, or a buffer with a margin.
PADS = (
    exact("F.pad({a}, {(0, 0) * (a.ndim - 1 - d) + (0, n)}, value={0|3})"),
    exact("torch.cat([{a} * 2, {same}], {d})"),
)

# Each stays within the elements of its operand, since PyTorch leaves the rest of the memory open.
STORAGE_VIEWS = (
    view("{a}.as_strided({a}.shape[::-1], {a}.stride()[::-1])", needs=Needs.KNOWN_STRIDES),
    view("{a}.view({a}.dtype)"),
    view("{a}.view(torch.{int16|int32}).view({a}.dtype)", needs=Needs.CONTIGUOUS),
)

# What is read and what is written meet in one tensor, or the tensor is written in an unusual way.
REWRITES = (
    write("{a}[{:|0:|...}] = {same}[{:|0:}]"),
    write("{a}.{add_|mul_|sub_}({a}.{flip(0)|flip(-1)|roll(1, 0)})"),
    write("{a}[1:] = {a}[:-1] {* 1|+ 2}"),
    write("{a}[torch.arange({a}.shape[0], device={a}.device)] = {a} * 2"),
    write("{a}[{a} > 0] = 2", continuity=Continuity.JUMPS),
    write("{a}.index_fill_({d}, {permutation}[:1], 5)"),
    write("{a}.cumsum_({d})", rounding=Rounding.IN_SUMS),
    write("{a}.addcmul_({same}, {like(a)})"),
)
