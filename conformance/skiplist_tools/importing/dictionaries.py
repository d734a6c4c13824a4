"""Reads the Python dictionaries of torch-xpu-ops and of ROCm, whose strings go to pytest's -k."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from typing import Any

from conformance.certificate.text import short_list
from conformance.skiplist_tools.importing.literals import Item, Literals, assignment, parse
from conformance.skiplist_tools.importing.source import Source

_FORMATS = {"skip_dict": "torch-xpu-ops", "skip_tests": "rocm"}
_KEYWORD = re.compile(r"[\w:+\-.\[\]\\/]+")  # what -k reads as one word

# The words in the names of Intel's files. Its scripts do not detect the chip: the user picks one.
_INTEL_CONDITIONS: dict[str, dict[str, str]] = {
    "win": {"os": "windows"},
    "windows": {"os": "windows"},
    "arc": {"chip": "*Arc*A[0-9][0-9]*"},
    "bmg": {"chip": "*Arc*B[0-9][0-9]*"},
    "lnl": {"chip": "*Arc*1[34]0V*"},
    "mtl": {"chip": "*Arc(TM) Graphics"},
}


def format_of(source: Source) -> str:
    for name, _ in filter(None, map(assignment, parse(source).body)):
        if name in _FORMATS:
            return _FORMATS[name]
    raise source.error(None, "it assigns neither `skip_dict` nor `skip_tests`")


def read_xpu_ops(sources: Sequence[Source]) -> None:
    """Read `skip_dict`, which maps each test file to the strings that deselect tests in it."""
    for source in sources:
        words = re.split(r"[\W_]", source.path.stem.lower())
        when = {k: v for word in words for k, v in _INTEL_CONDITIONS.get(word, {}).items()}
        if "chip" in when:
            source.note(None, f"by its name, it is for a chip like {when['chip']!r}; check that")
        literals, whole = Literals(source), []
        for key, value in literals.dictionary("skip_dict"):
            items = list(literals.strings(value, key.reason))
            if not key.text.isprintable():
                names = short_list([item.text for item in items])
                source.lose(key.line, f"{key.text!r} is no file's name (write / for \\): {names}")
                continue
            files = _intel_files(key.text, source.path.absolute().parent.name == "extended")
            if not items:
                whole.append(key.text)
            for item in items:
                if item.text.endswith(".py::"):
                    for file in files:
                        source.add("file", file, item.reason, when=when, skip=True)
                else:
                    _add_keyword(source, item, file=files, when=when)
        if whole:
            source.note(None, f"{len(whole)} files skip nothing, so only pytest needs their names")


def _intel_files(key: str, is_extended: bool) -> list[str]:
    """Return globs for the file that a key names. A wrapper also stands for what it wraps."""
    path = glob.escape(key.replace("\\", "/"))
    if path.startswith("../"):
        return [re.sub(r"^(\.\./)+(test/)?", "", path)]
    wrapped = re.sub(r"(test_.+)_xpu\.py$", r"\1.py", path)
    return list(dict.fromkeys([wrapped, path, f"*xpu/{'extended/' * is_extended}{path}"]))


def read_rocm(sources: Sequence[Source]) -> None:
    """Read `skip_tests`, which has the strings by platform and then by file.

    ROCm joins them all into one -k, so a string holds in every file, whichever it is listed under.
    """
    for source in sources:
        release = re.fullmatch(r"pytorch_(\d+\.\d+)", source.path.stem)
        literals = Literals(source)
        for section, files in literals.dictionary("skip_tests"):
            when = _rocm_condition(section.text) | ({"torch": release[1]} if release else {})
            for file, value in literals.pairs(files, section.reason):
                unexplained = f"No reason is given under {file.text!r} in {source.path.name}."
                for item in literals.strings(value, file.reason or unexplained):
                    _add_keyword(source, item, when=when)


def _rocm_condition(section: str) -> dict[str, Any]:
    """Return the `when` of a section of ROCm's list.

    A section holds if its name is part of `common`, of the system's or of the GPU family's.
    """
    if section in "common":
        return {}
    systems = [name for name in ("linux", "windows") if section in name]
    # A family such as gfx110X stands for all the chips that start alike.
    family = glob.escape(re.sub(r"(?<=\d)X.*", "", section))
    return {"os": systems} if systems else {"details": {"architecture": f"*{family}*"}}


def _add_keyword(source: Source, item: Item, **fields: Any) -> None:
    if _KEYWORD.fullmatch(item.text.strip()):
        source.add("keyword", item.text.strip(), item.reason, skip=True, **fields)
    else:
        source.lose(item.line, f"{item.text!r}, which pytest's -k does not read as one word")
