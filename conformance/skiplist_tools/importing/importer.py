"""Tells which project each list is from, has it read, and writes all as one skip-list."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from conformance.certificate.text import one_line
from conformance.config.errors import ConfigError, suggestion
from conformance.config.skiplist_entry import Entry
from conformance.config.yaml_tree import read_text
from conformance.skiplist_tools.importing import dictionaries, disabled_tests, spyre
from conformance.skiplist_tools.importing.source import Source
from conformance.skiplist_tools.writing import OPENING, dumped, save
from conformance.system.heap import no_collection

# A reader gets all its files at once, since one may explain or extend another.
READERS: dict[str, Callable[[Sequence[Source]], None]] = {
    "pytorch": disabled_tests.read,
    "torch-npu": disabled_tests.read,
    "torch-npu-types": disabled_tests.read,
    "torch-xpu-ops": dictionaries.read_xpu_ops,
    "rocm": dictionaries.read_rocm,
    "torch-spyre": spyre.read,
}
_DETECTORS: dict[str, Callable[[Source], str]] = {
    ".json": disabled_tests.format_of,
    ".py": dictionaries.format_of,
    ".yaml": lambda _: "torch-spyre",
    ".yml": lambda _: "torch-spyre",
}


@no_collection()
def import_lists(
    paths: Sequence[Path], out: Path, format: str | None = None
) -> list[tuple[Source, list[Entry]]]:
    """Write the lists to a new file, and return each with the entries that were made of it."""
    if out.exists() or out.is_symlink():
        raise ConfigError(f"{out} exists, and is left as it is; name a new file, or remove it")
    if format and format not in READERS:
        raise ConfigError(f"unknown format {format!r}; {suggestion(format, READERS)}")
    sources = [_opened(path, format) for path in dict.fromkeys(paths)]
    for reader in dict.fromkeys(READERS.values()):
        try:
            reader([source for source in sources if READERS[source.format] is reader])
        except RecursionError:
            raise ConfigError(f"nested too deeply: {', '.join(map(str, paths))}") from None
    imported = [(source, list(source.entries())) for source in sources]
    text = OPENING + "".join(part for each in imported for part in _section(*each))
    save(out, text.encode(), [entry for _, entries in imported for entry in entries])
    return imported


def _opened(path: Path, format: str | None) -> Source:
    source = Source(path, re.sub(r"\r\n?", "\n", read_text(path)), format or "")
    if not format:
        if path.suffix.lower() not in _DETECTORS:
            advice = f"give --format, one of {', '.join(READERS)}"
            raise source.error(None, f"its name does not end in {', '.join(_DETECTORS)}; {advice}")
        source.format = _DETECTORS[path.suffix.lower()](source)
    return source


def _section(source: Source, entries: list[Entry]) -> Iterator[str]:
    """Yield a list's part of the new file: notes, comments that explain no item, and entries."""
    remarks = [f"line {line}: {text}" for line, text in source.comments.unused()]
    heading = ["Its other comments:", *remarks] if remarks else []
    yield "\n"
    for line in (f"From {source.path} ({source.format})", *source.notes, *heading):
        yield f"  # {one_line(line)}\n"
    yield dumped(entries, "  ")
