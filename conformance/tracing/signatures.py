"""The signature of a call, which is all of it but the tensors' values, and the file of them.

The file may come from anyone. It is only ever parsed, and this module does not load torch.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError, model_validator

from conformance.config.errors import ConfigError
from conformance.model import Record
from conformance.numerics.dtypes import DTYPES, QUANTISED

FILE = "signatures.json"

_MOST_LISTED = 3  # of the tensors in a list, in the text of a call

_Length = Annotated[int, Field(ge=0, lt=2**62)]
_Word = Annotated[str, Field(pattern=r"^[A-Za-z_]\w{0,99}$")]


class _Strict(Record):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class TensorSignature(_Strict):
    """A tensor without its values."""

    dtype: str
    shape: tuple[_Length, ...]
    strides: tuple[_Length, ...]
    offset: _Length = 0
    on_host: bool = False  # as a 0-dim tensor or an index may be, in a call on the device

    @model_validator(mode="after")
    def _is_a_tensor(self) -> TensorSignature:
        if self.dtype not in DTYPES or DTYPES[self.dtype] in QUANTISED:
            raise ValueError(f"unknown dtype {self.dtype!r:.40}")
        if len(self.shape) != len(self.strides):
            raise ValueError("there must be a stride for each axis")
        return self

    def __str__(self) -> str:
        step, is_dense = 1, True
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            is_dense &= length < 2 or stride == step
            step *= length
        strides = "" if is_dense else f" strides {list(self.strides)}"
        return f"{self.dtype}{list(self.shape)}{strides}" + (
            f" offset {self.offset}" if self.offset else ""
        )


class Constant(_Strict):
    """A dtype, a layout or a memory format by its name in torch, `device`, or a float's name."""

    constant: _Word | Literal["-inf"]

    def __str__(self) -> str:
        return self.constant


class Complex(_Strict):
    real: float
    imag: float

    def __str__(self) -> str:
        return str(complex(self.real, self.imag))


_Leaf = bool | int | float | _Word | TensorSignature | Constant | Complex | None


class Signature(_Strict):
    """A call of one overload of ATen, such as `add.Tensor`, with its arguments by name."""

    op: Annotated[str, Field(pattern=r"^\w{1,99}\.\w{1,99}$")]
    arguments: dict[_Word, _Leaf | list[_Leaf]]
    calls: int = Field(0, description="How often the script made it.")

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={_text(value)}" for name, value in self.arguments.items())
        return f"{self.op.removesuffix('.default')}({arguments})"


class SignatureFile(_Strict):
    """The contents of signatures.json."""

    schema_version: Literal[1] = Field(1, alias="schema")
    device_type: str = Field("", description="Of the device on which they were recorded.")
    torch: str = ""
    signatures: list[Signature]


def read_signatures(path: Path) -> SignatureFile:
    """Read a file of signatures, or raise a ConfigError that says what is wrong with it."""
    try:
        contents = json.loads(path.read_bytes())
        version = contents.get("schema") if isinstance(contents, dict) else None
        if version != 1:
            raise ConfigError(f"{path}: this kit reads signatures of schema 1, not {version!r:.40}")
        return SignatureFile.model_validate(contents)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as invalid:
        problem = max(invalid.errors(), key=lambda each: len(each["loc"]))
        place = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
        raise ConfigError(f"{path}: {place:.200}: {problem['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not JSON: {error}") from None


def _text(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    is_long = len(value) > _MOST_LISTED and not isinstance(value[0], int)
    shown = ", ".join(map(str, value[:_MOST_LISTED] if is_long else value))
    return f"[{shown}, ... {len(value)} in all]" if is_long else f"[{shown}]"
