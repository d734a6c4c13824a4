"""Reads torch-spyre's YAML, which lists the tests that run, and gives a mode for all others."""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from conformance.config.document import Document
from conformance.skiplist_tools.importing.comments import Comments
from conformance.skiplist_tools.importing.regexes import as_globs
from conformance.skiplist_tools.importing.source import Source
from conformance.skiplist_tools.importing.spyre_config import (
    Block,
    Config,
    Dtype,
    Mode,
    SupportedDtype,
    SupportedOp,
)

_ACTIONS: dict[Mode, dict[str, Any]] = {
    "skip": {"skip": True},
    "xfail": {"xfail": "fail", "strict": False},
    "xfail_strict": {"xfail": "fail"},
}
# torch-spyre finds only these in a test's name, and lets a test with any other run.
_DTYPES = (
    *("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"),
)
_ROOT = re.compile(r"^\$\{TORCH_ROOT\}/test/|^\$\{\w+\}/")


@dataclass(frozen=True)
class _Listing:
    """One name in one block of tests."""

    method: str  # a name or a glob
    block: Block
    source: Source
    reason: str


@dataclass
class _File:
    """All that the configurations say of one file of tests, merged as torch-spyre merges them."""

    path: str
    unlisted: Mode
    source: Source  # the first to name it
    reason: str
    listings: list[_Listing] = field(default_factory=list)
    dtypes: list[SupportedDtype] = field(default_factory=list)
    ops: list[SupportedOp] | None = None
    # For each dtype, the methods that run in it although the device may lack it.
    included: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def read(sources: Sequence[Source]) -> None:
    files: dict[str, _File] = {}
    for source in sources:
        _read_config(source, files)
    for file in files.values():
        _add_listed(file)
        _add_unlisted(file)
        _add_capabilities(file)


def _read_config(source: Source, files: dict[str, _File]) -> None:
    document = Document(source.path)
    if "test_suite_config" not in source.text:
        raise source.error(None, "it has no `test_suite_config`, so it is not torch-spyre's")
    config = document.parse(Config)
    source.comments = comments = Comments.of_yaml(source.text)
    _name_unknown_keys(source, document, config)
    suite = config.test_suite_config
    for i, given in enumerate(suite.files):
        here, path = ("test_suite_config", "files", i), _ROOT.sub("", given.path)
        line = document.line(*here)
        mode = given.unlisted_test_mode
        file = files.setdefault(path, _File(path, mode, source, comments.at(line)))
        if mode != file.unlisted:
            source.lose(line, f"`unlisted_test_mode`, since {file.source.path} gives it first")
        file.dtypes += suite.capabilities.supported_dtypes
        if suite.capabilities.supported_ops is not None:
            file.ops = [*(file.ops or ()), *suite.capabilities.supported_ops]
        for j, block in enumerate(given.tests):
            lines = [document.line(*here, "tests", j, "names", k) for k in range(len(block.names))]
            if block.mode == "mandatory_success" and not block.edits.model_fields_set:
                reasons: Iterable[str] = [""] * len(lines)  # no entry would hold the comments
            else:
                reasons = comments.of_items(lines, comments.at(document.line(*here, "tests", j)))
            for name, line, reason in zip(block.names, lines, reasons, strict=True):
                source.items += 1
                # torch-spyre drops the class, so that a name holds in every class of the file.
                methods = as_globs(name.split("::")[-1])
                if not methods:
                    source.lose(line, f"{name!r}, which no glob can spell; it counts as unlisted")
                file.listings += [_Listing(each, block, source, reason) for each in methods or ()]


def _name_unknown_keys(source: Source, document: Document, config: Config) -> None:
    lines = defaultdict(list)
    for location in config.unknown_keys():
        key = ".".join(step for step in location if isinstance(step, str))
        lines[key.removeprefix("test_suite_config.")].append(document.line(*location))
    for key, (first, *others) in lines.items():
        more = f", here and in {len(others)} more places" if others else ""
        source.lose(first, f"`{key}`{more}")


def _add_listed(file: _File) -> None:
    """Add entries for the listed methods. Where several blocks name one, its dtype decides."""
    names: dict[str, list[_Listing]] = defaultdict(list)
    patterns = [listing for listing in file.listings if glob.has_magic(listing.method)]
    for listing in file.listings:
        if not glob.has_magic(listing.method):
            names[listing.method].append(listing)
    for name, listings in names.items():
        rivals = [*listings, *(each for each in patterns if fnmatchcase(name, each.method))]
        chosen = {dtype: _chosen(rivals, dtype, file) for dtype in ("", *_DTYPES)}
        for listing in rivals:
            own = [dtype for dtype, winner in chosen.items() if winner is listing]
            others = [dtype for dtype in chosen if dtype not in own]
            if "" in own:
                _add_listing(file, listing, name, _except("dtype", others))
            elif own:
                _add_listing(file, listing, name, {"dtype": own})
    for position, listing in enumerate(patterns):
        earlier = [each.method for each in patterns[:position] if each.block is not listing.block]
        taken = [m for m in (*names, *earlier) if _may_overlap(m, listing.method)]
        _add_listing(file, listing, listing.method, _except("method", taken))


def _chosen(rivals: Sequence[_Listing], dtype: str, file: _File) -> _Listing:
    """Choose the first block that names the dtype, or else one that names none, or the first."""
    dtypes = [(x, _names(x.block.edits.dtypes.include or file.dtypes)) for x in rivals]
    naming = (listing for listing, names in dtypes if dtype in names)
    return next(naming, next((listing for listing, names in dtypes if not names), rivals[0]))


def _may_overlap(method: str, pattern: str) -> bool:
    if not glob.has_magic(method):
        return fnmatchcase(method, pattern)
    first, second = sorted(re.split(r"[*?[]", each)[0] for each in (method, pattern))
    return second.startswith(first)


def _add_listing(file: _File, listing: _Listing, method: str, narrowing: dict[str, Any]) -> None:
    block, fields = listing.block, {"file": file.path} | narrowing

    def add(reason: str, **more: Any) -> None:
        listing.source.add("method", method, reason, **fields | more)

    if block.mode in _ACTIONS:
        add(listing.reason, **_ACTIONS[block.mode])
    for op in block.edits.ops.exclude:
        add(op.description or listing.reason, op=_with_variants(op.name, "[._]"), skip=True)
    for dtype in block.edits.dtypes.exclude:
        if dtype.name in narrowing.get("dtype", [dtype.name]):
            add(dtype.description or listing.reason, dtype=dtype.name, skip=True)
    for dtype in block.edits.dtypes.include:
        is_chosen = dtype.name in narrowing.get("dtype", [dtype.name]) and not any(
            dtype.name in each.get("dtype", ()) for each in narrowing.get("except", ())
        )
        if is_chosen:
            file.included[dtype.name].append(method)


def _add_unlisted(file: _File) -> None:
    if file.unlisted in _ACTIONS:
        listed = list(dict.fromkeys(listing.method for listing in file.listings))
        fields = _except("method", listed) | _ACTIONS[file.unlisted]
        file.source.add("file", file.path, f"Not among the listed tests. {file.reason}", **fields)


def _add_capabilities(file: _File) -> None:
    """Add entries for the dtypes and operators that the device lacks, or is expected to fail on."""

    def add(reason: str, **fields: Any) -> None:
        file.source.add("file", file.path, reason, **fields)

    included = [{"dtype": dtype, "method": methods} for dtype, methods in file.included.items()]
    if file.dtypes and (lacking := _others(file.dtypes)):
        add("Not among the supported dtypes.", dtype=lacking, skip=True, **{"except": included})
    if file.ops is not None:
        supported = [each for op in file.ops for each in _with_variants(op.name, ".")]
        exclusions = _except("op", supported)
        add("Not among the supported operators.", op="?*", skip=True, **exclusions)
    for op in file.ops or ():
        if op.dtypes and (lacking := _others(op.dtypes)):
            fields = {"op": _with_variants(op.name, "."), "dtype": lacking, "except": included}
            add("Not among the operator's supported dtypes.", skip=True, **fields)
    for key, items in (("op", file.ops or ()), ("dtype", file.dtypes)):
        for item in items:
            if item.force_xfail:
                reason = f"Marked force_xfail. {item.description}"
                add(reason, **{key: glob.escape(item.name)}, **_ACTIONS["xfail"])


def _except(key: str, patterns: list[str]) -> dict[str, Any]:
    """Return the field by which an entry leaves out the tests that match any of the patterns."""
    return {"except": [{key: patterns}] if patterns else []}


def _with_variants(op: str, separator: str) -> list[str]:
    return [glob.escape(op), f"{glob.escape(op)}{separator}*"]


def _names(dtypes: Sequence[Dtype]) -> set[str]:
    return {dtype.name for dtype in dtypes}


def _others(dtypes: Sequence[Dtype]) -> list[str]:
    return [name for name in _DTYPES if name not in _names(dtypes)]
