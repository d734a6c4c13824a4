"""Makes one trial's call on the device, and brings back all that it returned or touched."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from conformance.devices.transfer import download, dtype_name, torch_dtype, upload
from conformance.model import Symptom
from conformance.numerics.dtypes import Array, DType
from conformance.numerics.expected import identical
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Trial, leaves

_OUT_OF_MEMORY = re.compile(r"(?i)out.of.((device|host|gpu|global).)?memory|can't allocate memory")


class DeviceError(Exception):
    """An exception from torch or the backend, as opposed to a fault of the kit."""

    @property
    def out_of_memory(self) -> bool:
        if isinstance(self.__cause__, MemoryError | torch.OutOfMemoryError):
            return True
        return _OUT_OF_MEMORY.search(str(self)) is not None

    def symptom(self, call: int | None = None) -> Symptom:
        return Symptom(kind="exception", detail=str(self).partition("\n")[0][:300], call=call)


@contextmanager
def on_device() -> Iterator[None]:
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        raise DeviceError(f"{type(error).__name__}: {error}".strip()) from error


@dataclass(frozen=True)
class Output:
    values: Array
    dtype: str
    device_type: str


@dataclass(frozen=True)
class Outcome:
    outputs: list[Output]
    damaged: dict[Operand, Array]  # the memory that changed where the call had no business


class Call:
    """A trial with its operands on the device."""

    def __init__(self, trial: Trial, place: torch.device) -> None:
        self.trial = trial
        self._place = place
        self._before = {x: x.base() for x in trial.operands}
        with on_device():
            self._bases = {x: upload(base, x.dtype, place) for x, base in self._before.items()}
            self.tensors = {x: x.layout.view(b, x.values.shape) for x, b in self._bases.items()}
            if trial.cotangent is not None:
                self._differentiated.requires_grad_()

    @property
    def inputs(self) -> list[Any]:
        return [self._argument(leaf) for leaf in self.trial.inputs]

    def run_eagerly(self) -> Outcome:
        call = self.trial.substituted(self._argument)
        kwargs = {k: torch_dtype(v) if isinstance(v, DType) else v for k, v in call.kwargs.items()}
        with on_device():
            returned = call.op.function(*call.args, **kwargs)
        return self.outcome(backward([self], [returned])[0])

    def outcome(self, returned: Any) -> Outcome:
        trial = self.trial
        with on_device():
            results = list(leaves(returned)) if trial.op.returns else []
            outputs = [Output(download(t), dtype_name(t), t.device.type) for t in results]
            after = {x: download(base) for x, base in self._bases.items()}
        for x in trial.written:
            values = x.layout.view(after[x], x.values.shape)
            outputs.append(Output(values, dtype_name(self._bases[x]), self._place.type))
        return Outcome(outputs, {x: now for x, now in after.items() if self._is_damaged(x, now)})

    @property
    def _differentiated(self) -> torch.Tensor:
        return self.tensors[self.trial.operands[0]]

    def _argument(self, leaf: Operand | float) -> Any:
        return self.tensors[leaf] if isinstance(leaf, Operand) else float(leaf)

    def _is_damaged(self, x: Operand, after: Array) -> bool:
        if after.shape != self._before[x].shape:
            return True
        intact = identical(after, self._before[x])
        if x in self.trial.written:
            x.layout.view(intact, x.values.shape)[...] = True
        return not np.all(intact)


def backward(calls: list[Call], results: list[Any]) -> list[Any]:
    """The gradients in place of the results, if the calls ask for them. All or none do."""
    cotangents = [call.trial.cotangent for call in calls if call.trial.cotangent is not None]
    if not cotangents:
        return results
    with on_device():
        grads = [upload(g.values, g.dtype, calls[0]._place) for g in cotangents]
        return list(torch.autograd.grad(results, [call._differentiated for call in calls], grads))
