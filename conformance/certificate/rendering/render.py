"""Renders the files that are derived from the results. Equal results give equal bytes."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from conformance.certificate.coverage import by_dtype, by_reason, dtype_tables
from conformance.certificate.files import reproducer
from conformance.certificate.marks import MARKS, SHORTFALLS
from conformance.certificate.model import Report
from conformance.certificate.rendering import plots, sweep_plots, wording
from conformance.certificate.rendering.cause_texts import HARMS, bug_report, cause_line, reach
from conformance.certificate.rendering.failures import failures
from conformance.certificate.rendering.grid import Grid
from conformance.certificate.supervised import summary
from conformance.certificate.text import markdown, short_list, shortened, without_control_codes
from conformance.config.conventions import CONVENTIONS
from conformance.model import MODES

CERTIFICATE = "certificate.json"

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPT = (_TEMPLATES / "failures.js").read_text(encoding="utf-8")
_MOST_CAUSES = 200
_LONGEST_IN_SUMMARY = 300  # GitHub drops a job summary of more than 1 MiB


def _environment(autoescape: bool, finalize: Callable[[Any], Any]) -> jinja2.Environment:
    """Make a Jinja environment in which every printed value passes through `finalize`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=autoescape,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        cases=wording.cases, short_list=short_list, shortened=shortened, px="{:.1f}".format
    )
    environment.filters.update(by_dtype=by_dtype, by_reason=by_reason, dtype_tables=dtype_tables)
    environment.tests["web_address"] = lambda text: re.fullmatch(r"https?://\S+", text or "")
    environment.globals.update({name: getattr(summary, name) for name in summary.__all__})
    environment.globals.update(
        {name: getattr(wording, name) for name in wording.__all__},
        CONVENTIONS=CONVENTIONS,
        HARMS=HARMS,
        cause_line=cause_line,
        reach=reach,
        MARKS=MARKS,
        MODES=MODES,
        SHORTFALLS=SHORTFALLS,
        height_of=sweep_plots.height_of,
        SHARES=plots.SHARES,
        MAX_NORMS=plots.MAX_NORMS,
        SCRIPT=Markup(_SCRIPT),
        SCRIPT_HASH=f"sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}",
    )
    return environment


_PAGES = _environment(
    True, lambda value: without_control_codes(value) if type(value) is str else value
)
_MARKDOWN = _environment(False, lambda value: markdown(shortened(str(value), _LONGEST_IN_SUMMARY)))


def render_page(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(values)


def _json(report: Report) -> str:
    return f"{report.certificate.to_json(indent=2)}\n"


def _html(report: Report) -> str:
    results = sorted(report.results, key=lambda result: result.id)
    certificate, by_id = report.certificate, {result.id: result for result in results}
    examples = [(cause, by_id[cause.example]) for cause in certificate.causes[:_MOST_CAUSES]]
    return render_page(
        "certificate.html",
        c=certificate,
        causes=[(cause, bug_report(cause, result, certificate)) for cause, result in examples],
        scripts={result.id: reproducer(result) for _, result in examples},
        tests=report.tests,
        grid=Grid.of(report),
        families=plots.families(results),
        curves=plots.curves(results),
        traces=sweep_plots.traces(results),
        failures=failures(results),
        custom_failures=failures(report.custom),
    )


def _summary(report: Report) -> str:
    template = _MARKDOWN.get_template("summary.md")
    return template.render(
        c=report.certificate,
        tests=report.tests,
        grid=Grid.of(report),
        failures=failures(report.results),
    )


def _badge(report: Report) -> str:
    return render_page("badge.svg", c=report.certificate)


RENDERINGS: dict[str, Callable[[Report], str]] = {
    CERTIFICATE: _json,
    "certificate.html": _html,
    "summary.md": _summary,
    "badge.svg": _badge,
}
