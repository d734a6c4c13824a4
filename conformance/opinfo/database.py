"""The installed torch's OpInfo database: its operators, their dtypes and their samples."""

from __future__ import annotations

import os
import random
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from conformance.devices import torch_private
from conformance.devices.transfer import download, dtype_name, torch_dtype
from conformance.model import DTYPE_NAMES
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, WITH_COMPLEX, DType
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo import cpu
from conformance.opinfo.oracle import by_oracle
from conformance.samples.sample import DEVICE, Function, Operator, Sample

# A foreach entry claims every dtype, and has those of the operator that it applies.
_APPLIED = {"copy": "clone", "zero": "zero_", "max": "amax", "norm": "linalg.vector_norm"}
_CONSTANTS = (type(None), type(...), bool, int, float, complex, str, slice)
_CONSTANTS += (torch.memory_format, torch.layout)  # type: ignore[assignment]
_PLACES = ("cpu", "cuda", "cuda:0")  # some samples name a GPU if there is one
# The database lists no bool for these, though they take it and models scan masks with them.
_TAKE_BOOL_TOO = ("cumsum", "cumprod")
_SIXTEEN_BITS = {"float16", "bfloat16"}

# torch's testing code reads variables that begin so as it loads. They can restrict the database to
# one compiler's entries, or to one sample, and give it the dtypes and samples of another device.
_TEST_VARIABLES = ("OPINFO_", "PYTORCH_OPINFO_", "PYTORCH_TEST_", "PYTORCH_TESTING_")
_ROCM_VARIABLE = "PYTORCH_TEST_WITH_ROCM"


class SamplesError(Exception):
    """The database cannot give all the samples of an operator, so its case has no answer."""


class _NotPlainDataError(Exception):
    """A sample holds a sparse tensor, a module or the like."""


@dataclass(frozen=True, eq=False)
class Entry:
    """One variant of an operator."""

    info: torch_private.OpInfo

    @cached_property
    def label(self) -> str:
        return f"{self.name}@{self.variant}"

    @cached_property
    def name(self) -> str:
        return self.info.name.removeprefix("torch.")

    @property
    def variant(self) -> str:
        return self.info.variant

    @property
    def kind(self) -> str:
        return self.info.kind

    @property
    def domain(self) -> tuple[float | None, float | None]:
        return self.info.domain

    @property
    def applied(self) -> str:
        """The operator that a foreach one applies to each tensor."""
        name = self.name.removeprefix("_foreach_")
        return _APPLIED.get(name, name)

    def claimed(self, device_type: str, backward: bool = False) -> set[str]:
        names = set(map(dtype_name, self.info.dtypes(device_type, backward)))
        if self.name in _TAKE_BOOL_TOO and not backward:
            names.add("bool")
        return (
            names & dtypes(self.applied, device_type, backward) if self.kind == "foreach" else names
        )

    @cache  # noqa: B019 - entries live as long as the process
    def dtypes(self, device_type: str, backward: bool = False) -> set[str]:
        """Those of the device in which the host can give an answer too."""
        on_host = self.claimed("cpu", backward)
        on_host |= _SIXTEEN_BITS if "float32" in on_host else set()
        return self.claimed(device_type, backward) & on_host & set(DTYPE_NAMES)

    @cached_property
    def operator(self) -> Operator:
        """With no reference as yet."""
        info = self.info
        in_place = info.inplace_variant and self._function(info.inplace_variant, in_place=True)
        is_foreach = self.kind == "foreach"
        takes_out = info.takes_out and not is_foreach
        function = self._function(info.op, in_place=False)
        return Operator(
            self.name,
            function,
            _no_reference,
            WITH_COMPLEX,
            in_place,
            takes_out,
            returns_list=is_foreach,
        )

    def samples(self, op: Operator, dtype: DType, seed: int, varied: bool = False) -> list[Sample]:
        """Calls of `op`. If `varied`, they know which of their operands have a gradient.

        Raises a SamplesError if the generator raises, even after it has given some.
        """
        try:
            if dtype.accumulator is not dtype:
                # Where the CPU lacks a 16-bit kernel, it may be unable to make the samples too.
                with _seeded(seed), suppress(RuntimeError):
                    return list(self._samples(op, dtype, dtype, varied))
            with _seeded(seed):
                return list(self._samples(op, dtype.accumulator, dtype, varied))
        except Exception as error:
            raise SamplesError(
                f"torch's generator of samples for {self.label.removesuffix('@')} in {dtype.name} "
                f"raised {type(error).__name__}: {error}"
            ) from error

    @cached_property
    def has_plain_samples(self) -> bool:
        """Whether the kit can use any of its samples. It is asked only if the CPU has a dtype."""
        usual = DTYPES[min(self.dtypes("cpu"), key=lambda name: (name != "float32", name))]
        try:
            with _seeded(0):
                return any(self._samples(self.operator, usual, usual, False))
        except Exception:
            return True  # so that the entry keeps its cases, and each of them reports the error

    def _samples(self, op: Operator, source: DType, dtype: DType, varied: bool) -> Iterator[Sample]:
        """Generate them in the dtype `source`, and round them to `dtype`."""
        for args, kwargs in self.info.samples(torch_dtype(source), varied):
            with suppress(_NotPlainDataError):
                yield _as_data(op(*args, **kwargs), {source: dtype})

    def _function(self, function: Function, in_place: bool) -> Function:
        """The database's own lambdas carry the source that fetches them in a script."""
        name = getattr(function, "__name__", "")
        paths = f"torch.{self.name}", f"torch.{name}", f"torch.Tensor.{name}"
        if any(public(path) is function for path in paths):
            return function
        unseeded = torch_private.unseeded(function)

        def op(*args: Any, **kwargs: Any) -> Any:
            return unseeded(*args, **kwargs)

        vars(op)["source"] = self.info.source(in_place)
        return op


@cache
def entries() -> dict[str, list[Entry]]:
    """By the operator's name."""
    found = defaultdict(list)
    with _without_test_variables():
        for entry in map(Entry, torch_private.opinfos()):
            found[entry.name].append(entry)
    return dict(found)


@contextmanager
def _without_test_variables() -> Iterator[None]:
    names = {name for name in os.environ if name.startswith(_TEST_VARIABLES)}
    if torch.version.hip:  # there it is true, and torch 2.8 does not find that out by itself
        names.discard(_ROCM_VARIABLE)
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


@cache
def dtypes(name: str, device_type: str, backward: bool = False) -> set[str]:
    """Those that any variant of the operator has."""
    return {d for entry in entries().get(name, ()) for d in entry.dtypes(device_type, backward)}


def public(path: str) -> Any:
    """What the dotted name stands for, or None."""
    found: Any = torch
    for name in path.split(".")[1:]:
        found = getattr(found, name, None)
    return found


def operator(
    name: str, reference: Function | None = None, bound: Bound = tolerances.normwise, **more: Any
) -> Operator:
    """The public function of that name, with the forms that the database knows it to have.

    Without a reference, and for complex operands, the oracle judges it within that bound.
    """
    known = [entry.operator for entry in entries().get(name, ())]
    function = public(f"torch.{name}")
    forms = {
        "function": function if callable(function) else public(f"torch.Tensor.{name}"),
        "in_place": next((op.in_place for op in known if op.in_place), None),
        "takes_out": any(op.takes_out for op in known),
        "returns_list": any(op.returns_list for op in known),
        "dtypes": WITH_COMPLEX,
    }
    op = Operator(name, reference=_no_reference, **(forms | more))
    if op.canonical_form:
        op = replace(op, in_place=None, takes_out=False)
    op = by_oracle(op, bound)

    def by_dtype(*args: Any, **kwargs: Any) -> Any:
        is_complex = any(x.dtype.is_complex for x in Sample(op, args, kwargs).operands)
        return (op.reference if is_complex or not reference else reference)(*args, **kwargs)

    return replace(op, reference=by_dtype) if reference else op


def _no_reference(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError("the operator was given no reference")


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The samples draw from all three of these generators."""
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    with cpu.at_work(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _as_data(original: Sample, conversions: dict[DType, DType]) -> Sample:
    varied: set[Operand] = set()

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            if leaf.layout is not torch.strided or dtype_name(leaf) not in DTYPES:
                raise _NotPlainDataError
            dtype = DTYPES[dtype_name(leaf)]
            operand = Operand.of(np.array(download(leaf), order="C"), conversions.get(dtype, dtype))
            varied.update([operand] * leaf.requires_grad)
            return operand
        if isinstance(leaf, torch.dtype) and dtype_name(leaf) in DTYPES:
            return DTYPES[dtype_name(leaf)]
        if isinstance(leaf, torch.device) or (isinstance(leaf, str) and leaf in _PLACES):
            return DEVICE
        if isinstance(leaf, np.generic):
            return leaf.item()
        if not isinstance(leaf, _CONSTANTS):
            raise _NotPlainDataError
        return leaf

    sample = original.mapped(convert)
    return replace(
        sample, grad_inputs=tuple(n for n, x in enumerate(sample.operands) if x in varied)
    )
