"""Runs one sample on the device, and downloads everything that it returned or may have changed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from conformance.devices import census
from conformance.devices.silent_fallbacks import active_monitor
from conformance.devices.torch_private import PrivateApiError
from conformance.devices.transfer import download_all, dtype_name, torch_dtype, upload
from conformance.model import Symptom
from conformance.numerics.dtypes import Array, DType
from conformance.numerics.expected import Expected, identical
from conformance.numerics.nested import leaves
from conformance.numerics.operand import DynamicScalar, Operand
from conformance.samples.sample import DEVICE, Sample

_OUT_OF_MEMORY_TEXTS = (
    r"out.?of.?((device|host|gpu|global).?)?memory(?! (bounds|range))",
    r"(not enough|insufficient) ((device|host|gpu|free) )?memory",
    r"(can('t| ?not)|could not|(failed|unable) to) allocate .{0,40}(memory|bytes|\d ?[kmgt]i?b\b)",
    r"std::bad_alloc|\bbad allocation|(memory|device|host).allocation.fail",
    r"rocblas_status_memory_error|HSA_STATUS_ERROR_OUT_OF_RESOURCES|RT_MEMORY_ALLOCATION",
    r"No space left on device",  # the disk that holds the compile cache is full
    r"status_?alloc_?failed|fft_alloc_failed|ErrorMemoryAllocation",  # NVIDIA's and AMD's libraries
    r"UR_RESULT_ERROR_OUT_OF_RESOURCES",  # Intel; a real fault can give this message too
    r"failed to apply for memory|memory on the device is exhausted|code is 2070(01|18)\b",  # Ascend
    r"invalid buffer size",  # Metal
    r"RESOURCE_EXHAUSTED",  # XLA
)
_OUT_OF_MEMORY = re.compile("|".join(_OUT_OF_MEMORY_TEXTS), re.IGNORECASE)
_QUICKER_AS_BYTES = 10_000  # below this many elements, comparing raw bytes is faster

Strides = tuple[int, ...]


class DeviceError(Exception):
    """An exception from torch or the backend, as opposed to a fault of the kit."""

    @property
    def out_of_memory(self) -> bool:
        if isinstance(self.__cause__, MemoryError | torch.OutOfMemoryError):
            return True
        return _OUT_OF_MEMORY.search(str(self)) is not None

    @property
    def compiler_message(self) -> str:
        """The line that a compile backend raised, if the first line only names that backend."""
        first, _, rest = str(self).partition("\n")
        return rest.partition("\n")[0][:300] if first.endswith("raised:") else ""

    def symptom(self, call: int | None = None) -> Symptom:
        return Symptom(kind="exception", detail=str(self).partition("\n")[0][:300], call=call)


@contextmanager
def on_device() -> Iterator[None]:
    """Re-raise an exception from the block as a DeviceError, unless it is a PrivateApiError."""
    try:
        yield
    except (DeviceError, PrivateApiError):
        raise
    except Exception as error:
        raise DeviceError(f"{type(error).__name__}: {error}".strip()) from error


@dataclass(frozen=True)
class Output:
    """One output tensor, downloaded to the host."""

    values: Array
    dtype: str
    device_type: str
    strides: Strides = ()

    def wrong_form(self, expected: Expected, device_type: str) -> str:
        """Describe a wrong dtype, shape or device, or return ""."""
        for what, got, right in (
            ("dtype", self.dtype, expected.dtype.name),
            ("shape", list(self.values.shape), list(expected.value.shape)),
            ("device", self.device_type, device_type),
        ):
            if got != right:
                return f"has the {what} {got}, expected {right}"
        return ""


@dataclass(frozen=True)
class Outcome:
    """The outputs of one call, and its side effects on the operands."""

    outputs: list[Output]
    damaged: dict[Operand, Array]  # the storage of each operand that changed where it should not
    shared: Sequence[tuple[int, Operand]] = ()  # (output's position, operand that it aliases)


def geometry_of(x: Operand) -> torch.Tensor:
    """Return a meta tensor with the operand's strides and storage offset."""
    return x.layout.view(torch.empty(x.base().shape, device="meta"), x.values.shape)


def misplaced(
    sample: Sample, outcome: Outcome, eager: Outcome | None
) -> tuple[int, Strides] | None:
    """Find the first output with wrong strides, and return its position and the right strides."""
    if sample.strides == "input":
        wanted = [geometry_of(sample.operands[0]).stride()]
    else:
        wanted = [output.strides for output in eager.outputs] if sample.strides and eager else []
    for position, (output, right) in enumerate(zip(outcome.outputs, wanted, strict=False)):
        axes = zip(output.values.shape, output.strides, right, strict=False)
        if any(length > 1 and ours != theirs for length, ours, theirs in axes):
            return position, right
    return None


def arguments_of(
    sample: Sample, tensors: Mapping[Operand, torch.Tensor], torch_device: torch.device
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the sample's args and kwargs as torch takes them, with `tensors` for its operands."""
    return sample.arguments(lambda leaf: _argument(leaf, tensors, torch_device))


def _argument(
    leaf: Any, tensors: Mapping[Operand, torch.Tensor], torch_device: torch.device
) -> Any:
    if isinstance(leaf, Operand):
        return tensors[leaf]
    if isinstance(leaf, DType):
        return torch_dtype(leaf)
    if isinstance(leaf, DynamicScalar):
        return float(leaf)
    return as_argument(torch_device) if leaf is DEVICE else leaf


def as_argument(torch_device: torch.device) -> torch.device:
    """Return the device as its tensors name it. To a fake tensor, cpu:0 is not the CPU."""
    return torch.device("cpu") if torch_device.type == "cpu" else torch_device


class Call:
    """A sample whose operands have been uploaded to the device."""

    def __init__(self, sample: Sample, torch_device: torch.device) -> None:
        self.sample = sample
        self._torch_device = torch_device
        self._before = {x: x.base() for x in sample.tensors}
        with on_device():
            self._bases = {
                x: upload(base, x.dtype, torch_device) for x, base in self._before.items()
            }
            self.tensors = {x: x.layout.view(b, x.values.shape) for x, b in self._bases.items()}
            if sample.grad_output is not None:
                for tensor in self.grad_inputs:
                    tensor.requires_grad_()

    @property
    def inputs(self) -> list[Any]:
        return [_argument(leaf, self.tensors, self._torch_device) for leaf in self.sample.inputs]

    @property
    def grad_inputs(self) -> list[torch.Tensor]:
        return [self.tensors[self.sample.operands[number]] for number in self.sample.grad_inputs]

    def run_eagerly(self) -> Outcome:
        return self.outcome(self.make())

    def make(self) -> Any:
        """Make the eager call, and return its result, or its gradients given a grad_output."""
        args, kwargs = arguments_of(self.sample, self.tensors, self._torch_device)
        monitor = active_monitor(self._torch_device)
        watching = monitor.eager_call(self.sample) if monitor else nullcontext()
        with watching, census.counting(self.sample):
            with on_device():
                returned = self.sample.op.function(*args, **kwargs)
            return backward([self], [returned])[0]

    def outcome(self, returned: Any) -> Outcome:
        """Download the outputs, and look for operands that were wrongly changed or are aliased."""
        outputs, after = self._fetched(returned, list(self._bases))
        damaged = {x: now for x, now in after.items() if self._is_damaged(x, now)}
        return Outcome(outputs, damaged, self._shared(returned))

    def outputs(self, returned: Any) -> list[Output]:
        return self._fetched(returned, self.sample.written)[0]

    def _fetched(
        self, returned: Any, operands: list[Operand]
    ) -> tuple[list[Output], dict[Operand, Array]]:
        """Download the outputs (returned, then written) and the storage of `operands`."""
        with on_device():
            results = self._judged(returned) if self.sample.op.returns else []
            arrays = download_all(
                [*(tensor for tensor, _, _ in results), *map(self._bases.__getitem__, operands)]
            )
        outputs = [
            Output(values, dtype_name(tensor), device_type, strides)
            for values, (tensor, device_type, strides) in zip(arrays, results, strict=False)
        ]
        after = dict(zip(operands, arrays[len(results) :], strict=True))
        for x in self.sample.written:
            values = x.layout.view(after[x], x.values.shape)
            outputs.append(Output(values, dtype_name(self._bases[x]), self._torch_device.type))
        return outputs, after

    def _judged(self, returned: Any) -> list[tuple[torch.Tensor, str, Strides]]:
        """Return each tensor to judge, with its device type and its strides.

        A canonical form's tensors are on the CPU, so they report the original result's device type.
        """
        results, canonical_form = list(leaves(returned)), self.sample.op.canonical_form
        if canonical_form is None or self.sample.grad_output is not None:
            return [(tensor, tensor.device.type, tensor.stride()) for tensor in results]
        device_types = {t.device.type for t in results if isinstance(t, torch.Tensor)}
        device_type = next(iter(device_types - {self._torch_device.type}), self._torch_device.type)
        args, kwargs = arguments_of(self.sample, self.tensors, self._torch_device)
        return [(tensor, device_type, ()) for tensor in canonical_form(returned, *args, **kwargs)]

    def _shared(self, returned: Any) -> list[tuple[int, Operand]]:
        """Return the position of each output that aliases an operand, with that operand."""
        sample = self.sample
        if not sample.op.returns or sample.op.canonical_form or sample.grad_output is not None:
            return []
        owners = {_address(base): x for x, base in self._bases.items() if x.values.size}
        addresses = map(_address, leaves(returned))
        found = [(n, owners[at]) for n, at in enumerate(addresses) if at and at in owners]
        with on_device():  # a backend may report one dummy address for every tensor
            return (
                found
                if found and _address(torch.ones(1).to(self._torch_device)) not in owners
                else []
            )

    def _is_damaged(self, x: Operand, after: Array) -> bool:
        if after.shape != self._before[x].shape:
            return True
        if after.size < _QUICKER_AS_BYTES and after.tobytes() == self._before[x].tobytes():
            return False
        intact = identical(after, self._before[x])
        if x in self.sample.written:
            x.layout.view(intact, x.values.shape)[...] = True
        return not np.all(intact)


def _address(tensor: torch.Tensor) -> int:
    """Return the address of the tensor's storage, or 0 if the backend does not expose it."""
    try:
        return tensor.untyped_storage().data_ptr()
    except Exception:
        return 0


def backward(calls: list[Call], results: list[Any]) -> list[Any]:
    """Return each call's gradients, or `results` unchanged if the calls have no grad_output.

    Either all the calls have a grad_output or none does.
    """
    grad_outputs = [
        c.tensors[c.sample.grad_output] for c in calls if c.sample.grad_output is not None
    ]
    if not grad_outputs:
        return results
    with on_device():
        outputs = [list(leaves(r))[c.sample.output] for c, r in zip(calls, results, strict=True)]
        grad_inputs = [tensor for call in calls for tensor in call.grad_inputs]
        gradients = iter(
            torch.autograd.grad(outputs, grad_inputs, grad_outputs, materialize_grads=True)
        )
    return [[next(gradients) for _ in call.sample.grad_inputs] for call in calls]
