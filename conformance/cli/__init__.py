"""The `conformance` command. Only the commands that need torch import it."""

from __future__ import annotations

from typing import Annotated

import typer

from conformance import __version__
from conformance.cli import causes, explain, fuzz, listing, probe, reports, skiplist, trace

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"torch-conformance {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, help="Show the kit's version.")


@app.callback()
def main(version: Annotated[bool, _VERSION] = False) -> None:
    """Tools around the PyTorch conformance suite. Run the suite with `pytest --device=NAME`."""


app.command("list")(listing.list_things)
app.command()(explain.explain)
app.command()(probe.probe)
app.command()(fuzz.fuzz)
app.command()(trace.trace)
app.command()(causes.causes)
app.command()(reports.merge)
app.command()(reports.verify)
app.command()(reports.sign)
app.command()(reports.diff)
app.command()(reports.matrix)
app.add_typer(skiplist.app, name="skiplist")
