"""Assembles a reproducer from its header, the backend's set-up, its calls and its assertion."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Sequence

from conformance.certificate.privacy import Scrubber
from conformance.certificate.text import one_line, shortened
from conformance.config.script_request import ScriptRequest
from conformance.judging.rules import Rules
from conformance.model import Symptom
from conformance.repro import backend
from conformance.repro.assertions import ASSERTIONS, FailingCall
from conformance.repro.calls import Statements, compilation

_STANDARD = ("base64", "faulthandler", "math", "os", "re", "tempfile", "warnings", "zlib")
_LONGEST_REMARK = 400

MOST_CHARACTERS = 1_000_000  # where no shorter script would do
REPLACED = "The case's input is too long to include. Other values stand in, which may not fail."


def script(
    calls: Sequence[Statements], symptom: Symptom, rules: Rules, remark: str, request: ScriptRequest
) -> str:
    """Write a script that makes the calls in turn, and checks the last one for the symptom."""
    device, mode = rules.device, rules.case.mode
    assertion = ASSERTIONS[symptom.kind](FailingCall(calls[-1], symptom, rules, request.timeout))
    needed = list(dict.fromkeys(text for call in calls for text in call.definitions))
    opening = assertion.before
    if mode.is_compiled:
        arguments = backend.compile_arguments(device)
        if assertion.whole_graph:
            arguments.append("fullgraph=True")
        function, compiling = compilation(calls[-1], mode, arguments)
        needed, opening = [*needed, function], [*opening, compiling]
    made = [[*call.inputs(), *call.call(compiled=mode.is_compiled)] for call in calls]
    header = header_lines(rules, assertion.headline, symptom, remark)
    return standalone(header, needed, [opening, *made, assertion.after], rules, request)


def standalone(
    header: Sequence[str],
    definitions: Sequence[str],
    paragraphs: Sequence[Sequence[str]],
    rules: Rules,
    request: ScriptRequest,
) -> str:
    """Return a whole script: the header, the backend's set-up, definitions and paragraphs.

    Each paragraph is a list of lines, which can use the variable `device`.
    """
    device = rules.device
    blocks = [text for text in definitions if text.startswith(("def ", "class "))]
    body = _paragraphs(
        backend.variables(device, rules.case.configuration),
        backend.imports(device),
        backend.start(device, request.index),
        # These imports come after the set-up, since loading OpInfo freezes torch's switches.
        [text for text in definitions if text not in blocks],
        ["\n" + "\n\n\n".join(blocks) + "\n"] if blocks else [],
        *paragraphs,
    )
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    standard = [f"import {module}" for module in _STANDARD if module in used]
    return _paragraphs(header, standard, [body]) + "\n"


def header_lines(rules: Rules, headline: str, symptom: Symptom, remark: str) -> list[str]:
    """Return the script's docstring and opening comments.

    The first line has no text from the backend, since Python looks there for an encoding.
    """
    case, environment = rules.case, rules.device.environment
    scrubber = Scrubber()
    facts = [
        f"Seen on {scrubber.paths(environment.chip)} with torch {environment.torch}, in {case.id}.",
        scrubber.text(symptom.detail) if symptom.kind in ("exception", "crash") else "",
        f"{remark} A correct device exits with 0.",
    ]
    sentences = (shortened(one_line(fact), _LONGEST_REMARK) for fact in facts)
    return [
        f'"""{case.op} {headline} ({case.dtype}, {case.mode})."""',
        "",
        *(f"# {line}" for text in sentences for line in _wrapped(text)),
    ]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 96, break_long_words=False, break_on_hyphens=False)


def _paragraphs(*blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, blocks)))
