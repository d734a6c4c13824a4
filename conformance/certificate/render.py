"""The files that are derived from the results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from conformance.certificate.model import Certificate
from conformance.model import PASSING, Result, Status

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _json(certificate: Certificate, results: Sequence[Result]) -> str:
    return f"{certificate.to_json(indent=2)}\n"


def _html(certificate: Certificate, results: Sequence[Result]) -> str:
    fine = (*PASSING, Status.UNSUPPORTED, Status.SKIPPED)
    failures = sorted((r for r in results if r.status not in fine), key=lambda r: (r.waived, r.id))
    return _TEMPLATES.get_template("certificate.html").render(c=certificate, failures=failures)


RENDERINGS: dict[str, Callable[[Certificate, Sequence[Result]], str]] = {
    "certificate.json": _json,
    "certificate.html": _html,
}
