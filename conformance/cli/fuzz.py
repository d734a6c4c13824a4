"""The command `conformance fuzz`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from conformance.certificate.text import one_line
from conformance.cli.errors import usage_errors
from conformance.cli.profile_options import ProfileOption, chosen_profile, run_settings
from conformance.config.errors import ConfigError
from conformance.config.settings import RunSettings, parse_seconds
from conformance.fuzz.campaign import Campaign
from conformance.fuzz.findings import Findings
from conformance.fuzz.report import PAGE, FuzzDirectory
from conformance.model import Reason
from conformance.runner.capacity import workers_that_fit
from conformance.runner.pool import DeviceGoneError

_SECONDS_BETWEEN_PROGRESS = 10


def fuzz(
    device: Annotated[str, typer.Option(metavar="NAME", help="The name of the device's profile.")],
    profile: ProfileOption = None,
    seconds: Annotated[str, typer.Option(metavar="N", help="Start programs for so long.")] = "600",
    seed: Annotated[str, typer.Option(metavar="N", help="A seed gives the same programs.")] = "0",
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR")] = Path("conformance-fuzz"),
    workers: Annotated[
        str, typer.Option("-n", "--workers", metavar="N", help="By default, as many as fit.")
    ] = "auto",
) -> None:
    """Run generated programs through torch.compile, and shrink those that go wrong."""
    findings, directory = Findings(), FuzzDirectory(out)
    with usage_errors():
        duration = parse_seconds("--seconds", seconds)
        number = _whole_number("--seed", seed, least=0)
        settings = _settings(device, profile, out)
        count = 0 if workers == "auto" else _whole_number("--workers", workers, least=1)
        directory.open()
        campaign = Campaign(settings, count or workers_that_fit(settings.worker), number, duration)
        try:
            is_device_gone = not _follow(campaign, findings, directory)
        finally:
            if campaign.environment and (findings.judged or findings.new or findings.not_run):
                directory.write_page(findings, campaign.environment, number)
            directory.close()
        if not (findings.judged or findings.new or is_device_gone):
            reason = next(iter(findings.not_run), "none had ended")
            raise ConfigError(f"no program was judged: {reason}")
    _summarise(findings, campaign, out)
    raise typer.Exit(1 if findings.new or is_device_gone else 0)


def _settings(device: str, profile_file: Path | None, out: Path) -> RunSettings:
    profile = chosen_profile(device, profile_file)
    if profile.compile is None:
        raise ConfigError(f"profile {profile.name!r} has no `compile`, and every program needs it")
    return run_settings(profile, device, out)


def _follow(campaign: Campaign, findings: Findings, directory: FuzzDirectory) -> bool:
    """Record the results and show progress. Return False if the device was lost on the way."""
    shown_at = 0.0
    try:
        for judged in campaign.run():
            for result, script in judged:
                if result.status_reason is Reason.NO_COMPILER:
                    raise ConfigError(result.message)
                findings.add(directory.record(result, script), script or "")
            if campaign.elapsed - shown_at >= _SECONDS_BETWEEN_PROGRESS:
                shown_at = campaign.elapsed
                typer.echo(_progress(findings, campaign), err=True)
    except KeyboardInterrupt:
        typer.echo("Interrupted; the programs that had ended are in the report.", err=True)
    except DeviceGoneError as gone:
        typer.echo(f"Stopped early: {one_line(str(gone))}", err=True)
        return False
    return True


def _progress(findings: Findings, campaign: Campaign) -> str:
    rate = findings.judged / campaign.elapsed if findings.judged else 0
    return (
        f"{campaign.elapsed:.0f} s: {findings.judged} programs ({rate:.2f} a second); "
        f"findings: {len(findings.new)}, known defects: {len(findings.known)}"
    )


def _summarise(findings: Findings, campaign: Campaign, out: Path) -> None:
    typer.echo(_progress(findings, campaign))
    for (name, _), count in findings.known.most_common():
        typer.echo(f"  known defect ({count}): {name}")
    for label, group in (("inherited", findings.inherited), ("FINDING", findings.new)):
        for finding in group:
            typer.echo(f"  {label} ({finding.programs}): {one_line(finding.title)}")
            if finding.example.repro:
                typer.echo(f"    {out / finding.example.repro}")
    if findings.judged or findings.new:
        typer.echo(f"Report: {out / PAGE}")


def _whole_number(option: str, text: str, least: int) -> int:
    if not (text.isdecimal() and len(text) < 30 and int(text) >= least):
        raise ConfigError(f"{option} takes a whole number from {least} on, not {text!r}")
    return int(text)
