"""The base classes of everything that is stored in a report or sent to another process."""

from __future__ import annotations

from enum import Enum
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

# JSON allows these as they are, but many readers of a file of lines would split at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def encodable(text: Any) -> Any:
    """Escape the lone surrogates in a backend's text, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode() if isinstance(text, str) else text


Text = Annotated[str, BeforeValidator(encodable)]


class Word(str, Enum):
    """An enumeration that prints as its value."""

    def __str__(self) -> str:
        return str(self.value)


class Record(BaseModel):
    """Something that is written to the report directory, or sent to another process."""

    # A process uses few of the models, and building them all would slow its start.
    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)

    def to_json(self, indent: int | None = None) -> str:
        return self.model_dump_json(by_alias=True, indent=indent).translate(_LINE_BREAKS)

    def plain(self) -> dict[str, Any]:
        """Return the fields as dicts, lists and scalars that `json.dumps` accepts."""
        return self.model_dump(mode="json", by_alias=True)
