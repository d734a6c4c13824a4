"""The commands that work on report directories."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from conformance.certificate.diff import diff as compare
from conformance.certificate.files import SIGNATURE
from conformance.certificate.matrix import mixed_levels, write_matrix
from conformance.certificate.merge import merge as merge_shards
from conformance.certificate.rendering.terminal import closing_lines
from conformance.certificate.supervised.results import read_tests
from conformance.certificate.supervised.summary import lines_about_tests
from conformance.certificate.text import one_line, shortened
from conformance.certificate.verdict import read_report
from conformance.certificate.verify import verify as check
from conformance.cli.errors import usage_errors

_MOST_CHANGES_SHOWN = 20
_LONGEST_LINE = 400

Directory = Annotated[Path, typer.Argument(metavar="DIR", show_default=False)]
Directories = Annotated[list[Path], typer.Argument(metavar="DIR...", show_default=False)]


def merge(
    shards: Directories,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", show_default=False)],
) -> None:
    """Join the report directories of shards. Exits 1 if a result is missing or unexpected."""
    with usage_errors():
        certificate, results = merge_shards(shards, out)
        tests = read_tests(out)
    _say(*lines_about_tests(tests, certificate.environment))
    _say(*closing_lines(certificate), f"Verdict: {certificate.verdict}")
    if tests.files and not (results and tests.is_clean):  # a run without the suite lacks no case
        raise typer.Exit(not tests.is_clean)
    has_bad_result = any(result.unexpected or result.provisional for result in results)
    lacks_custom = certificate.custom and any(op.missing for op in certificate.custom.operators)
    raise typer.Exit(bool(certificate.missing or lacks_custom) or has_bad_result)


def verify(
    directory: Directory,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also check the signature, with this public key."),
    ] = None,
) -> None:
    """Recompute the verdict. Exits 0 only if the report is valid and the device conforms."""
    signer, signature_problems = None, list[str]()
    with usage_errors():
        if key is not None:
            from conformance.certificate.signature import check_signature  # needs an extra

            signer, signature_problems = check_signature(directory, key)
        found = check(directory)
    certificate = found.report.certificate
    if problems := [*signature_problems, *found.problems]:
        _refuse(problems, f"The report does not hold. Its results give: {certificate.verdict}")
    _say(*lines_about_tests(found.report.tests, certificate.environment))
    _say(*closing_lines(certificate), *(f"Note: {note}" for note in found.notes))
    if signer:
        _say(f"Every file is as it was when the key {signer[:16]} signed it.")
    elif os.path.lexists(directory / SIGNATURE):
        _say("Note: the signature was not checked; give the signer's public key with --key")
    _say("The report holds.", f"Verdict: {certificate.verdict}")
    raise typer.Exit(not found.conformant)


def sign(
    directory: Directory,
    key: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            show_default=False,
            help="A private key, as from `openssl genpkey -algorithm ed25519 -out key.pem`.",
        ),
    ],
) -> None:
    """Sign every file of a report that passes `verify`'s checks, whatever its verdict."""
    with usage_errors():
        from conformance.certificate import signature  # needs an extra

        found = check(directory)
        if found.problems:
            _refuse(found.problems, "The report does not hold, and was not signed.")
        certificate = found.report.certificate
        signer = signature.sign(directory, certificate, key)
    _say(f"Signed with the key {signer[:16]}: {directory / SIGNATURE}")
    _say(f"Verdict: {certificate.verdict}")


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", show_default=False)],
    new: Annotated[Path, typer.Argument(metavar="NEW", show_default=False)],
    everything: Annotated[
        bool, typer.Option("--all", help="Show every change, however many.")
    ] = False,
) -> None:
    """Show what changed between two reports. Exits 1 on a regression."""
    with usage_errors():
        changes = compare(read_report(old), read_report(new))
    for title, lines in changes.sections.items():
        shown = lines if everything else lines[:_MOST_CHANGES_SHOWN]
        _say(f"{title} ({len(lines)}):", *(f"  {line}" for line in shown))
        if len(shown) < len(lines):
            _say(f"  and {len(lines) - len(shown)} more, which --all shows")
        _say("")
    if not changes.sections:
        _say("No case changed.")
    _say(*changes.facts)
    raise typer.Exit(changes.has_regressions)


def matrix(
    directories: Directories,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", show_default=False)],
) -> None:
    """Put several devices or versions side by side on one HTML page."""
    with usage_errors():
        columns = write_matrix(directories, out)
    for directory, column in zip(directories, columns, strict=True):
        verdict = column.report.certificate.verdict
        _say(f"{directory}: {'does not verify' if column.problems else verdict}")
    if warning := mixed_levels([column.report.certificate for column in columns]):
        _say(warning)
    _say(f"Wrote {out}")


def _say(*lines: str) -> None:
    for line in lines:
        typer.echo(one_line(shortened(line, _LONGEST_LINE)))


def _refuse(problems: list[str], conclusion: str) -> None:
    _say(*(f"PROBLEM: {problem}" for problem in problems), conclusion)
    raise typer.Exit(1)
