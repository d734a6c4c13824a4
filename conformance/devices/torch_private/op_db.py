"""Reads OpInfo, the database of operators in torch's own tests."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any
from unittest import SkipTest, mock

import torch

from conformance.devices.torch_private.errors import private_api

OPINFO = "torch.testing._internal.common_methods_invocations"
IMPORT_OPINFO = f"from {OPINFO} import op_db"

_KINDS = {"UnaryUfuncInfo": "unary", "BinaryUfuncInfo": "binary", "ForeachFuncInfo": "foreach"}
_DERIVATIVES = {
    "forward": "supports_forward_ad",
    "reverse over reverse": "supports_gradgrad",
    "forward over reverse": "supports_fwgrad_bwgrad",
}


@dataclass(frozen=True, eq=False)
class OpInfo:
    """An entry of torch's operator database."""

    _entry: Any
    name: str
    variant: str
    kind: str  # unary, binary or foreach; empty for any other
    domain: tuple[float | None, float | None]
    op: Callable[..., Any]
    inplace_variant: Callable[..., Any] | None
    takes_out: bool

    def dtypes(self, device_type: str, backward: bool) -> set[torch.dtype]:
        """Return the supported dtypes. A device type that OpInfo does not know gets the CPU's."""
        kind = device_type if device_type in ("cuda", "xpu", "mps") else "cpu"
        forward = set(self._entry.supported_dtypes(kind))
        if kind == "cuda" and torch.version.hip:
            forward &= set(self._entry.dtypesIf.get("rocm", forward))
        return forward & self._entry.supported_backward_dtypes(kind) if backward else forward

    def samples(self, dtype: torch.dtype, requires_grad: bool) -> Iterator[tuple[Any, Any]]:
        """Yield the args and kwargs of each of OpInfo's samples, on the CPU."""
        entry = self._entry
        short_lists = {"num_input_tensors": [3]} if self.kind == "foreach" else {}
        for sample in entry.sample_inputs_func(entry, "cpu", dtype, requires_grad, **short_lists):
            yield (sample.input, *sample.args), sample.kwargs

    def has_layout(self, layout: torch.layout) -> bool:
        return bool(self._entry.supports_sparse_layout(layout))

    def sparse_samples(self, layout: torch.layout, dtype: torch.dtype) -> list[tuple[Any, Any]]:
        """Return the args and kwargs of the samples in that layout. Most entries have none."""
        try:
            samples = list(self._entry.sample_inputs_sparse(layout, "cpu", dtype))
        except (NotImplementedError, SkipTest):
            return []
        return [((sample.input, *sample.args), sample.kwargs) for sample in samples]

    @property
    def is_reduction(self) -> bool:
        return type(self._entry).__name__ == "ReductionOpInfo"

    def has_derivative(self, mode: str) -> bool:
        return bool(getattr(self._entry, _DERIVATIVES[mode]))

    @property
    def has_error_inputs(self) -> bool:
        """Whether it lists invalid calls, which PyTorch's tests expect a device to refuse."""
        is_excused = any(
            getattr(each, "test_name", "") == "test_errors"
            and each.active_if
            and each.device_type in (None, "cpu", "cuda")
            for each in (*self._entry.decorators, *self._entry.skips)
        )
        if self.kind == "foreach" or not self._entry.error_inputs_func or is_excused:
            return False
        return any(self.error_inputs("cpu"))

    def error_inputs(self, device: str) -> Iterator[tuple[Any, Any, str]]:
        """Yield the args and kwargs of each invalid call, on the device, and PyTorch's message."""
        for error in self._entry.error_inputs_func(self._entry, device):
            sample = error.sample_input
            yield (sample.input, *sample.args), sample.kwargs, str(error.error_regex)

    def error_inputs_source(self, device: str) -> str:
        """Return the lines with which a script sets `calls` to a function for each of those."""
        return (
            f"o = next(o for o in op_db if {self._chosen})\n"
            f"samples = (error.sample_input for error in o.error_inputs_func(o, {device}))\n"
            "calls = (lambda: o.op(s.input, *s.args, **s.kwargs) for s in samples)"
        )

    def source(self, in_place: bool) -> str:
        """Return the lines with which a script sets `op` to the entry's function."""
        function = "o.inplace_variant" if in_place else "o.op"
        return f"{IMPORT_OPINFO}\nop = next({function} for o in op_db if {self._chosen})"

    @property
    def _chosen(self) -> str:
        return f"(o.name, o.variant_test_name) == {(self.name, self.variant)}"


@private_api("load torch's operator database")
def opinfos() -> list[OpInfo]:
    """Return the entries of torch's OpInfo database, foreach ones too. This takes seconds."""
    # On import, the module parses the command line and freezes the flags of torch.backends.
    keeping_flags = torch.backends.__allow_nonbracketed_mutation
    with mock.patch.object(sys, "argv", sys.argv[:1]), keeping_flags(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = __import__(OPINFO, fromlist=["op_db"])
    lists = [name for name in sorted(vars(module)) if name.endswith("_op_db") and "foreach" in name]
    return [
        OpInfo(
            entry,
            entry.name,
            entry.variant_test_name,
            _KINDS.get(type(entry).__name__, ""),
            getattr(entry, "domain", (None, None)),
            entry.op,
            entry.inplace_variant,
            entry.supports_out,
        )
        for name in ("op_db", *lists)
        for entry in getattr(module, name)
    ]


def unseeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a database lambda without its `wrapper_set_seed`, or any other function unchanged.

    That wrapper saves and seeds every generator around a random call, which few backends support.
    """
    if (
        not isinstance(function, FunctionType)
        or "wrapper_set_seed" not in function.__code__.co_names
    ):
        return function
    names = function.__globals__ | {"wrapper_set_seed": lambda op, *a, **k: op(*a, **k)}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
