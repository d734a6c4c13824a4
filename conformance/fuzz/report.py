"""Writes the report directory of a fuzzing run, which has no certificate."""

from __future__ import annotations

from pydantic import ValidationError

from conformance.certificate.journal import RESULTS
from conformance.certificate.rendering.render import RENDERINGS, render_page
from conformance.certificate.results_directory import ResultsDirectory
from conformance.certificate.scripts import own_scripts
from conformance.config.errors import ConfigError
from conformance.fuzz.findings import Findings
from conformance.model import Environment, Result

PAGE = "fuzz.html"


class FuzzDirectory(ResultsDirectory):
    """Holds results.jsonl, with a line for each program, the page and the reproducers."""

    _has_begun = False

    def open(self) -> None:
        self._claim((PAGE, *RENDERINGS))

    def record(self, result: Result, script: str | None) -> Result:
        """Add a result, and return it as it was written. The first replaces an earlier report."""
        if not self._has_begun:
            self._has_begun = True
            with self._writing():
                for name in (PAGE, RESULTS, *own_scripts(self._path)):
                    (self._path / name).unlink(missing_ok=True)
        result = self._scrubber.result(self.link(result, script))
        self.append(result)
        return result

    def write_page(self, findings: Findings, environment: Environment, seed: int) -> None:
        chip = self._scrubber.paths(environment.chip)
        page = render_page(PAGE, findings=findings, chip=chip, torch=environment.torch, seed=seed)
        with self._writing():
            self._replace(PAGE, page)

    def _check_first_line(self, line: bytes) -> None:
        try:
            Result.model_validate_json(line)
        except ValidationError:
            raise ConfigError("it is not from `conformance fuzz`") from None
