"""Wraps the installed torch's OpInfo database: its operators, their dtypes and their samples."""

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
from conformance.model import DTYPE_NAMES, OPTIONAL_DTYPE_NAMES
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, QUANTISED, WITH_COMPLEX, DType
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo import cpu
from conformance.opinfo.oracle import by_oracle
from conformance.samples.sample import DEVICE, Function, Operator, Sample

# A foreach entry lists every dtype, but supports only those of the operator that it applies to each
# tensor. These are the operators whose name is not simply that of the entry.
_APPLIED = {"copy": "clone", "zero": "zero_", "max": "amax", "norm": "linalg.vector_norm"}
_CONSTANTS = (type(None), type(...), bool, int, float, complex, str, slice)
_CONSTANTS += (torch.memory_format, torch.layout)  # type: ignore[assignment]
_DEVICE_NAMES = ("cpu", "cuda", "cuda:0")  # some samples name a GPU if there is one
# The database lists no bool for these, though they take it and models scan masks with them.
_TAKE_BOOL_TOO = ("cumsum", "cumprod")
_SIXTEEN_BITS = {"float16", "bfloat16"}

# On import, torch's testing code reads environment variables with these prefixes. They can restrict
# the database to one compiler's entries or to one sample, or give it the dtypes and samples of
# another device.
_TEST_VARIABLES = ("OPINFO_", "PYTORCH_OPINFO_", "PYTORCH_TEST_", "PYTORCH_TESTING_")
_ROCM_VARIABLE = "PYTORCH_TEST_WITH_ROCM"


class SamplesError(Exception):
    """OpInfo's sample generator raised an exception, so the case cannot be judged."""


class NotPlainDataError(Exception):
    """A sample holds a sparse tensor, a module or the like."""


@dataclass(frozen=True, eq=False)
class Entry:
    """One OpInfo, that is, one variant of an operator."""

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
        """Return the names of the dtypes that the database lists for this device type."""
        names = set(map(dtype_name, self.info.dtypes(device_type, backward)))
        if self.name in _TAKE_BOOL_TOO and not backward:
            names.add("bool")
        return (
            names & dtypes(self.applied, device_type, backward) if self.kind == "foreach" else names
        )

    @cache  # noqa: B019 - entries live as long as the process
    def dtypes(self, device_type: str, backward: bool = False) -> set[str]:
        """Return the dtypes that are listed for the device and that the CPU has a reference for."""
        on_host = self.claimed("cpu", backward)
        on_host |= _SIXTEEN_BITS if "float32" in on_host else set()
        on_host |= {"complex32"} if "complex64" in on_host else set()
        return self.claimed(device_type, backward) & on_host & set(DTYPE_NAMES)

    @property
    def common_dtypes(self) -> set[str]:
        """The CPU's dtypes for it, but for those that a device need not have."""
        return self.dtypes("cpu") - set(OPTIONAL_DTYPE_NAMES)

    @cached_property
    def operator(self) -> Operator:
        """The entry as an Operator, without a reference."""
        info = self.info
        in_place = info.inplace_variant and self._function(info.inplace_variant, in_place=True)
        is_foreach = self.kind == "foreach"
        takes_out = info.takes_out and not is_foreach
        function = self._function(info.op, in_place=False)
        return Operator(
            self.name,
            function,
            _no_reference,
            tuple(DTYPES.values()),
            in_place,
            takes_out,
            returns_list=is_foreach,
        )

    def samples(
        self, op: Operator, dtype: DType, seed: int, requires_grad: bool = False
    ) -> list[Sample]:
        """Return OpInfo's samples as calls of `op`. `requires_grad` fills in their `grad_inputs`.

        Raises a SamplesError if the generator raises, even after it has yielded some samples.
        """
        try:
            if dtype.accumulator is not dtype:
                # Where the CPU lacks a 16-bit kernel, it may be unable to make the samples too.
                with seeded(seed), suppress(RuntimeError):
                    return list(self._samples(op, dtype, dtype, requires_grad))
            with seeded(seed):
                return list(self._samples(op, dtype.accumulator, dtype, requires_grad))
        except Exception as error:
            raise SamplesError(
                f"torch's generator of samples for {self.label.removesuffix('@')} in {dtype.name} "
                f"raised {type(error).__name__}: {error}"
            ) from error

    @cached_property
    def has_plain_samples(self) -> bool:
        """Whether any sample is plain data that the kit can use. It needs a dtype on the CPU."""
        usual = DTYPES[min(self.common_dtypes, key=lambda name: (name != "float32", name))]
        try:
            with seeded(0):
                return any(self._samples(self.operator, usual, usual, False))
        except Exception:
            return True  # so that the entry keeps its cases, and each of them reports the error

    def _samples(
        self, op: Operator, source: DType, dtype: DType, requires_grad: bool
    ) -> Iterator[Sample]:
        """Generate the samples in the dtype `source`, and round them to `dtype`."""
        for args, kwargs in self.info.samples(torch_dtype(source), requires_grad):
            with suppress(NotPlainDataError):
                yield as_data(op(*args, **kwargs), {source: dtype})

    def _function(self, function: Function, in_place: bool) -> Function:
        """Return a public function as it is, or else wrap the database's own lambda.

        The wrapper's `source` attribute holds the lines with which a reproducer fetches the lambda.
        """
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
    """Return the database's entries, grouped by the operator's name."""
    found = defaultdict(list)
    with _without_test_variables():
        for entry in map(Entry, torch_private.opinfos()):
            found[entry.name].append(entry)
    return dict(found)


@contextmanager
def _without_test_variables() -> Iterator[None]:
    names = {name for name in os.environ if name.startswith(_TEST_VARIABLES)}
    if torch.version.hip:  # on ROCm keep the variable, since torch 2.8 does not detect ROCm itself
        names.discard(_ROCM_VARIABLE)
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


@cache
def dtypes(name: str, device_type: str, backward: bool = False) -> set[str]:
    """Return the names of the dtypes that any variant of the operator can be tested in."""
    return {d for entry in entries().get(name, ()) for d in entry.dtypes(device_type, backward)}


def public(path: str) -> Any:
    """Resolve a dotted name such as `torch.linalg.svd`, or return None if it does not exist."""
    found: Any = torch
    for name in path.split(".")[1:]:
        found = getattr(found, name, None)
    return found


def operator(
    name: str, reference: Function | None = None, bound: Bound = tolerances.normwise, **more: Any
) -> Operator:
    """Build the Operator for a public torch function, with the in-place and out= forms in OpInfo.

    Without a `reference`, and always for complex operands, it is compared with the CPU in float64,
    within the tolerance `bound`. `more` overrides fields of the Operator.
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
def seeded(seed: int) -> Iterator[None]:
    """Seed the generators of torch, Python and NumPy, since OpInfo's samples use all three."""
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    with cpu.reference_work(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def as_data(original: Sample, conversions: dict[DType, DType]) -> Sample:
    """Convert a sample's torch objects to plain data, or raise NotPlainDataError."""
    grad_operands: set[Operand] = set()
    # A device need not have 8-bit floats, so they appear only in their own cases.
    is_quantised = any(dtype in QUANTISED for dtype in conversions.values())
    known = {name for name, dtype in DTYPES.items() if is_quantised or dtype not in QUANTISED}

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            if leaf.layout is not torch.strided or dtype_name(leaf) not in known:
                raise NotPlainDataError
            dtype = DTYPES[dtype_name(leaf)]
            operand = Operand.of(np.array(download(leaf), order="C"), conversions.get(dtype, dtype))
            if leaf.requires_grad:
                grad_operands.add(operand)
            return operand
        if isinstance(leaf, torch.dtype) and dtype_name(leaf) in known:
            return DTYPES[dtype_name(leaf)]
        if isinstance(leaf, torch.device) or (isinstance(leaf, str) and leaf in _DEVICE_NAMES):
            return DEVICE
        if isinstance(leaf, np.generic):
            return leaf.item()
        if not isinstance(leaf, _CONSTANTS):
            raise NotPlainDataError
        return leaf

    sample = original.mapped(convert)
    return replace(
        sample, grad_inputs=tuple(n for n, x in enumerate(sample.operands) if x in grad_operands)
    )
