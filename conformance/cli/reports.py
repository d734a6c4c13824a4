"""The commands that work on report directories."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from conformance.certificate.merge import merge as merge_shards
from conformance.certificate.terminal import closing_lines
from conformance.cli.errors import usage_errors


def merge(
    shards: Annotated[list[Path], typer.Argument(metavar="DIR...", show_default=False)],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", show_default=False)],
) -> None:
    """Join the report directories of shards. Exits 1 if a result is missing or unexpected."""
    with usage_errors():
        certificate, results = merge_shards(shards, out)
    for line in (*closing_lines(certificate), f"Verdict: {certificate.verdict}"):
        typer.echo(line)
    raise typer.Exit(bool(certificate.missing) or any(result.unexpected for result in results))
