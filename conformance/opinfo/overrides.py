"""How the entries of the database that need special care are judged, and which are left out.

Each table holds names or globs, with @ before a variant. An entry that none selects, as a new
release's will be, is held against float64 within a calibrated bound.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import translate
from functools import cache
from typing import TypeVar

import numpy as np

from conformance.numerics import tolerances
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import F
from conformance.numerics.tolerances import Bound, Evidence
from conformance.opinfo import canonical
from conformance.opinfo.database import Entry
from conformance.opinfo.oracle import by_oracle
from conformance.samples.sample import DEVICE, Function, Operator, Sample

T = TypeVar("T")
_MOST_DISTINCT = 512  # values that bfloat16 can hold in equal steps

LEFT_OUT = {
    "jiterator_*": "It compiles CUDA source given as text, and is no operator of a backend.",
    "to_sparse sparse.*": "The kit has no sparse tensors.",
    "_scaled_mm*": "It takes 8-bit floats, which the kit does not have.",
    "*_for_cpu": "It is a kernel of the CPU's own, and no operator of a backend.",
    "bmm@triton_optimized": "It is bmm, with samples for an optional NVIDIA kernel.",
}

# These move or pick values, and so never round.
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
    """The CPU adds 1e-7 to the norm. The core level judges what the device adds."""
    expected = tolerances.normwise(evidence).final
    return replace(expected, error=np.add(expected.error, 1e-6 * np.abs(evidence.true)))


def _truncated(evidence: Evidence) -> Expected:
    """Which integer an inexact float is cut down to depends on its last bit."""
    is_open = not evidence.dtype.is_inexact
    return (tolerances.form_only if is_open else tolerances.normwise)(evidence)


_BOUNDS: dict[str, Bound] = {
    "empty* new_empty* resize_*": tolerances.form_only,
    "linalg.pinv@singular": tolerances.form_only,  # its rank is a matter of rounding
    "hash_tensor nan_to_num nextafter frexp": tolerances.in_own_dtype,
    "*svd linalg.svdvals linalg.eig*": tolerances.iterated,
    "linspace logspace": _truncated,
    f"renorm {F}embedding {F}embedding_bag": _with_renorm_epsilon,
    _MOVES: tolerances.exact,
}

_CANONICAL_FORMS: dict[str, Function] = {
    "sort argsort": canonical.ordered,
    "topk": canonical.top,
    "kthvalue": canonical.kth_selected,
    "median nanmedian cummax cummin": canonical.selected,
    "mode": canonical.modal,
    f"{F}*max_pool1d": canonical.pooled_1d,
    f"{F}*max_pool2d": canonical.pooled_2d,
    f"{F}*max_pool3d": canonical.pooled_3d,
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
# A gradient follows the factors, whose signs, pivots and order are open, or the mode picked.
NO_UNIQUE_GRADIENT = """
    _foreach_zero _foreach_copy *svd *_lowrank linalg.eig linalg.eigh linalg.eigvals qr linalg.qr
    lu linalg.lu linalg.lu_factor* linalg.pinv@singular mode
"""

_WRITES: dict[str, tuple[int | str, ...]] = {
    f"{F}batch_norm {F}instance_norm": (1, 2, "running_mean", "running_var"),
    "native_batch_norm _native_batch_norm_legit _batch_norm_with_update": (3, 4),
    f"{F}embedding {F}embedding_bag _foreach_zero _foreach_copy": (0,),
    "cauchy exponential geometric log_normal normal@in_place uniform": (0,),
}
BOUND_TO_STORAGE = "as_strided* resize_* set_"  # they look at the memory behind a tensor
LINEAR_ALGEBRA = (
    "linalg.* cholesky* lu lu_* *qr geqrf svd pinverse logdet matrix_exp triangular_solve"
)
RESHAPES_IN_PLACE = "t transpose *squeeze"  # in place, they change only its shape


def _keeping(sample: Sample, change: Callable[[Operand], Operand]) -> Sample:
    return replace(sample, args=(change(sample.args[0]), *sample.args[1:]))


def _not_negative(sample: Sample) -> Sample:
    """A negative float has no defined value in an unsigned type."""
    x = sample.args[0]
    return (
        _keeping(sample, lambda x: Operand.of(np.abs(x.values), x.dtype))
        if x.dtype.is_inexact
        else sample
    )


def _off_the_poles(sample: Sample) -> Sample:
    """At a pole the CPU gives a large number that depends on the dtype."""
    return _keeping(sample, lambda x: x.put((x.values <= 0) & (x.values % 1 == 0), 1))


def _moderate(sample: Sample) -> Sample:
    """The gradient is made from the rounded result, and so errs with the result's size."""
    return _keeping(sample, lambda x: x.put(np.abs(x.values) > 100, 9))


def _without_ties(sample: Sample) -> Sample:
    """Which of several equal elements gets the gradient is open."""
    if sample.args[0].values.size > _MOST_DISTINCT:
        return replace(sample, grad_inputs=())

    def ranked(x: Operand) -> Operand:
        ranks = x.values.argsort(None).argsort().reshape(x.values.shape)
        return Operand.of((ranks - ranks.size // 2) / 32, x.dtype)

    return _keeping(sample, ranked)


def _for_gradients(adapt: Callable[[Sample], Sample]) -> Callable[[Sample], Sample]:
    return lambda sample: adapt(sample) if sample.grad_inputs else sample


def _sections_as_a_list(sample: Sample) -> Sample:
    """As a tensor they would have to stay on the CPU."""
    x, sections, *rest = sample.args
    listed = sections.values.tolist() if isinstance(sections, Operand) else sections
    return replace(sample, args=(x, listed, *rest))


def _without(*options: str) -> Callable[[Sample], Sample]:
    return lambda sample: replace(
        sample, kwargs={name: value for name, value in sample.kwargs.items() if name not in options}
    )


_ADAPTATIONS: dict[str, Callable[[Sample], Sample]] = {
    # The gradient of the weights, of tau and of a correlation of two points is mostly rounding.
    "cov linalg.householder_product": lambda sample: replace(
        sample, grad_inputs=sample.grad_inputs[:1]
    ),
    "corrcoef": lambda sample: replace(
        sample, grad_inputs=sample.grad_inputs * (sample.args[0].shape[-1:] > (2,))
    ),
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
    return _expression(patterns).match(entry.label) is not None


@cache
def _expression(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(translate(p if "@" in p else f"{p}@*") for p in patterns.split()))


def ruling(table: Mapping[str, T], entry: Entry, default: T) -> T:
    return next((value for patterns, value in table.items() if selects(patterns, entry)), default)


def why_left_out(entry: Entry) -> str | None:
    if reason := ruling(LEFT_OUT, entry, ""):
        return reason
    if not entry.dtypes("cpu"):
        return "The CPU has no kernel for it, so there is no answer to compare with."
    return None if entry.has_plain_samples else "Its samples hold objects that are not plain data."


def usual_bound(entry: Entry, otherwise: Bound = tolerances.normwise) -> Bound:
    return tolerances.elementwise if entry.kind in ("unary", "binary") else otherwise


def bound_of(entry: Entry, usual: Bound) -> Bound:
    return ruling(_BOUNDS, entry, usual)


@cache
def judged(entry: Entry) -> Operator:
    """The entry's operator, with its reference."""
    op = replace(
        entry.operator,
        writes=ruling(_WRITES, entry, ()),
        canonical_form=ruling(_CANONICAL_FORMS, entry, None),
    )
    if selects(f"{RESHAPES_IN_PLACE} {BOUND_TO_STORAGE}", entry) or op.writes or op.canonical_form:
        op = replace(
            op, in_place=None, takes_out=op.takes_out and not (op.writes or op.canonical_form)
        )
    return by_oracle(op, bound_of(entry, usual_bound(entry)))


def adapted(entry: Entry, sample: Sample) -> Sample:
    """The sample, without what PyTorch leaves open or keeps to the CPU."""
    if not sample.operands and "device" not in sample.kwargs and entry.name != "broadcast_shapes":
        sample = sample.changing(device=DEVICE)
    return ruling(_ADAPTATIONS, entry, lambda sample: sample)(sample)
