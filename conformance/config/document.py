"""Reads a YAML file into a pydantic model, and reports mistakes by file and line."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from conformance.config.errors import ConfigError, suggestion
from conformance.config.yaml_tree import Mapping, read_tree

SCHEMA = 1

Schema = TypeVar("Schema", bound=BaseModel)

_MOST_PROBLEMS_SHOWN = 10
_WANTED = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "tuple_type": "a list",
    "string_type": "text",
    "bool_parsing": "true or false",
}


class BadKeyError(ValueError):
    """A problem with one key of a mapping, to be reported on that key's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    """A mapping in a settings file. Its keys may have any letter case; unknown ones are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # The keys that narrow a selection. A blank one is refused: it would silently select everything.
    selecting_keys: ClassVar[tuple[str, ...]] = ()
    # The fields that the kit fills in and sends to its workers, and that no file may set.
    derived_keys: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        is_from_a_file = isinstance(data, Mapping)
        known = _keys_of(cls, is_from_a_file)
        tidy: dict[str, Any] = {}
        for key, value in data.items():
            name = _normalised(key)
            if name not in known:
                raise BadKeyError(key, f"unknown key {key!r}; {suggestion(name, known)}")
            if name in tidy:
                raise BadKeyError(key, f"the key {name!r} appears twice")
            if is_from_a_file and name in cls.selecting_keys:
                _refuse_blanks(key, value)
            tidy[name] = value
        # Any other key with nothing after it counts as left out.
        return {name: value for name, value in tidy.items() if value is not None}


@cache
def _keys_of(section: type[Section], in_a_file: bool) -> list[str]:
    keys = [field.alias or name for name, field in section.model_fields.items()]
    return [key for key in keys if not (in_a_file and key in section.derived_keys)]


def _refuse_blanks(key: str, value: Any) -> None:
    if value in (None, "") or (key, value) == ("test", []):
        advice = "give it a value, or leave the key out to select everything"
        raise BadKeyError(key, f"{key!r} is blank; {advice}")
    if isinstance(value, list) and any(item in (None, "") for item in value):
        raise BadKeyError(key, f"{key!r} has a blank item; give it a value, or remove it")


def _normalised(key: str) -> str:
    return key.lower().replace("-", "_")


def _key_as_written(tree: Any, step: str | int) -> str | int | None:
    """Find a key in the spelling that the file uses, or an index. Return None if it is absent."""
    lines: Iterable[str | int] = getattr(tree, "lines", ())
    if step in lines:
        return step
    return next((key for key in lines if isinstance(key, str) and _normalised(key) == step), None)


class Document:
    """A parsed file that remembers the line of each key and item."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tree = read_tree(path)

    @property
    def is_empty(self) -> bool:
        return self._tree is None

    def line(self, *location: str | int) -> int:
        """Return the line of the value at a path of keys and indices, or of its nearest parent."""
        line, tree = 1, self._tree
        for step in location:
            # One value in place of a list has no index, so that step is passed over.
            if (member := _key_as_written(tree, step)) is not None:
                line, tree = tree.lines[member], tree[member]
        return line

    def error(self, message: str, *location: str | int) -> ConfigError:
        """Make an error whose message starts with the file, and the line of that location."""
        return ConfigError(f"{self.path}:{self.line(*location)}: {message}")

    def parse(self, schema: type[Schema]) -> Schema:
        """Validate the file against a model, or raise a ConfigError that lists its mistakes."""
        if not isinstance(self._tree, dict):
            raise self.error(f"expected a mapping that starts with `schema: {SCHEMA}`")
        version = self._tree.get(str(_key_as_written(self._tree, "schema")))
        if version not in (None, str(SCHEMA)):
            raise self.error(f"this kit reads schema {SCHEMA}, not {version!r:.60}", "schema")
        try:
            return schema.model_validate(self._tree)
        except ValidationError as invalid:
            problems = invalid.errors()
        # A list whose items were all refused is also reported as too short.
        problems = [p for p in problems if p["type"] != "too_short" or not p["input"]] or problems
        shown = problems[:_MOST_PROBLEMS_SHOWN]
        raise ConfigError("\n".join(dict.fromkeys(str(self._explain(p)) for p in shown)))

    def _explain(self, problem: Any) -> ConfigError:
        """Turn one of pydantic's errors into a plain message with a line number."""
        location = problem["loc"]
        cause = problem.get("ctx", {}).get("error")
        if isinstance(cause, BadKeyError):
            return self.error(str(cause), *location, cause.key)
        if isinstance(cause, Exception):
            return self.error(str(cause), *location)
        key = next((part for part in reversed(location) if isinstance(part, str)), "")
        if problem["type"] == "missing":
            return self.error(f"the key {key!r} is missing", *location)
        if problem["type"] in ("too_short", "too_long"):
            count = "a value" if problem["type"] == "too_short" else "exactly one value"
            return self.error(f"{key!r} needs {count}", *location)
        wanted = _WANTED.get(problem["type"])
        message = f"should be {wanted}" if wanted else problem["msg"].removeprefix("Input ")
        return self.error(f"{key!r} {message}, not {problem['input']!r:.60}", *location)
