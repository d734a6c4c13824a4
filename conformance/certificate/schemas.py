"""Generates the JSON Schemas that ship with the kit."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from conformance.certificate.journal import Header, Line
from conformance.certificate.model import Certificate
from conformance.certificate.supervised.results import TestLine, TestsHeader
from conformance.config.conventions import CONVENTIONS
from conformance.config.profile import Profile
from conformance.config.selector import Vocabulary
from conformance.config.skiplist import SkipList

SCHEMAS = Path(__file__).with_name("schemas")

# The shorthand values that the loaders accept for these keys, in addition to their declared types.
_SHORTHANDS: dict[str, JsonSchemaValue] = {
    "schema": {"const": 1},
    "compile": {"enum": [False, True, "off", "on", "no", "yes"]},
    "xfail": {"enum": [True, "yes"]},
    "skip": {"enum": ["yes", "no"]},
}


class _Plain(GenerateJsonSchema):
    """Generates a schema without a title for each field."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _AsWritten(_Plain):
    """Describes a settings file as an editor's YAML parser sees it, not as the kit holds it."""

    def generate(self, schema: Any, mode: Any = "validation") -> JsonSchemaValue:
        """Generate the schema, with a `$ref` in place of each repeat of a selector's key."""
        whole = super().generate(schema, mode)
        places: dict[tuple[str, str], str] = {}
        for name, section in whole["$defs"].items():
            for key, value in section["properties"].items():
                here = f"#/$defs/{name}/properties/{key}"
                if (first := places.setdefault((key, json.dumps(value)), here)) != here:
                    section["properties"][key] = {"$ref": first}
        return whole

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}  # to the kit, 2.10 and off are text

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        return {
            "type": "object",
            "additionalProperties": self.generate_inner(schema["values_schema"]),
        }

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        several = super().tuple_schema(schema)
        return {"anyOf": [several["items"], several]}

    def function_after_schema(self, schema: Any) -> JsonSchemaValue:
        words = schema["function"]["function"]
        if not isinstance(words, Vocabulary):
            return super().function_after_schema(schema)
        # An editor offers the enum, and accepts the pattern too.
        spellings = "|".join(map(_in_any_case, words.spellings))
        pattern = rf"^(torch\.)?({spellings})$" + ("|[*?\\[]" if words.globs else "")
        return {"anyOf": [{"enum": list(words.names)}, {"type": "string", "pattern": pattern}]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Allow null for an optional key, since one with nothing after it counts as left out."""
        return _either(self.generate_inner(schema["schema"]), {"type": "null"})

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """Refuse a blank in a key that selects, as the loader does."""
        section = super().model_schema(schema)
        keys = section["properties"]
        for key in keys.keys() & set(getattr(schema["cls"], "selecting_keys", ())):
            keys[key]["anyOf"].remove({"type": "null"})
        return section

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        section = super().model_fields_schema(schema)
        keys = section["properties"]
        for key in keys.keys() & _SHORTHANDS.keys():
            keys[key] = _either(_SHORTHANDS[key], keys[key])
        for key in keys.keys() & CONVENTIONS.keys():
            value = {"enum": list(CONVENTIONS[key].values)}
            bare = _either(value, {"type": "array", "items": value})
            keys[key] = {"description": CONVENTIONS[key].summary, **_either(bare, keys[key])}
        return section


def _either(*schemas: JsonSchemaValue) -> JsonSchemaValue:
    options = [o for s in schemas for o in (s["anyOf"] if list(s) == ["anyOf"] else [s])]
    return {"anyOf": [option for i, option in enumerate(options) if option not in options[:i]]}


def _in_any_case(word: str) -> str:
    """Make a pattern that matches the word in any letter case. JSON Schema has no regex flags."""
    return "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word)


_DOCUMENTS: dict[str, tuple[Any, type[GenerateJsonSchema], str]] = {
    "certificate": (Certificate, _Plain, "certificate.json"),
    "results": (Header | Line, _Plain, "A line of results.jsonl"),
    "tests": (TestsHeader | TestLine, _Plain, "A line of tests.jsonl"),
    "profile": (Profile, _AsWritten, "A device profile"),
    "skiplist": (SkipList, _AsWritten, "A skip-list"),
}


def schema_files() -> dict[Path, str]:
    """Return the path of each schema file, with the text that it should have."""
    files = {}
    for name, (model, generator, title) in _DOCUMENTS.items():
        body = TypeAdapter(model).json_schema(schema_generator=generator)
        schema = {"$schema": generator.schema_dialect, **body, "title": title}
        files[SCHEMAS / f"{name}.schema.json"] = f"{json.dumps(schema, indent=1)}\n"
    return files
