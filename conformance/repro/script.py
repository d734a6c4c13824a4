"""Puts a script together."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Sequence

from conformance.certificate.privacy import Scrubber
from conformance.certificate.text import one_line, shortened
from conformance.judging.rules import Rules
from conformance.model import Symptom
from conformance.repro import backend
from conformance.repro.calls import Statements, compilation
from conformance.repro.endings import ENDINGS, Ending, Scene

_STANDARD = ("base64", "faulthandler", "math", "os", "re", "tempfile", "warnings", "zlib")
_LONGEST_REMARK = 400


def script(
    calls: Sequence[Statements],
    symptom: Symptom,
    rules: Rules,
    remark: str,
    index: int | None,
    timeout: float,
) -> str:
    """Makes the calls in turn, and checks the last one for the symptom."""
    device, case = rules.device, rules.case
    ending = ENDINGS[symptom.kind](Scene(calls[-1], symptom, rules, timeout))
    needed = list(dict.fromkeys(text for call in calls for text in call.definitions))
    functions = [text for text in needed if text.startswith("def ")]
    opening = ending.before
    if case.mode != "eager":
        arguments = backend.compile_arguments(device) + ["fullgraph=True"] * ending.whole_graph
        function, compiling = compilation(calls[-1], case.mode, arguments)
        functions, opening = [*functions, function], [*opening, compiling]
    body = _paragraphs(
        backend.variables(device, case.configuration),
        backend.imports(device),
        backend.start(device, index),
        # Only now, since torch's operator database freezes the switches as it loads.
        [text for text in needed if text not in functions],
        ["\n" + "\n\n\n".join(functions) + "\n"] if functions else [],
        opening,
        *([*call.inputs(), *call.call(compiled=case.mode != "eager")] for call in calls),
        ending.after,
    )
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    standard = [f"import {module}" for module in _STANDARD if module in used]
    return _paragraphs(_header(rules, ending, symptom, remark), standard, [body]) + "\n"


def _header(rules: Rules, ending: Ending, symptom: Symptom, remark: str) -> list[str]:
    """The first line is the kit's own words, since Python looks there for an encoding."""
    case, environment = rules.case, rules.device.environment
    scrubber = Scrubber()
    facts = [
        f"Seen on {scrubber.paths(environment.chip)} with torch {environment.torch}, in {case.id}.",
        scrubber.text(symptom.detail) if symptom.kind in ("exception", "crash") else "",
        f"{remark} A correct device exits with 0.",
    ]
    sentences = (shortened(one_line(fact), _LONGEST_REMARK) for fact in facts)
    return [
        f'"""{case.op} {ending.headline} ({case.dtype}, {case.mode})."""',
        "",
        *(f"# {line}" for text in sentences for line in _wrapped(text)),
    ]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 96, break_long_words=False, break_on_hyphens=False)


def _paragraphs(*blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, blocks)))
