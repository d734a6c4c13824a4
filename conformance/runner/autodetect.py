"""Parses --device, and picks the shipped profile that fits the machine."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from conformance.config.errors import ConfigError
from conformance.config.profile import AUTO, Profile, load_profile
from conformance.config.settings import WorkerSettings
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import WorkerLostError

if TYPE_CHECKING:
    from conformance.devices.device import Device

_CANDIDATES = ("npu", "npu-a5", "cuda", "rocm", "xpu", "mps")


def parse_device(text: str) -> tuple[str, int | None]:
    """Split NAME or NAME:INDEX into the name and the index."""
    name, colon, index = text.strip().partition(":")
    if not name or (colon and not (index.isdecimal() and len(index) < 5)):
        raise ConfigError(f"--device takes NAME or NAME:INDEX, not {text!r}")
    return name, int(index) if colon else None


def shipped_profile(name: str) -> Profile:
    """Load the shipped profile of that name, or detect one if the name is `auto`."""
    return load_profile(_detected() if name.lower() == AUTO else name)


@cache
def _detected() -> str:
    """Detect the profile in a worker, so that this process never loads a backend."""
    worker = WorkerProcess(WorkerSettings(profile=load_profile("cpu")))
    try:
        name, refusal = worker.call(f"{__name__}:first_that_fits")
    except WorkerLostError as lost:
        name, refusal = "", str(lost)
    finally:
        worker.stop()
    if refusal:
        raise ConfigError(f"--device=auto cannot choose: {refusal} (--device=cpu tests the CPU)")
    return str(name)


def first_that_fits(_: Device, __: None) -> tuple[str, str]:
    """Return the name of the first profile whose device opens, and an error or "".

    This runs in a worker. If no device opens, the name is "cpu". The error is set if a backend is
    installed but broken, which must not end as a green run on the CPU.
    """
    from conformance.devices.adapter import Adapter
    from conformance.devices.device import open_device
    from conformance.devices.launch import launch

    refusal = ""
    for profile in map(load_profile, _CANDIDATES):
        if not all(map(find_spec, profile.imports)):
            continue
        try:
            launch(profile)
            if Adapter(profile.device_type).is_available():
                open_device(profile)
                return profile.name, ""
        except ConfigError as error:
            refusal = refusal or str(error)
    return "cpu", refusal
