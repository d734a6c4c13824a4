"""Makes operators that take sparse arguments, with the same call on dense tensors as reference."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch

from conformance.checks.sparse.tensors import built, dense_and_sound, dense_tensor, on_sparse
from conformance.execution.sample_source import Samples
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, WITH_COMPLEX, DType
from conformance.numerics.tolerances import Bound
from conformance.opinfo.database import public
from conformance.opinfo.oracle import (
    Oracle,
    gradient,
    is_valid,
    raw_outputs,
    with_dense_grad_output,
)
from conformance.repro import functions
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Function, Operator, Sample
from conformance.samples.sparse import COMPRESSED

_COMPRESSED_LAYOUTS = [getattr(torch, f"sparse_{layout}") for layout in COMPRESSED]


@dataclass(frozen=True)
class SparseFunction:
    """A torch function that takes or gives sparse tensors."""

    name: str  # in OpInfo's spelling
    dense: Function | None = None  # what it computes, if the function itself takes no dense tensors
    bound: Bound = tolerances.nearest_whole
    dtypes: tuple[DType, ...] = WITH_COMPLEX
    function: Function | None = None  # by default, the public function of that name
    needs: tuple[str, ...] = ()  # capabilities, beside those for its layouts

    @cache  # noqa: B019 - the tables of functions live as long as the process
    def operator(self, form: str = "") -> Operator:
        """Return the operator. `form` may also be `in_place`, `out` or `to_dense`."""
        function = self._in_place if form == "in_place" else self._function
        reference = Operator(
            self.name,
            partial(_on_dense, self.dense or function, form == "in_place"),
            reference=lambda: None,
            canonical_form=_as_judged,
        )
        return Operator(
            self.name,
            on_sparse(function, form),
            Oracle(reference, self.bound),
            self.dtypes,
            canonical_form=dense_and_sound,
            needs=self.needs,
            spelling=partial(_spelling, replace(reference, function=function), form),
        )

    @property
    def _function(self) -> Function:
        found = self.function or public(f"torch.{self.name}")
        return found if callable(found) else public(f"torch.Tensor.{self.name}")

    @property
    def _in_place(self) -> Any:
        return public(f"torch.Tensor.{self.name.rpartition('.')[2]}_")

    def other_forms(self, sample: Sample) -> Samples:
        """Yield the call in place and with out=. The device may refuse either if the CPU does."""
        for form in ("in_place", "out") if self._in_place and not self.dense else ("out",):
            yield replace(sample, op=self.operator(form), may_be_rejected=True)

    def backward(self, sample: Sample, data: InputGenerator) -> Samples:
        """Yield the gradients of the result, made dense, for the values of each operand."""
        op = self.operator("to_dense")
        assert isinstance(op.reference, Oracle)
        dense = replace(sample, op=op.reference.op)
        varied = [n for n, x in enumerate(sample.operands) if x.dtype.is_inexact]
        if not (is_valid(sample) and DTYPES[raw_outputs(dense)[0].dtype].is_inexact):
            return
        # PyTorch may have the gradient for one operand, and not for another.
        for number in varied:
            call = with_dense_grad_output(gradient(dense, data, [number]))
            yield replace(call, op=replace(op, reference=call.op.reference), may_be_rejected=True)


def rejectable(samples: Iterable[Sample]) -> Samples:
    """Let the device refuse each call that the CPU refuses, as no list says which are offered."""
    return (replace(sample, may_be_rejected=True) for sample in samples)


def runnable(samples: Iterable[Sample]) -> Samples:
    """Yield the calls that are valid for dense tensors, with the capabilities that they need."""
    for sample in filter(is_valid, samples):
        constants: list[Any] = []
        sample.arguments(constants.append)
        is_compressed = any(x in COMPRESSED or x in _COMPRESSED_LAYOUTS for x in constants)
        needs = ("sparse", "sparse_compressed") if is_compressed else ("sparse",)
        yield replace(sample, op=replace(sample.op, needs=(*needs, *sample.op.needs)))


def _on_dense(function: Function, is_in_place: bool, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = built((args, kwargs), dense_tensor)
    kwargs.pop("layout", None)
    return function(args[0].clone() if is_in_place else args[0], *args[1:], **kwargs)


def _as_judged(result: torch.Tensor, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    """Return what `dense_and_sound` gives for a right result."""
    return [result, torch.tensor(True), torch.tensor(True)]


def _spelling(inner: Operator, form: str) -> tuple[str, list[str]]:
    name, definitions = functions.spelled(inner)
    arguments = f"{name},{form!r}" if form else name
    return f"on_sparse({arguments})", [*definitions, *functions.definitions(on_sparse)]
