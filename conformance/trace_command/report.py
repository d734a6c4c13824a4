"""Writes the report directory of a traced script, which has no certificate."""

from __future__ import annotations

import json
from contextlib import suppress

from conformance.certificate.journal import RESULTS
from conformance.certificate.rendering.render import RENDERINGS, render_page
from conformance.certificate.results_directory import ResultsDirectory
from conformance.certificate.scripts import FOLDER, own_scripts, script_name
from conformance.config.errors import ConfigError
from conformance.model import Case, Environment, Mode
from conformance.trace_command.layers import layers_of
from conformance.tracing import signatures
from conformance.tracing.journal import CHECK, GRAPH
from conformance.tracing.summary import Finding, Summary, TraceResult

PAGE = "trace.html"


class TraceDirectory(ResultsDirectory):
    """Holds results.jsonl, with a line for each signature, the page, and the other files."""

    def open(self) -> None:
        self._claim((PAGE, signatures.FILE, *RENDERINGS))

    def write(self, summary: Summary, environment: Environment, script: str, ending: str) -> None:
        """Replace any earlier report. `ending` says how the script ended."""
        with self._writing():
            for name in list(own_scripts(self._path)):
                (self._path / name).unlink()
            for finding in summary.findings:
                self._save_script(finding)
            scripts = {e.number: each.repro for each in summary.findings for e in each.entries}
            results = [self._scrubbed(e.result(scripts.get(e.number))) for e in summary.entries]
            self._replace(RESULTS, "".join(f"{result.to_json()}\n" for result in results))
            self._replace(signatures.FILE, _signature_file(summary, environment))
            page = render_page(
                PAGE,
                summary=summary,
                layers=layers_of(summary),
                script=script,
                ending=ending,
                environment=environment,
                scrub=self._scrubber.text,
            )
            self._replace(PAGE, page)

    def _save_script(self, finding: Finding) -> None:
        if finding.script:
            entry = finding.entries[0]
            mode = Mode.COMPILED if entry.kind.op == GRAPH else Mode.EAGER
            name = script_name(
                Case(CHECK, entry.kind.op, entry.dtype or "graph", mode), finding.script
            )
            (self._path / FOLDER).mkdir(exist_ok=True)
            self._replace(name, finding.script)
            finding.repro = name

    def _scrubbed(self, result: TraceResult) -> TraceResult:
        texts = {
            name: self._scrubber.text(getattr(result, name)) for name in ("message", "fallback")
        }
        return result.model_copy(update=texts)

    def _check_first_line(self, line: bytes) -> None:
        with suppress(ValueError, AttributeError):
            if not line or json.loads(line).get("kind") == "trace":  # a script may make no call
                return
        raise ConfigError("it is not from `conformance trace`")


def _signature_file(summary: Summary, environment: Environment) -> str:
    """Return the file's text, with a line for each signature."""
    lines = [
        entry.kind.signature.model_copy(update={"calls": entry.calls}).to_json()
        for entry in summary.entries
        if entry.kind.signature and not entry.kind.not_judged
    ]
    empty = signatures.SignatureFile(
        device_type=environment.device_type, torch=environment.torch, signatures=[]
    )
    listed = ",\n".join(lines)
    return f"{empty.to_json().removesuffix('[]}')}[\n{listed}\n]}}\n"
