"""The command `conformance causes`."""

from __future__ import annotations

from typing import Annotated

import typer

from conformance.certificate.files import read_file, reproducer
from conformance.certificate.model import Report
from conformance.certificate.rendering.cause_texts import bug_report, cause_lines
from conformance.certificate.supervised.summary import lines_about_tests
from conformance.certificate.text import one_line, without_control_codes
from conformance.certificate.verdict import cases, read_report
from conformance.cli.errors import usage_errors
from conformance.cli.reports import Directory
from conformance.config.errors import ConfigError

_EVERY_NAME = 10_000


def causes(
    directory: Directory,
    number: Annotated[
        str | None,
        typer.Option("--report", metavar="N", help="Print the N-th cause as a bug report."),
    ] = None,
) -> None:
    """List a report's failures by cause, the worst first."""
    with usage_errors():
        report = read_report(directory)
        found = report.certificate.causes
        if number is not None:
            typer.echo(_bug_report(report, number, directory))
            return
    for line in lines_about_tests(report.tests, report.run.environment, _EVERY_NAME):
        typer.echo(line)
    for line in cause_lines(found, _EVERY_NAME):
        typer.echo(one_line(line))
    failed = cases(sum(cause.cases for cause in found))
    case = "case of the suite" if report.custom else "case"
    count = "1 cause" if len(found) == 1 else f"{len(found)} causes"
    typer.echo(
        f"{failed} failed, with {count}." if found else f"No {case} failed without a waiver."
    )
    if (custom := report.certificate.custom) and custom.causes:
        typer.echo("\nCustom operators, which do not count towards the verdict:")
        for line in cause_lines(custom.causes, _EVERY_NAME, start=len(found) + 1):
            typer.echo(one_line(line))


def _bug_report(report: Report, number: str, directory: Directory) -> str:
    numbered = {str(n): cause for n, cause in enumerate(report.certificate.every_cause, start=1)}
    if number not in numbered:
        raise ConfigError(
            f"--report takes the number of one of the {len(numbered)} causes, not {number!r}"
        )
    cause = numbered[number]
    results = *report.results, *report.custom
    example = next(result for result in results if result.id == cause.example)
    text = bug_report(cause, example, report.certificate)
    if script := reproducer(example):
        text += f"\n\n{read_file(directory / script).decode(errors='replace')}"
    return without_control_codes(text).rstrip()
