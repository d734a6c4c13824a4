"""Finds the entries of OpInfo that take sparse tensors, and makes calls from their samples."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from conformance.checks.sparse.operators import SparseFunction
from conformance.checks.sparse.tensors import parts_of
from conformance.devices.transfer import torch_dtype
from conformance.execution.sample_source import Samples
from conformance.numerics.dtypes import FLOAT32, WITH_COMPLEX
from conformance.opinfo import database, overrides
from conformance.opinfo.database import Entry, NotPlainDataError
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample
from conformance.samples.sparse import COMPRESSED, UNCOALESCED

_LAYOUTS = {name: getattr(torch, f"sparse_{name}") for name in ("coo", *COMPRESSED)}
_MOST_SAMPLES = 24  # in each layout
_LARGE = 20_000  # elements; only float32 takes larger samples
# Their results depend on which elements are stored. to_sparse has calls in the kit's own table.
_NOT_AS_IF_DENSE = "masked.* randn_like to_sparse"


def layouts_of(entry: Entry) -> list[str]:
    """Return the layouts that the database lists for the entry."""
    listed = [name for name, layout in _LAYOUTS.items() if entry.info.has_layout(layout)]
    return [*listed, UNCOALESCED] if "coo" in listed else listed


def _function(entry: Entry) -> SparseFunction:
    dtypes = tuple(dtype for dtype in WITH_COMPLEX if dtype.name in entry.dtypes("cpu"))
    bound = overrides.bound_of(entry, overrides.usual_bound(entry))
    return SparseFunction(entry.name, bound=bound, dtypes=dtypes)


ENTRIES = {
    _function(entry): entry
    for variants in database.entries().values()
    for entry in variants
    if layouts_of(entry) and not overrides.selects(_NOT_AS_IF_DENSE, entry)
}


def samples_of(entry: Entry, op: Operator, data: InputGenerator) -> Samples:
    """Yield the entry's sparse samples. If it has none, convert its dense ones, as PyTorch does."""
    dtype = torch_dtype(data.dtype)
    for name in (name for name in layouts_of(entry) if name in _LAYOUTS):
        with database.seeded(int(data.rng.integers(2**31))):
            found = entry.info.sparse_samples(_LAYOUTS[name], dtype) or [
                *_converted(entry, _LAYOUTS[name], dtype)
            ]
            if data.dtype is not FLOAT32:
                found = [(args, kwargs) for args, kwargs in found if args[0].numel() <= _LARGE]
            chosen = [found[n] for n in data.rng.permutation(len(found))[:_MOST_SAMPLES]]
            calls = [op(*args, **kwargs).mapped(_as_parts) for args, kwargs in chosen]
        for call in calls:
            with suppress(NotPlainDataError):
                yield _plain(call)


def own_samples(op: Operator, data: InputGenerator) -> Samples:
    """Yield the samples of an entry, such as sampled_addmm, whose usual samples are sparse."""
    (entry,) = database.entries()[op.name]
    with database.seeded(int(data.rng.integers(2**31))):
        found = entry.info.samples(torch_dtype(data.dtype), requires_grad=False)
        calls = [op(*args, **kwargs).mapped(_as_parts) for args, kwargs in found]
    return map(_plain, calls)


def _converted(entry: Entry, layout: torch.layout, dtype: torch.dtype) -> Iterator[tuple[Any, Any]]:
    is_blocked = layout in (torch.sparse_bsr, torch.sparse_bsc)
    for (x, *rest), kwargs in entry.info.samples(dtype, requires_grad=False):
        if layout is torch.sparse_coo or (x.dim() == 2 and x.numel()):
            block = (2 - x.shape[0] % 2, 1) if is_blocked else None
            yield (x.to_sparse(layout=layout, blocksize=block), *rest), kwargs


def _as_parts(argument: object) -> object:
    if not isinstance(argument, torch.Tensor) or argument.layout is torch.strided:
        return argument
    layout, parts = parts_of(argument)
    return (layout, tuple(argument.shape), *parts)


def _plain(call: Sample) -> Sample:
    return replace(database.as_data(call, {}), grad_inputs=())
