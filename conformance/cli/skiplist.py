"""The commands `conformance skiplist update`, `check` and `import`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from conformance import __version__
from conformance.certificate.journal import read_journal
from conformance.certificate.release import load_release
from conformance.certificate.supervised.results import read_tests
from conformance.certificate.text import one_line
from conformance.checks.vendor_modules import custom_catalogue
from conformance.cli.errors import usage_errors
from conformance.cli.profile_options import ProfileOption, chosen_profile
from conformance.config.errors import ConfigError
from conformance.config.skiplist import LocatedEntry, read_skiplist
from conformance.skiplist_tools.audit import idle_entries
from conformance.skiplist_tools.editor import Editor
from conformance.skiplist_tools.importing.importer import READERS, import_lists
from conformance.skiplist_tools.update import plan_update
from conformance.skiplist_tools.update_tests import plan_for_tests
from conformance.skiplist_tools.usage import Usages
from conformance.worker.higher_levels import HigherLevels

app = typer.Typer(no_args_is_help=True, help="Write, check and import a skip-list of your own.")


@app.command()
def update(
    report: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)],
    file: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", show_default=False)],
    prune_skips: Annotated[
        bool, typer.Option("--prune-skips", help="Also remove skips of supervised tests that pass.")
    ] = False,
) -> None:
    """Add a run's failures to FILE, and remove the cases and tests that now pass.

    Exits 1 if the next run would still fail, for instance on a flaky case.
    """
    with usage_errors():
        editor = Editor(file)
        run, results = read_journal(report)
        higher = HigherLevels([run.environment.device_type])
        plan = plan_update(editor.listed, run, results, lambda: higher.cases(above=run.level))
        plan |= plan_for_tests(editor.listed, run.environment, read_tests(report), prune_skips)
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
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also say which of FILE's tests pass in this run."),
    ] = None,
    profile: ProfileOption = None,
) -> None:
    """Find expired, shadowed and unmatched entries, without a device. Exits 1 if there are any."""
    with usage_errors():
        entries = read_skiplist(file)
        higher = HigherLevels()
        chosen = chosen_profile(None, profile)
        cases = [*load_release(__version__).cases, *custom_catalogue(chosen, chosen.folder)]
        problems = list(idle_entries(entries, cases, higher.cases))
        usages = _usages(entries, report) if report else None
    problems += usages.findings() if usages else ()
    for listed, problem in sorted(problems, key=lambda found: found[0].line):
        typer.echo(one_line(f"{listed.path}:{listed.line}: {problem}"))
    if higher.trouble:
        typer.echo(one_line(f"Note: {higher.trouble}"))
    if usages:
        typer.echo(usages.summary())
    count = len({id(listed) for listed, _ in problems})
    typer.echo(f"{file}: {count} of {len(entries)} entries need attention")
    raise typer.Exit(bool(problems))


def _usages(entries: list[LocatedEntry], report: Path) -> Usages:
    run, tests = read_journal(report)[0], read_tests(report)
    if not tests.results:
        raise ConfigError(f"{report} has no results of supervised tests; give pytest their files")
    return Usages(entries, run.environment, tests)


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", show_default=False)],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", help="A new file.")],
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"One of {', '.join(READERS)}. By default, detected."),
    ] = None,
) -> None:
    """Write other projects' lists of PyTorch's tests as one skip-list, and name what is lost."""
    with usage_errors():
        imported = import_lists(files, out, format)
    for source, entries in imported:
        counts = f"{source.items} names in {len(entries)} entries"
        for line in (*source.notes, f"{source.path}: read as {source.format}: {counts}"):
            typer.echo(one_line(line))
    typer.echo(f"{out}: {sum(len(entries) for _, entries in imported)} entries")
