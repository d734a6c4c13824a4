"""The part of torch-spyre's test configuration that says which tests run, and must pass."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from conformance.config.selector import OneOrMore, known
from conformance.config.supervised import TEST_DTYPE_NAMES

Mode = Literal["mandatory_success", "xfail", "xfail_strict", "skip"]
Location = tuple[str | int, ...]


class _Part(BaseModel):
    """A mapping whose unknown keys are kept, so that they can be named."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return {"name": data} if "name" in cls.model_fields else data

    def unknown_keys(self, *here: str | int) -> Iterator[Location]:
        """Yield the location of each key that the kit has no use for."""
        yield from ((*here, key) for key in self.model_extra or ())
        for name, field in type(self).model_fields.items():
            key, value = field.alias or name, getattr(self, name)
            if isinstance(value, _Part):
                yield from value.unknown_keys(*here, key)
            for position, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, _Part):
                    yield from item.unknown_keys(*here, key, position)


class Dtype(_Part):
    name: Annotated[str, known(TEST_DTYPE_NAMES, "dtype")]
    description: str = ""


class Op(_Part):
    name: str
    description: str = ""


class SupportedDtype(Dtype):
    force_xfail: bool = False


class SupportedOp(Op):
    force_xfail: bool = False
    dtypes: list[Dtype] = []


class DtypeEdits(_Part):
    include: list[Dtype] = []
    exclude: list[Dtype] = []


class OpEdits(_Part):
    exclude: list[Op] = []


class Edits(_Part):
    dtypes: DtypeEdits = DtypeEdits()
    ops: OpEdits = OpEdits()


class Block(_Part):
    names: Annotated[list[str], OneOrMore]
    mode: Mode = "mandatory_success"
    edits: Edits = Edits()


class File(_Part):
    path: str
    unlisted_test_mode: Mode = "xfail"
    tests: list[Block] = []


class Capabilities(_Part):
    supported_dtypes: list[SupportedDtype] = []
    supported_ops: list[SupportedOp] | None = None


class Suite(_Part):
    files: list[File]
    capabilities: Capabilities = Field(Capabilities(), alias="global")


class Config(_Part):
    test_suite_config: Suite
