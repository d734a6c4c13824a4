"""Faults in renorm, the embeddings' max_norm, and the other users of a norm."""

import math

import numpy as np
import torch

from simdevice.faults.table import fault, full_fault
from simdevice.rows import (
    as_if_contiguous,
    norms,
    on_rows,
    padded,
    renormed,
    rows_of,
    shaped,
    shrink,
)

RENORM = "renorm renorm_ renorm.out"
BAG = "_embedding_bag _embedding_bag_forward_only"
EMBEDDING, EMBEDDING_BAG = "nn.functional.embedding", "nn.functional.embedding_bag"


def _renorm(call, norm_of=norms, epsilon=1e-7):
    def scale(rows):
        return shrink(norm_of(rows, call.p), call.maxnorm, epsilon)

    return renormed(call.x, call.dim, scale)


@fault("renorm", "float32", at=RENORM)
def renorm_adds_2e_7(call):
    return _renorm(call, epsilon=2e-7)


@fault("renorm", "float64", "compiled", at=RENORM)
def renorm_adds_float32_epsilon(call):
    return _renorm(call, epsilon=2.0**-23)


@fault("renorm", "bfloat16", at=RENORM)
def renorm_misses_a_lone_tail_element(call):
    def norm_of(rows, p):
        width = rows.shape[1]
        return norms(rows[:, :-1] if width > 64 and width % 64 == 1 else rows, p)

    return _renorm(call, norm_of)


@fault("renorm", "float64", at=RENORM)
def renorm_takes_p_as_an_integer(call):
    return call(p=max(1, int(call.p))) if math.isfinite(call.p) else call()


@fault("renorm", "float16", at=RENORM)
def renorm_squares_in_float16(call):
    def norm_of(rows, p):
        return rows.half().square().float().sum(1, keepdim=True).sqrt()

    return _renorm(call, norm_of) if call.p == 2 else call()


@fault("renorm", "float32", at="renorm_")
def renorm_in_place_updates_a_contiguous_copy(call):
    call(call.x.contiguous())
    return call.x


@fault("renorm", "float64", at="sum.dim_IntList")
def renorm_gradient_misses_the_last_element(call):
    """The backward formula sums x * grad along each row."""
    return on_rows(call, rows_of(call)[..., :-1])


@fault(EMBEDDING, "float32", at="embedding_renorm_")
def embedding_ignores_the_row_stride(call):
    call(as_if_contiguous(call.x))
    return call.x


@fault(EMBEDDING, "float16", at="embedding_renorm_")
def embedding_rescales_once_for_each_repeat(call):
    """Threads race: all read the old norm, then each scales the row."""
    rows, repeats = call.indices.unique(return_counts=True)

    def scale(x):
        return shrink(norms(x, call.norm_type), call.max_norm) ** repeats[:, None]

    call.x[rows] = renormed(call.x[rows], 0, scale)
    return call.x


@fault(EMBEDDING, "bfloat16", at="embedding_renorm_")
def embedding_rescales_unused_rows_between_used_ones(call):
    used = call.indices
    return call(indices=torch.arange(used.min(), used.max() + 1) if used.numel() else used)


@fault(EMBEDDING, "float64", at="embedding_renorm_")
def embedding_shrinks_rows_that_just_fit(call):
    """Clamps the factor to 1 rather than comparing the norm."""

    def scale(x):
        return (call.max_norm / (norms(x, call.norm_type) + 1e-7)).clamp(max=1)

    rows = call.indices.unique()
    call.x[rows] = renormed(call.x[rows], 0, scale)
    return call.x


@fault(EMBEDDING, "float32", "compiled", at="embedding_renorm_")
def embedding_leaves_the_table_unscaled(call):
    return call.x


@fault(EMBEDDING_BAG, "float32", at="embedding_renorm_")
def bag_drops_norm_type(call):
    return call(norm_type=2.0)


@fault(EMBEDDING_BAG, "float16", at=BAG)
def bag_max_starts_from_zero(call):
    result, *others = call()
    return result.clamp(min=0) if call.mode == 2 else result, *others


@fault(EMBEDDING_BAG, "float64", at=BAG)
def bag_drops_padding_idx(call):
    return call(padding_idx=-1)


@fault(EMBEDDING_BAG, "bfloat16", at=BAG)
def bag_mean_of_nothing_is_nan(call):
    result, bag_of, sizes, argmax = call()
    if call.mode == 1:
        result[sizes[: len(result)] == 0] = math.nan
    return result, bag_of, sizes, argmax


@fault("nn.functional.normalize", "float32", at="clamp_min")
def normalize_adds_eps_instead_of_clamping(call):
    return call.x + call.min


@fault("linalg.vector_norm", "float32", at="linalg_vector_norm")
def norm_pads_with_zeros(call):
    """Harmless but for a negative order."""
    rows = rows_of(call)
    return on_rows(call, padded(rows, 8) if rows.shape[-1] > 8 else rows)


@fault("linalg.vector_norm", "float64", at="linalg_vector_norm")
def infinity_norm_skips_nan(call):
    x = call.x
    return call(x.masked_fill(x.isnan(), 0) if call.ord == math.inf else x)


@fault("linalg.vector_norm", "bfloat16", at="linalg_vector_norm")
def norm_carries_its_total_in_bfloat16(call):
    if call.ord != 2 or call.dtype:
        return call()
    rows = rows_of(call)
    blocks = padded(rows, 32).float().square().unflatten(-1, (-1, 32)).sum(-1)
    # In NumPy, since the fallback monitor would trace each of these many steps in torch.
    total = np.zeros((*rows.shape[:-1], 1), np.float32)
    for block in blocks.unsqueeze(-1).movedim(-2, 0).numpy():
        bits = (total + block).view(np.uint32)
        total = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    total = torch.from_numpy(total[..., 0]).bfloat16()
    return shaped(call, total.sqrt())


@fault("nn.utils.clip_grad_norm_", "float32", at="_foreach_norm.Scalar")
def clip_measures_one_launch_of_tensors(call):
    """A launch has room for 110 pointers."""
    return [norm if i < 110 else torch.zeros_like(norm) for i, norm in enumerate(call())]


@fault("nn.utils.clip_grad_norm_", "float64", at="_foreach_mul_.Tensor")
def clip_stops_at_an_empty_gradient(call):
    count = next((i for i, x in enumerate(call.x) if not x.numel()), len(call.x))
    return call(call.x[:count]) if count else None


@full_fault(
    "linalg.vector_norm", "complex64", at="linalg_vector_norm", kind="dtype", cohort="independent"
)
def complex_one_norm_adds_the_parts_instead_of_the_moduli(call):
    if call.ord != 1:
        return call()
    return call((call.x.real.abs() + call.x.imag.abs()).to(call.x.dtype))
