"""Writes skip-list entries as YAML, and saves a skip-list only if it reads back as meant."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from conformance.config.errors import ConfigError
from conformance.config.skiplist import read_skiplist
from conformance.config.skiplist_entry import Entry

LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029])")  # as YAML counts
OPENING = "schema: 1\nentries:\n"
_WIDTH = 1000  # a reason on one line is easier to replace
_LONGEST_ROW = 80  # of tests' names; more get a line each


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes YAML without aliases, and a tuple as a single name or a list on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def names(self, names: tuple[str, ...]) -> yaml.Node:
        if len(names) == 1:
            return self.represent_data(names[0])
        return self.represent_sequence("tag:yaml.org,2002:seq", names, flow_style=True)


_Dumper.add_representer(tuple, _Dumper.names)


def dumped(entries: Sequence[Entry], indent: str) -> str:
    fields = [_fields(entry) for entry in entries]
    text = yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)
    lines = LINE.findall(text) if entries else []
    return "".join(indent + line if line.strip() else line for line in lines)


def _fields(entry: Entry) -> dict[str, Any]:
    fields = entry.model_dump(by_alias=True, exclude_defaults=True)
    return _in_blocks(fields) if entry.is_for_supervised_tests else fields


def _in_blocks(value: Any) -> Any:
    """Turn long tuples into lists, which are written with a line for each item."""
    if isinstance(value, dict):
        return {key: _in_blocks(each) for key, each in value.items()}
    if isinstance(value, tuple):
        items = tuple(map(_in_blocks, value))
        return list(items) if items[1:] and len(str(value)) > _LONGEST_ROW else items
    return value


def save(path: Path, content: bytes, entries: list[Entry]) -> None:
    """Replace the file atomically, but only if the new content reads back as these entries."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        try:
            if [listed.entry for listed in read_skiplist(draft)] != entries:
                raise ConfigError(f"cannot edit {path} without changing other entries")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
