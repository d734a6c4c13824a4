"""The commands `conformance skiplist update` and `conformance skiplist check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from conformance import __version__
from conformance.certificate.journal import read_journal
from conformance.certificate.release import load_release
from conformance.certificate.text import one_line
from conformance.cli.errors import usage_errors
from conformance.config.errors import ConfigError
from conformance.config.skiplist import read_skiplist
from conformance.skiplist_tools.audit import idle_entries
from conformance.skiplist_tools.editor import Editor
from conformance.skiplist_tools.update import plan_update
from conformance.worker.higher_levels import HigherLevels

app = typer.Typer(no_args_is_help=True, help="Write and check a skip-list of your own.")


@app.command()
def update(
    report: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)],
    file: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", show_default=False)],
) -> None:
    """Add a run's failures to FILE, and remove the cases that now pass.

    Exits 1 if the next run would still fail, for instance on a flaky case.
    """
    with usage_errors():
        editor = Editor(file)
        run, results = read_journal(report)
        higher = HigherLevels([run.environment.device_type])
        plan = plan_update(editor.listed, run, results, lambda: higher.cases(above=run.level))
        if higher.trouble:
            raise ConfigError(f"{file} may have entries for a higher level, and {higher.trouble}")
        editor.write(plan.replaced, plan.added)
    pruned = sum(not entries for entries in plan.replaced.values())
    for line in plan.unlisted:
        typer.echo(one_line(line))
    typer.echo(
        f"{file}: {len(plan.added)} added, {len(plan.replaced) - pruned} narrowed, "
        f"{pruned} pruned, {len(editor.listed) - len(plan.replaced)} unchanged"
    )
    raise typer.Exit(bool(plan.unlisted))


@app.command()
def check(file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]) -> None:
    """Find expired, shadowed and unmatched entries, without a device. Exits 1 if there are any."""
    with usage_errors():
        entries = read_skiplist(file)
        higher = HigherLevels()
        problems = list(idle_entries(entries, load_release(__version__).cases, higher.cases))
    for problem in problems:
        typer.echo(one_line(problem))
    if higher.trouble:
        typer.echo(one_line(f"Note: {higher.trouble}"))
    typer.echo(f"{file}: {len(problems)} of {len(entries)} entries need attention")
    raise typer.Exit(bool(problems))
