"""The command `conformance probe`."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from conformance.cli.errors import usage_errors
from conformance.config.errors import ConfigError
from conformance.config.profile import AUTO, Profile, inherit, load_profile
from conformance.config.settings import WorkerSettings
from conformance.config.shipped import shipped
from conformance.probe.survey import survey
from conformance.probe.writer import UNNAMED, profile_text
from conformance.runner.autodetect import parse_device, shipped_profile
from conformance.system.shell import quote, users_shell
from conformance.system.signals import sigterm_as_interrupt


def probe(
    device: Annotated[
        str, typer.Option(metavar="NAME", help="A shipped profile, or any device type of torch.")
    ],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", show_default=False)],
    imports: Annotated[
        list[str] | None,
        typer.Option(
            "--import", metavar="MODULE", help="Import this module to load the backend. Repeatable."
        ),
    ] = None,
    setup: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Call this to set the backend up.")
    ] = None,
    compile_backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="By default inductor, and aot_eager if that fails."),
    ] = None,
) -> None:
    """Measure a device, and write its profile."""
    with usage_errors():
        name, index = parse_device(device)
        head = _head(name, imports or [], setup)
        profile = _profile(head)
        _require_writable(out)
        usual = profile.compile.backend if profile.compile else "inductor"
        backends = [compile_backend] if compile_backend else [usual, "aot_eager"]
        settings = WorkerSettings(
            profile=profile, folder=out.resolve().parent, index=index, probing=True
        )
        with sigterm_as_interrupt():
            found = survey(settings, backends, lambda step: typer.echo(f"{step}...", err=True))
        text = profile_text(head, found)
        _write(out, text)
    typer.echo(text)
    if UNNAMED in text:
        typer.echo("Some behaviour matches no named convention; the profile marks where.")
    if found.unmeasured:
        typer.echo(f"Interrupted. {out} has what was measured, and marks the rest.")
    options = f"--conformance-profile={quote(str(out), users_shell())} --conformance-level=smoke"
    typer.echo(f"Next: pytest --device={profile.name} {options}")
    raise typer.Exit(2 if found.unmeasured else 0)


def _head(name: str, imports: list[str], setup: str | None) -> dict[str, Any]:
    """Return the first keys of the new profile, which say how to start the backend.

    If a shipped profile has that name, the new one extends it, and so keeps its waivers and setup.
    """
    head: dict[str, Any] = {"schema": 1, "name": name, "device_type": name}
    if name.lower() in (AUTO, *shipped("device_profiles")):
        parent = shipped_profile(name)
        head = {"schema": 1, "name": parent.name, "extends": parent.name}
        imports = imports and [*dict.fromkeys([*parent.imports, *imports])]
    return head | {key: value for key, value in (("imports", imports), ("setup", setup)) if value}


def _profile(head: dict[str, Any]) -> Profile:
    try:
        profile = Profile.model_validate(head | {"schema": "1"})
    except ValidationError as error:
        raise ConfigError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    return inherit(profile, load_profile(profile.extends)) if profile.extends else profile


def _require_writable(out: Path) -> None:
    """Raise a ConfigError now, so that a bad path does not waste the measurements."""
    if out.is_dir() or not os.access(out.resolve().parent, os.W_OK):
        raise ConfigError(f"cannot write the file {out}; does its directory exist?")


def _write(out: Path, text: str) -> None:
    """Write the profile, and keep a different file that was there as a numbered backup."""
    try:
        if out.is_file() and out.read_bytes() != text.encode():
            names = (out.with_name(f"{out.name}.{n}.bak") for n in itertools.count(1))
            backup = out.replace(next(name for name in names if not name.exists()))
            typer.echo(f"The earlier {out} is kept as {backup}", err=True)
        out.write_bytes(text.encode())
    except OSError as error:
        raise ConfigError(f"cannot write {out}: {error.strerror}") from None
