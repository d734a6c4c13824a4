"""Reads a YAML file into a schema, and reports mistakes by file and line.

Every scalar stays text until its schema converts it, because YAML's own typing reads `2.10` as
2.1 and `off` as false.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from conformance.config.errors import ConfigError, suggestion

SCHEMA = 1

Location = tuple[str | int, ...]
Schema = TypeVar("Schema", bound=BaseModel)

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MOST_PROBLEMS_SHOWN = 10


class BadKeyError(ValueError):
    """A problem with one key of a mapping, to be reported on that key's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    """A mapping in a settings file. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise BadKeyError(key, f"unknown key {key!r}; {suggestion(key, known)}")
        return data


class Document:
    """A parsed file that remembers the line of each key and item."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        root = self._compose()
        self.data = {} if root is None else self._convert(root, (), ())

    def line(self, *location: str | int) -> int:
        while location and location not in self._lines:
            location = location[:-1]
        return self._lines.get(location, 1)

    def error(self, message: str, *location: str | int) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line(*location)}: {message}")

    def parse(self, schema: type[Schema]) -> Schema:
        if not isinstance(self.data, dict):
            raise self.error(f"expected a mapping that starts with `schema: {SCHEMA}`")
        if self.data.get("schema", str(SCHEMA)) != str(SCHEMA):
            found = self.data["schema"]
            raise self.error(f"this kit reads schema {SCHEMA}, not {found!r}", "schema")
        try:
            return schema.model_validate(self.data)
        except ValidationError as invalid:
            problems = invalid.errors()[:_MOST_PROBLEMS_SHOWN]
            raise ConfigError("\n".join(str(self._explain(p)) for p in problems)) from None

    def _explain(self, problem: Any) -> ConfigError:
        location = problem["loc"]
        cause = problem.get("ctx", {}).get("error")
        if isinstance(cause, BadKeyError):
            return self.error(str(cause), *location, cause.key)
        if cause is not None:
            return self.error(str(cause), *location)
        key = next((part for part in reversed(location) if isinstance(part, str)), "")
        if problem["type"] == "missing":
            return self.error(f"the key {key!r} is missing", *location)
        wanted = "a mapping" if problem["type"] in ("model_type", "dict_type") else None
        message = f"should be {wanted}" if wanted else problem["msg"].removeprefix("Input ")
        return self.error(f"{key!r} {message}, not {problem['input']!r:.60}", *location)

    def _compose(self) -> yaml.Node | None:
        try:
            return yaml.compose(self.path.read_bytes(), _Loader)
        except OSError as error:
            raise ConfigError(f"cannot read {self.path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(f"{self.path}:{line}: not valid YAML: {error.problem}") from None
        except yaml.YAMLError as error:
            raise ConfigError(f"{self.path}: not valid YAML: {error}") from None

    def _convert(self, node: yaml.Node, at: Location, parents: tuple[yaml.Node, ...]) -> Any:
        self._lines.setdefault(at, node.start_mark.line + 1)
        if node in parents:
            raise self.error("an alias refers to the value that holds it", *at)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        parents = (*parents, node)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*at, i), parents) for i, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(key_node.value)
            self._lines[(*at, key)] = key_node.start_mark.line + 1
            if key in mapping:
                raise self.error(f"the key {key!r} appears twice", *at, key)
            mapping[key] = self._convert(value_node, (*at, key), parents)
        return {key: value for key, value in mapping.items() if value is not None}
