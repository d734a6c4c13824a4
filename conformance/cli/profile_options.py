"""The options `--device` and `--profile`, and the settings that follow from them."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from conformance.config.profile import AUTO, Profile, load_profile
from conformance.config.settings import DEFAULT_TIMEOUT, RunSettings, WorkerSettings
from conformance.config.skiplist import listed_defects_for, read_waivers
from conformance.runner.autodetect import parse_device, shipped_profile

_SECONDS_TO_SHRINK = 600  # for each worker

DeviceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A shipped profile; by default cpu.")
]
ProfileOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A profile of your own.")]


def chosen_profile(device: str | None, profile: Path | None) -> Profile:
    """Load the profile that the two options name. With neither, that is the CPU's."""
    name, _ = parse_device(device or (AUTO if profile else "cpu"))
    return load_profile(name, profile) if profile else shipped_profile(name)


def run_settings(profile: Profile, device: str, out: Path) -> RunSettings:
    """Return the settings of a command that runs on the device, with the shipped waivers."""
    return RunSettings(
        worker=WorkerSettings(
            profile=profile, folder=profile.folder, index=parse_device(device)[1]
        ),
        out=out,
        entries=read_waivers(profile),
        waivers=True,
        nondeterministic=listed_defects_for(profile),
        exact=False,
        timeout=DEFAULT_TIMEOUT,
        shrink_time=_SECONDS_TO_SHRINK,
        shard=None,
        resume=False,
    )
