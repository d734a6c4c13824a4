"""Reads PyTorch's JSON file of disabled tests, and torch_npu's variant of it."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from conformance.certificate.text import short_list
from conformance.skiplist_tools.importing.source import Source

_When = dict[str, Any]

_PLATFORMS: dict[str, _When] = {
    "linux": {"os": "linux"},
    **{name: {"os": "macos"} for name in ("mac", "macos")},
    **{name: {"os": "windows"} for name in ("win", "windows")},
    "rocm": {"details": {"architecture": "gfx*"}},
    "xpu": {"device": "xpu"},
    "asan": {"variable": "PYTORCH_TEST_WITH_ASAN"},
    "dynamo": {"variable": "PYTORCH_TEST_WITH_DYNAMO"},
    "dynamo_wrapped": {"variable": "PYTORCH_TEST_WITH_DYNAMO"},
    "inductor": {"variable": "PYTORCH_TEST_WITH_INDUCTOR"},
    "slow": {"variable": "PYTORCH_TEST_WITH_SLOW"},
}
_FIRST_ASCENDS = ("*Ascend910A*", "*Ascend910P*")
_CHIPS: dict[str, _When] = {"910A": {"chip": _FIRST_ASCENDS}, "A2": {"except_chip": _FIRST_ASCENDS}}
_RELEASE = re.compile(r"disabled-tests-(\d+\.\d+)\.json$")
_MOST_LOCATED = 200


def format_of(source: Source) -> str:
    """Tell the two projects' lists, and torch_npu's file of causes, apart."""
    tests = dict(_pairs(source))
    if tests and all(isinstance(value, _Object) for value in tests.values()):
        return "torch-npu-types"
    words = {word for value in tests.values() if _is_listing(value) for word in value[-1]}
    names_npu = "" in words or any("PRIVATEUSE1" in key or "NPU" in key for key in tests)
    is_npu = words & _CHIPS.keys() or (names_npu and not words & _PLATFORMS.keys())
    return "torch-npu" if is_npu else "pytorch"


def read(sources: Sequence[Source]) -> None:
    """Read the lists, with the causes that any `disabled_tests_type.json` among them gives."""
    lists = [(s, _tests(s)) for s in sources if s.format != "torch-npu-types"]
    causes: dict[str, str] = {}
    for source in sources:
        if source.format == "torch-npu-types":
            causes |= _causes(source, [tests for _, tests in lists])
    releases = {s.path: match[1] for s, _ in lists if (match := _RELEASE.search(s.path.name))}
    # torch_npu uses the list without a release in its name wherever there is none with one.
    others = ",".join(f"!={release}.*" for release in sorted(set(releases.values())))
    for source, tests in lists:
        torch = releases.get(source.path, others if source.format == "torch-npu" else "")
        _read_list(source, tests, causes, {"torch": torch} if torch else {})


def _read_list(source: Source, tests: dict[str, Any], causes: dict[str, str], base: _When) -> None:
    if tests and not any(map(_is_listing, tests.values())):
        raise source.error(None, "no value is [issue, [platform, ...]], so it lists no tests")
    is_npu = source.format == "torch-npu"
    known = _CHIPS if is_npu else _PLATFORMS
    unknown: dict[str, None] = {}
    for key, value in tests.items():
        parts = re.split(r" (?=\(__main__)", key) if is_npu and "__main__" in key else key.split()
        if not _is_listing(value):
            source.lose(_line(source, key), f"{key!r}: its value is not [issue, [platform, ...]]")
        elif len(parts) < 2 or not parts[0].strip() or not key.isprintable():
            source.lose(_line(source, key), f"{key!r} is not `test (module.Class)`, so it is idle")
        else:
            *_, issue, words = value
            remarks = [word for word in words if word and word not in known]
            unknown |= dict.fromkeys(remarks)
            reason = " ".join([causes.get(key, ""), issue, *(f"({word})" for word in remarks)])
            conditions = list(_conditions(words, known))
            if not conditions:
                source.lose(_line(source, key), f"{key!r} names both chips, so it holds on neither")
            fields = {"class": _classes(parts[1], is_npu), "skip": True}
            for when in conditions:
                source.add(
                    "stem", glob.escape(parts[0].strip()), reason, when=base | when, **fields
                )
    if unknown:
        shown = short_list([repr(word[:40]) for word in unknown])
        source.note(None, f"{source.format} ignores the platforms {shown}; they are in the reasons")


def _conditions(words: Sequence[str], known: dict[str, _When]) -> Iterator[_When]:
    """Yield the alternatives under which a test is disabled. With no known word, it always is."""
    named = [word for word in known if word in words]
    if not named:
        yield {}
    elif named != list(_CHIPS):  # torch_npu drops a test for naming the other chip
        yield from (known[word] for word in named)


def _classes(bracketed: str, is_npu: bool) -> list[str]:
    """Return globs for a class, which matches by its start, and under either name of the NPU."""
    name = other = bracketed[1:-1].split(".")[-1]
    if is_npu:
        old, new = ("PRIVATEUSE1", "NPU") if "PRIVATEUSE1" in name else ("NPU", "PRIVATEUSE1")
        other = name.replace(old, new)
    return [f"{glob.escape(each)}*" for each in dict.fromkeys((name, other))]


def _causes(source: Source, lists: Sequence[dict[str, Any]]) -> dict[str, str]:
    if not lists:
        raise source.error(None, "this only gives causes; import it with the list that it explains")
    causes = {}
    for key, kinds in _tests(source).items():
        if isinstance(kinds, _Object) and any(key in tests for tests in lists):
            causes[key] = "; ".join(f"{kind}: {text}" for kind, text in kinds.pairs)
        else:
            source.lose(_line(source, key), f"the cause of {key!r}, which no list disables")
    return causes


def _tests(source: Source) -> dict[str, Any]:
    """Return the file's keys and values. Of two equal keys the last counts, as in both projects."""
    tests: dict[str, Any] = {}
    for key, value in _pairs(source):
        if tests.get(key, value) != value:
            source.lose(_line(source, key), f"{key!r}: {tests[key]}, since the key appears again")
        tests[key] = value
    source.items = len(tests)
    return tests


@dataclass
class _Object:
    """A JSON object that keeps its repeated keys."""

    pairs: list[tuple[str, Any]]


def _pairs(source: Source) -> list[tuple[str, Any]]:
    try:
        tree = json.loads(source.text, object_pairs_hook=_Object)
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise source.error(None, f"not valid JSON: {error}") from None
    if not isinstance(tree, _Object):
        raise source.error(None, "expected an object with keys such as `test_x (__main__.TestY)`")
    return tree.pairs


def _is_listing(value: Any) -> bool:
    match value:
        case [str(), list(words)] | [str() | int(), str(), list(words)]:  # with the issue's number
            return all(isinstance(word, str) for word in words)
    return False


def _line(source: Source, key: str) -> int | None:
    """Find a key's line, for the first few notes only, since each search reads the whole file."""
    start = source.text.find(json.dumps(key)) if len(source.notes) < _MOST_LOCATED else -1
    return source.text.count("\n", 0, start) + 1 if start >= 0 else None
