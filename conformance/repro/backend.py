"""The lines of a script that start the backend as the profile does."""

from __future__ import annotations

import os
import re
from importlib import metadata
from typing import Any

from conformance.certificate.privacy import Scrubber
from conformance.devices.device import Device
from conformance.devices.launch import AUTOLOAD

_SECRET = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)KEY($|_)", re.IGNORECASE)


def variables(device: Device, configuration: str) -> list[str]:
    """Return the lines that set the environment. They must come before `import torch`."""
    settings = device.profile.variables(configuration)
    if AUTOLOAD in os.environ and metadata.entry_points(group="torch.backends"):
        settings.setdefault(AUTOLOAD, os.environ[AUTOLOAD])
    return [
        f"# Also set {name!r}, as the profile does."
        if _SECRET.search(name)
        else f"os.environ[{name!r}] = {_setting(value)}"
        for name, value in settings.items()
    ]


def imports(device: Device) -> list[str]:
    profile = device.profile
    owners = [name.partition(".")[0] for name in _switches(device)]
    modules = ["torch", *profile.imports, (profile.setup or "torch").partition(":")[0], *owners]
    return [f"import {module}" for module in dict.fromkeys(modules)]


def start(device: Device, index: int | None) -> list[str]:
    """Return the lines that run the profile's set-up, set its switches and define `device`."""
    profile = device.profile
    place = profile.device_type if index is None else f"{profile.device_type}:{index}"
    return [
        *([f"{profile.setup.replace(':', '.')}()"] if profile.setup else []),
        *(f"{name} = {_setting(value)}" for name, value in _switches(device).items()),
        f"device = torch.device({place!r})",
    ]


def compile_arguments(device: Device) -> list[str]:
    settings = device.profile.compile
    assert settings is not None
    options = ", ".join(f"{key!r}: {_setting(value)}" for key, value in settings.options.items())
    return [f"backend={settings.backend!r}", *([f"options={{{options}}}"] if options else [])]


def _switches(device: Device) -> dict[str, Any]:
    """Return the profile's switches that this release of torch has, and that took effect."""
    read = device.environment.switches
    return {name: v for name, v in device.profile.switches.items() if read[name] == str(v)}


def _setting(value: Any) -> str:
    """Return a setting as source. The user's home and name become those of the script's reader."""
    shown = Scrubber().paths(value) if isinstance(value, str) else value
    if shown == value:
        return repr(value)
    home, user = ("USERPROFILE", "USERNAME") if os.name == "nt" else ("HOME", "USER")
    template = shown.replace("~", f"${{{home}}}").replace("<user>", f"${{{user}}}")
    return f"os.path.expandvars({template!r})"
