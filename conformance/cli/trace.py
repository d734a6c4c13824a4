"""The command `conformance trace`."""

from __future__ import annotations

import tempfile
import textwrap
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from conformance.certificate.text import short_list, without_control_codes
from conformance.cli.errors import usage_errors
from conformance.cli.profile_options import ProfileOption, chosen_profile, run_settings
from conformance.model import Status
from conformance.runner.follow_up import FollowUp
from conformance.trace_command.report import PAGE, TraceDirectory
from conformance.trace_command.script_process import (
    check_command,
    run_script,
    shell_code,
    signal_name,
    was_stopped,
)
from conformance.tracing.journal import Judgement, Recording
from conformance.tracing.request import TraceRequest
from conformance.tracing.summary import Summary

_MOST_SHOWN = 10

_say = partial(typer.echo, err=True)  # the standard output is the script's


def trace(
    device: Annotated[str, typer.Option(metavar="NAME", help="The name of the device's profile.")],
    profile: ProfileOption = None,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR")] = Path("conformance-trace"),
    module: Annotated[bool, typer.Option("-m", help="Run a module, as `python -m` does.")] = False,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- SCRIPT [ARG...]")] = None,
) -> None:
    """Run a script unedited, and judge its operator calls and its compiled graphs."""
    command, directory = [*["-m"] * module, *(command or [])], TraceDirectory(out)
    with usage_errors(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        check_command(command)
        settings = run_settings(chosen_profile(device, profile), device, out)
        follow_up = FollowUp(settings)
        follow_up.release()  # some devices admit only one process
        directory.open()
        request = TraceRequest(
            worker=settings.worker,
            environment=follow_up.environment,
            known=follow_up.known,
            folder=Path(folder),
        )
        try:
            code = run_script(request, command)
            summary = _summary(Recording.read(Path(folder)), code, follow_up)
            script = command[1] if command[0] == "-m" else Path(command[0]).name
            directory.write(summary, follow_up.environment, script, _ending(code))
        finally:
            follow_up.release()
            directory.close()
        _print(summary, code, out, settings.worker.profile.device_type)
    raise typer.Exit(shell_code(code) or (1 if summary.findings else 0))


def _summary(recording: Recording, code: int, follow_up: FollowUp) -> Summary:
    """Confirm the known defects, write the reproducers and look for fallbacks, until Ctrl-C."""
    judgements = list(recording.judgements)
    if recording.running and code and not was_stopped(code):
        kind, place = recording.running
        message = f"the script {_ending(code)} during this call"
        judgements.append(Judgement(kind=kind, place=place, status=Status.CRASH, message=message))
    summary = Summary(recording, judgements)
    with suppress(KeyboardInterrupt):
        summary = Summary(recording, [*map(follow_up.confirmed, judgements)])
        if summary.findings:
            _say(f"Shrinking {len(summary.findings)} finding(s); Ctrl-C writes the report at once.")
        for finding in summary.findings:
            follow_up.write_script(finding)
        if not was_stopped(code):
            follow_up.find_fallbacks(summary.entries)
    return summary


def _ending(code: int) -> str:
    return f"was ended by {signal_name(code)}" if code < 0 else f"exited with {code}"


def _print(summary: Summary, code: int, out: Path, device_type: str) -> None:
    lines = [
        f"conformance trace: the script {_ending(code)}, after {summary.calls} calls on the device",
        f"judged: {summary.judged} calls of {summary.signatures} signatures, "
        f"{summary.in_part} of them in part; findings: {len(summary.findings)}",
    ]
    if not summary.judged:
        lines.append(f"NOTHING WAS JUDGED: does the script compute on {device_type!r}?")
    for finding in summary.findings[:_MOST_SHOWN]:
        lines.append(f"FINDING: {finding.title}, in {finding.first.place}")
        ending = str(out / finding.repro) if finding.repro else finding.remark
        lines.append(textwrap.indent(f"{finding.first.message}\n{ending}".strip(), "    "))
    for finding in summary.known:
        names = ", ".join(met.defect for met in finding.first.defects)
        lines.append(f"known defect {names}: {finding.title}, in {finding.first.place}")
    if summary.first_nan and summary.first_nan[1].status is Status.PASS:
        entry, judgement = summary.first_nan
        lines.append(f"first NaN, as in the reference: {entry.kind.op}, in {judgement.place}")
    if summary.fallbacks:
        lines.append(
            f"ran on the CPU: {short_list([f'{op} ({n})' for op, n in summary.fallbacks])}"
        )
    lines.append(f"Report: {out / PAGE}")
    _say(without_control_codes("\n".join(lines)))
