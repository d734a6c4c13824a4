"""Holds the per-operator overrides: how special OpInfo entries are judged, and which are left out.

Each key is a space-separated list of names or globs, with @ before a variant, and the first match
wins. An entry that matches none, such as one that is new in a release of torch, is compared with
the CPU in float64 within the default tolerance.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import translate
from functools import cache
from typing import TypeVar

import numpy as np

from conformance.devices.torch_version import torch_is_at_least
from conformance.numerics import tolerances
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.numerics.tolerances import Bound, Evidence
from conformance.opinfo import canonical
from conformance.opinfo.database import Entry
from conformance.opinfo.oracle import by_oracle
from conformance.samples.sample import DEVICE, Function, Operator, Sample

T = TypeVar("T")
_MOST_DISTINCT = 512  # values that bfloat16 can hold in equal steps

# These are left out only of the checks that every other operator gets.
WITH_A_FAMILY_OF_THEIR_OWN = "to_sparse sparse.* _scaled_mm*"

LEFT_OUT = {
    "jiterator_*": "It compiles CUDA source given as text, and is not a backend's operator.",
    "to_sparse sparse.*": "It takes or gives sparse tensors, so only the family `sparse` has it.",
    "_scaled_mm*": "The family `scaled_products` tests it, with exact data.",
    "*_for_cpu": "It is a CPU-only kernel, and not a backend's operator.",
    "bmm@triton_optimized": "It is bmm, with samples for an optional NVIDIA kernel.",
}

# Dynamo breaks the graph at every sample of these, so no compiler sees them.
_NOT_TRACED = {
    "argwhere bincount combinations linalg.lstsq masked_select nonzero unique unique_consecutive "
    f"{FUNCTIONAL}ctc_loss": "The shape of a result depends on its input's values.",
    f"allclose corrcoef cov equal item {FUNCTIONAL}gaussian_nll_loss": (
        "It reads its input's values into Python."
    ),
    "_foreach_max _foreach_mm resize_ resize_as_": "Dynamo does not trace it.",
}
if not torch_is_at_least(2, 13):
    _NOT_TRACED["quantile nanquantile"] = "It reads its quantiles into Python."

# These only move or select values, so their results must be exact.
_MOVES = """
    *_copy *_like *split* *stack *squeeze* T H mT mH t __getitem__ _chunk_cat _unsafe_masked_index
    amax amin aminmax as_strided* atleast_?d block_diag broadcast_* cartesian_prod cat *chunk clamp
    clamp_m?? clone combinations conj* constant_pad_nd contiguous cummax cummin diag* expand* eye
    fft.*shift fill flatten flip* fmax fmin full gather imag index_fill index_select item kthvalue
    linalg.diagonal masked_fill masked_scatter masked_select max maximum meshgrid min minimum mode
    movedim msort *median narrow new_* neg ones permute positive ravel real repeat repeat_interleave
    reshape* resolve_* roll rot90 scalar_tensor select* slice* sort argsort take* tile topk
    transpose tril triu unbind unflatten unfold unique* view* where zero_ zeros
    nn.functional.*shuffle nn.functional.*max_pool?d nn.functional.max_unpool?d nn.functional.pad
    nn.functional.unfold nn.functional.upsample_nearest nn.functional.relu
"""


def _with_renorm_epsilon(evidence: Evidence) -> Expected:
    """Widen the normwise tolerance by 1e-6 * |ref|, because the CPU adds 1e-7 to the norm.

    The core level checks which epsilon the device adds.
    """
    expected = tolerances.normwise(evidence).final
    return replace(expected, error=np.add(expected.error, 1e-6 * np.abs(evidence.fp64_result)))


def _truncated(evidence: Evidence) -> Expected:
    """Use the normwise tolerance for floats, and check only the dtype and shape of integers.

    Which integer a computed float truncates to depends on its last bit.
    """
    is_integer = not evidence.dtype.is_inexact
    return (tolerances.dtype_and_shape_only if is_integer else tolerances.normwise)(evidence)


_BOUNDS: dict[str, Bound] = {
    "empty* new_empty* resize_*": tolerances.dtype_and_shape_only,
    "linalg.pinv@singular": tolerances.dtype_and_shape_only,  # its rank depends on rounding
    "hash_tensor nan_to_num nextafter frexp": tolerances.in_own_dtype,
    "*svd linalg.svdvals linalg.eig*": tolerances.iterated,
    "linspace logspace": _truncated,
    f"renorm {FUNCTIONAL}embedding {FUNCTIONAL}embedding_bag": _with_renorm_epsilon,
    _MOVES: tolerances.exact,
}

_CANONICAL_FORMS: dict[str, Function] = {
    "sort argsort": canonical.ordered,
    "topk": canonical.top,
    "kthvalue": canonical.kth_selected,
    "median nanmedian cummax cummin": canonical.selected,
    "mode": canonical.modal,
    f"{FUNCTIONAL}*max_pool1d": canonical.pooled_1d,
    f"{FUNCTIONAL}*max_pool2d": canonical.pooled_2d,
    f"{FUNCTIONAL}*max_pool3d": canonical.pooled_3d,
    "native_*_norm _*batch_norm* triangular_solve linalg.lstsq": canonical.first,
    "svd linalg.svd": canonical.singular,
    "linalg.eigh": canonical.hermitian_eigen,
    "linalg.eig": canonical.eigen,
    "linalg.eigvals": canonical.spectrum,
    "qr linalg.qr": canonical.orthogonal,
    "geqrf": canonical.reflected,
    "linalg.lu": canonical.triangular,
    "lu linalg.lu_factor*": canonical.packed_triangular,
    "linalg.ldl_factor*": canonical.symmetric,
    "item equal allclose broadcast_shapes histogramdd": canonical.tensors,
}
# These gradients depend on unspecified choices: the signs, pivots and order of factors, or which of
# several modes is picked.
NO_UNIQUE_GRADIENT = """
    _foreach_zero _foreach_copy *svd *_lowrank linalg.eig linalg.eigh linalg.eigvals qr linalg.qr
    lu linalg.lu linalg.lu_factor* linalg.pinv@singular mode
"""
# PyTorch defines these derivatives otherwise than as the slope of the forward pass. Most read one
# triangle of a matrix, and are differentiated as if it were symmetric. max_unpool gives a gradient
# to each of the values that it writes to one place.
NOT_THE_SLOPE = """
    cholesky cholesky_inverse cholesky_solve linalg.cholesky* linalg.eigvalsh linalg.pinv@hermitian
    linalg.matrix_sqrth nn.functional.max_unpool?d
"""
# These samples write equal values to one place, and which of their tangents lands there is
# unspecified. The variant `grad` has those with distinct indices.
WRITES_TWICE = f"{FUNCTIONAL}max_unpool?d@"
_OPTIONS_THAT_CHANGE_A_GRADIENT = ("padding_idx", "scale_grad_by_freq", "max_norm")
# A batch of these has no one right result: it depends on unspecified choices, or on the storage.
NOT_BATCHED = f"{NO_UNIQUE_GRADIENT} geqrf linalg.ldl_factor* as_strided* resize_*"

# The arguments that a call modifies, by position or name.
_WRITES: dict[str, tuple[int | str, ...]] = {
    f"{FUNCTIONAL}batch_norm {FUNCTIONAL}instance_norm": (1, 2, "running_mean", "running_var"),
    "native_batch_norm _native_batch_norm_legit _batch_norm_with_update": (3, 4),
    f"{FUNCTIONAL}embedding {FUNCTIONAL}embedding_bag _foreach_zero _foreach_copy": (0,),
    "cauchy exponential geometric log_normal normal@in_place uniform": (0,),
}
DEPENDS_ON_STORAGE = "as_strided* resize_* set_"  # their results depend on a tensor's storage
# These trust their callers to check the shapes, and otherwise read or write beyond their operands.
TRUSTS_ITS_SHAPES = "*native_batch_norm* _batch_norm_with_update _segment_reduce lu_unpack"
LINEAR_ALGEBRA = (
    "linalg.* cholesky* lu lu_* *qr geqrf svd pinverse logdet matrix_exp triangular_solve"
)
RESHAPES_IN_PLACE = "t transpose *squeeze"  # in place, they change only its shape


def _changing_input(sample: Sample, change: Callable[[Operand], Operand]) -> Sample:
    return replace(sample, args=(change(sample.args[0]), *sample.args[1:]))


def _not_negative(sample: Sample) -> Sample:
    """Make a float input non-negative: casting a negative float to unsigned is undefined."""
    x = sample.args[0]
    return (
        _changing_input(sample, lambda x: Operand.of(np.abs(x.values), x.dtype))
        if x.dtype.is_inexact
        else sample
    )


def _off_the_poles(sample: Sample) -> Sample:
    """Move the input off the poles, where the CPU gives a large, dtype-dependent number."""
    return _changing_input(sample, lambda x: x.put((x.values <= 0) & (x.values % 1 == 0), 1))


def _moderate(sample: Sample) -> Sample:
    """Replace inputs beyond 100 in magnitude.

    The gradient is computed from the rounded result, so its error grows with the result's size.
    """
    return _changing_input(sample, lambda x: x.put(np.abs(x.values) > 100, 9))


def _without_ties(sample: Sample) -> Sample:
    """Make the input's elements distinct, since it is unspecified which tied one gets the gradient.

    An input that is too large for that has no gradient checked.
    """
    if sample.args[0].values.size > _MOST_DISTINCT:
        return replace(sample, grad_inputs=())

    def ranked(x: Operand) -> Operand:
        ranks = x.values.argsort(None).argsort().reshape(x.values.shape)
        return Operand.of((ranks - ranks.size // 2) / 32, x.dtype)

    return _changing_input(sample, ranked)


def _for_gradients(adapt: Callable[[Sample], Sample]) -> Callable[[Sample], Sample]:
    return lambda sample: adapt(sample) if sample.grad_inputs else sample


def _sections_as_a_list(sample: Sample) -> Sample:
    """Pass tensor_split's sections as a list, since a tensor would have to be on the CPU."""
    x, sections, *rest = sample.args
    listed = sections.values.tolist() if isinstance(sections, Operand) else sections
    return replace(sample, args=(x, listed, *rest))


def _without(*options: str) -> Callable[[Sample], Sample]:
    return lambda sample: replace(
        sample, kwargs={name: value for name, value in sample.kwargs.items() if name not in options}
    )


def _without_gradient_of_two_points(sample: Sample) -> Sample:
    """Drop corrcoef's gradient for up to two observations, where it is mostly rounding error."""
    has_enough_points = sample.args[0].shape[-1:] > (2,)
    return replace(sample, grad_inputs=sample.grad_inputs if has_enough_points else ())


_ADAPTATIONS: dict[str, Callable[[Sample], Sample]] = {
    # The gradients of cov's weights and of householder_product's tau are mostly rounding error.
    "cov linalg.householder_product": lambda sample: replace(
        sample, grad_inputs=sample.grad_inputs[:1]
    ),
    "corrcoef": _without_gradient_of_two_points,
    "*polygamma": _off_the_poles,
    "logsumexp logcumsumexp": _for_gradients(_moderate),
    "sort msort topk kthvalue *median cummax cummin *quantile": _for_gradients(_without_ties),
    "linalg.ldl_solve": _without("hermitian"),  # which PyTorch offers on the CPU alone
    "byte": _not_negative,
    "tensor_split": _sections_as_a_list,
    "unique": _without("sorted"),
    "linalg.lstsq": _without("driver"),  # each backend has drivers of its own
}


def selects(patterns: str, entry: Entry) -> bool:
    """Return whether any of the space-separated globs matches the entry."""
    return _expression(patterns).match(entry.label) is not None


@cache
def _expression(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(translate(p if "@" in p else f"{p}@*") for p in patterns.split()))


def _lookup(table: Mapping[str, T], entry: Entry, default: T) -> T:
    """Return the value of the first key that matches the entry, or else `default`."""
    return next((value for patterns, value in table.items() if selects(patterns, entry)), default)


def why_left_out(entry: Entry) -> str | None:
    if reason := _lookup(LEFT_OUT, entry, ""):
        return reason
    if not entry.common_dtypes:
        return "The CPU has no kernel for it, so there is no answer to compare with."
    return None if entry.has_plain_samples else "Its samples hold objects that are not plain data."


def why_not_traced(entry: Entry) -> str:
    """Return why the entry's samples are not compiled, or "" if they are."""
    return _lookup(_NOT_TRACED, entry, "")


def follows_the_forward_pass(entry: Entry, sample: Sample) -> bool:
    """Return whether the call's derivatives are meant to be the slopes of its results."""
    options = (sample.kwargs.get(name) for name in _OPTIONS_THAT_CHANGE_A_GRADIENT)
    is_changed = any(value is not None and value is not False for value in options)
    return not (is_changed or selects(NOT_THE_SLOPE, entry))


def usual_bound(entry: Entry, otherwise: Bound = tolerances.normwise) -> Bound:
    """Return the tolerance for an entry without an override: elementwise if unary or binary."""
    return tolerances.elementwise if entry.kind in ("unary", "binary") else otherwise


def bound_of(entry: Entry, usual: Bound) -> Bound:
    """Return the entry's overriding tolerance, or else `usual`."""
    return _lookup(_BOUNDS, entry, usual)


@cache
def judged(entry: Entry) -> Operator:
    """Return the entry's operator with its overrides applied, and the CPU as its reference."""
    op = replace(
        entry.operator,
        writes=_lookup(_WRITES, entry, ()),
        canonical_form=_lookup(_CANONICAL_FORMS, entry, None),
    )
    if (
        selects(f"{RESHAPES_IN_PLACE} {DEPENDS_ON_STORAGE}", entry)
        or op.writes
        or op.canonical_form
    ):
        op = replace(
            op, in_place=None, takes_out=op.takes_out and not (op.writes or op.canonical_form)
        )
    return by_oracle(op, bound_of(entry, usual_bound(entry)))


def adapted(entry: Entry, sample: Sample) -> Sample:
    """Return the sample without what PyTorch leaves unspecified or supports only on the CPU.

    A factory function, which has no tensor operand, also gets the `device` argument.
    """
    if not sample.operands and "device" not in sample.kwargs and entry.name != "broadcast_shapes":
        sample = sample.changing(device=DEVICE)
    return _lookup(_ADAPTATIONS, entry, lambda sample: sample)(sample)
