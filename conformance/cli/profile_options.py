"""The options `--device` and `--profile`, for the commands that need a profile but no device."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from conformance.config.profile import AUTO, Profile, load_profile
from conformance.runner.autodetect import parse_device, shipped_profile

DeviceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A shipped profile; by default cpu.")
]
ProfileOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A profile of your own.")]


def chosen_profile(device: str | None, profile: Path | None) -> Profile:
    """Load the profile that the two options name. With neither, that is the CPU's."""
    name, _ = parse_device(device or (AUTO if profile else "cpu"))
    return load_profile(name, profile) if profile else shipped_profile(name)
