"""Holds the variables of a program as its lines run on the CPU, and what is known of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from conformance.devices.transfer import dtype_name
from conformance.numerics.dtypes import DTYPES, FLOAT64, DType
from conformance.opinfo import cpu
from conformance.programs import source
from conformance.programs.program import Program

CPU = torch.device("cpu")


class InvalidProgramError(Exception):
    """The CPU refuses the program, or PyTorch leaves its result open."""


@dataclass(frozen=True)
class Storage:
    """What is known of the values in one block of memory."""

    is_exact: bool = True
    precision: DType = FLOAT64  # if they are not exact, the coarsest float type that they came by
    may_be_shared: bool = False  # whether the device decides which tensors share it
    may_be_saved: bool = False  # whether the device decides if the backward pass needs it
    is_restrided: bool = False  # whether as_strided was taken of one of its views


@dataclass(frozen=True)
class Variable:
    """The dtype and the shape that a variable had when it was made."""

    dtype: DType
    shape: tuple[int, ...]
    has_known_strides: bool


class State:
    """Holds a program's variables, both in their `own` dtypes and `wide`, in float64."""

    def __init__(self, program: Program) -> None:
        self.program = replace(program, inputs=(), lines=())  # as far as it has run
        self.variables: dict[str, Variable] = {}
        self.own, self.wide = source.namespace(CPU), source.namespace(CPU)
        self._storages: dict[int, Storage] = {}

    def tensor(self, name: str) -> torch.Tensor:
        """Return the variable's present value, in its own dtype."""
        return self.own[name]

    def storage(self, name: str) -> Storage:
        return self._storages[self.address(name)]

    def address(self, name: str) -> int:
        return address_of(self.wide[name])

    def run(self, text: str) -> None:
        with refusals():
            with cpu.default_dtype(torch.float64):
                exec(source.in_float64(text), self.wide)
            if self.program.autocast:
                text = "\n    ".join([source.autocast_line(self.program), *text.splitlines()])
            exec(text, self.own)


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError) as error:
        raise InvalidProgramError(f"the CPU refuses it: {error}") from error


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise InvalidProgramError(otherwise)


def coarsest(dtypes: Iterable[DType | None]) -> DType:
    floats = [each for each in dtypes if each and each.is_float]
    return min(floats, key=lambda dtype: dtype.digits, default=FLOAT64)


def dtype_of(tensor: torch.Tensor) -> DType:
    return DTYPES[dtype_name(tensor)]


def address_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def largest(tensor: torch.Tensor) -> float:
    """Return the largest finite magnitude."""
    return float(finite(tensor).abs().max())


def finite(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().double().nan_to_num(0, 0, 0)
