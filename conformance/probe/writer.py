"""Writes a survey as a profile, with the evidence beside each value."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from conformance import __version__
from conformance.certificate.text import one_line
from conformance.config.capabilities import CAPABILITIES
from conformance.config.conventions import CONVENTIONS
from conformance.model import COMMON_DTYPE_NAMES
from conformance.probe.conventions import MEASURING_CHECKS, declarations
from conformance.probe.survey import Survey

UNNAMED = "MATCHES NO NAMED CONVENTION"
INTERRUPTED = "THE PROBE WAS INTERRUPTED"
_SEEN_BY_THE_PROFILER = "the profiler shows"  # of a fallback that gave no warning
_WIDTH = 100


def profile_text(head: Mapping[str, Any], survey: Survey) -> str:
    """Return the profile as YAML. `head` holds the keys that say how to start the backend."""
    environment = survey.environment
    origin = f"on {environment.chip}, with torch {environment.torch}"
    sections = (
        *([_interruption(survey)] if survey.unmeasured else []),
        [*_comment(f"Measured by torch-conformance {__version__} {origin}."), *_pairs(head)],
        _compile(survey),
        _dtypes(survey),
        _capabilities(survey),
        _conventions(survey),
        _fallbacks(survey),
        _traits(survey),
    )
    return "\n".join("".join(f"{line}\n" for line in section) for section in sections)


def _interruption(survey: Survey) -> list[str]:
    return _comment(
        f"{INTERRUPTED}. These are measured in part or not at all: {'; '.join(survey.unmeasured)}. "
        "Nothing is disclaimed or declared for want of a measurement."
    )


def _compile(survey: Survey) -> Iterator[str]:
    for backend, trouble in survey.backends.items():
        yield from _comment(f"{backend}: {trouble or 'captured a graph, with the right result'}")
    if survey.backend or "torch.compile" not in survey.unmeasured:
        yield from _pairs({"compile": {"backend": survey.backend} if survey.backend else False})
    else:
        yield from _comment("compile: not measured.")


def _dtypes(survey: Survey) -> Iterator[str]:
    whole = ", ".join(name for name, trouble in survey.dtypes.items() if not trouble)
    yield from _comment(f"These keep every bit on the way to the device and back: {whole}.")
    if untried := [name for name in COMMON_DTYPE_NAMES if name not in survey.dtypes]:
        yield from _comment(f"Not measured: {', '.join(untried)}.")
    lacking = [{"dtype": name, "reason": why} for name, why in survey.dtypes.items() if why]
    yield "unsupported:" if lacking else "unsupported: []"
    yield from (f"  - {_flow(entry)}" for entry in lacking)


def _capabilities(survey: Survey) -> Iterator[str]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name, (state, evidence) in survey.capabilities.items():
        found[state][name] = evidence
    if untried := [*(n for n in CAPABILITIES if n not in survey.capabilities), *found["untried"]]:
        yield from _comment(f"Not measured: {', '.join(untried)}.")
    if found["works"]:
        yield from _comment(
            f"These capabilities worked in a quick test: {', '.join(found['works'])}."
        )
    if found["refused"]:
        names = ", ".join(found["refused"])
        yield from _comment(
            f"PyTorch has none of these for this device, so they need no entry: {names}."
        )
    for name, evidence in found["broken"].items():
        yield from _comment(
            f"{name} is not disclaimed, since it seems broken or partial: {evidence}"
        )
    yield "unsupported_capabilities:" if found["absent"] else "unsupported_capabilities: {}"
    yield from (f"  {pair}" for pair in _pairs(found["absent"]))


def _conventions(survey: Survey) -> Iterator[str]:
    yield from _comment("Where several declarations select a case, the last one counts.")
    found = {name: declarations(CONVENTIONS[name], survey.results) for name in MEASURING_CHECKS}
    yield "conventions:" if any(found.values()) else "conventions: {}"
    for name, lines in found.items():
        if not lines:
            yield from _comment(f"{name}: not measured, since no case that shows it ran.", 2)
            continue
        yield f"  {name}:"
        for line in lines:
            if not line.values:
                yield from _comment(f"{UNNAMED}, so its cases will fail. {line.evidence}", 4)
                continue
            value = line.values[0] if len(line.values) == 1 else list(line.values)
            yield from _comment(line.evidence, 4)
            yield f"    - {_flow({'value': value, **line.selector, 'basis': 'measured'})}"


def _fallbacks(survey: Survey) -> Iterator[str]:
    tried, fell_back = defaultdict(set), defaultdict(set)
    notices: dict[str, str] = {}
    for result in survey.results:
        tried[result.op].add(result.dtype)
        for fallback in result.fallbacks:
            if fallback.to == "cpu":
                fell_back[result.op].add(result.dtype)
                notices.setdefault(result.op, fallback.detail)
    if not fell_back:
        unseen = survey.environment.cpu_fallback == "unknown"
        advice = " If this backend warns of each, say `cpu_fallback: warns`." if unseen else ""
        yield from _comment(f"No fallback to the CPU in {len(survey.results)} cases.{advice}")
        return
    if not any(notice.startswith(_SEEN_BY_THE_PROFILER) for notice in notices.values()):
        yield "cpu_fallback: warns"
    yield "fallbacks:"
    alike = defaultdict(list)
    for op, dtypes in fell_back.items():
        is_always = dtypes == tried[op] and not survey.unmeasured
        alike["*" if is_always else ",".join(sorted(dtypes))].append(op)
    for names, ops in alike.items():
        for notice in dict.fromkeys(notices[op] for op in ops):
            yield from _comment(notice, 2)
        rule = {"op": ops, "dtype": names.split(","), "basis": "measured"}
        yield "  - to: cpu"
        yield from (f"    {pair}" for pair in _pairs(rule))
        yield "    reason: The backend has no kernel of its own."


def _traits(survey: Survey) -> Iterator[str]:
    yield from _comment("For the reader. No check depends on these.")
    yield "traits:" if survey.traits else "traits: {}"
    for name, (value, evidence) in survey.traits.items():
        yield from _comment(evidence, 2)
        yield f"  {name}: {_flow(value)}"


def _pairs(mapping: Mapping[str, Any]) -> Iterator[str]:
    return (f"{key}: {_flow(value)}" for key, value in mapping.items())


def _flow(value: Any) -> str:
    """Format a value as YAML on one line, with quotes wherever they are needed."""
    text = yaml.safe_dump([value], default_flow_style=True, width=2**30, sort_keys=False)
    return text.strip()[1:-1]


def _comment(text: str, indent: int = 0) -> list[str]:
    margin = f"{' ' * indent}# "
    return textwrap.wrap(
        one_line(text),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
    )
