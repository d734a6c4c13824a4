"""Refuses a profile that would test the CPU only because its `device_type` was forgotten."""

from __future__ import annotations

import re
from functools import partial
from importlib import metadata

import torch

from conformance.config.errors import ConfigError
from conformance.config.profile import Profile, load_profile
from conformance.config.shipped import shipped
from conformance.devices.adapter import attempt
from conformance.devices.builds import defining_module

# The device types that work only once some package has registered them.
_REGISTERED_LATER = ("privateuseone", "xla", "lazy", "hpu", "mtia", "ipu", "maia", "ve", "vulkan")


def require_intended_device(profile: Profile) -> None:
    """Raise a ConfigError if the profile inherits the CPU, yet points to another device."""
    if profile.device_type != "cpu" or not profile.inherits_device_type:
        return
    if kind := _registered_type(profile):
        sign = f"its imports or its setup register the device {kind!r}"
    elif kind := _named_type(profile.name.lower()):
        sign = "its name is that of another device"
    else:
        return
    raise ConfigError(
        f"profile {profile.name!r} would test the CPU, whose `device_type` it inherits, but "
        f"{sign}; write `device_type: {kind}` in it, or `device_type: cpu` if you mean the CPU"
    )


def _registered_type(profile: Profile) -> str | None:
    if not (profile.imports or profile.setup):
        return None
    for name in _REGISTERED_LATER:
        # A backend renames privateuseone, and a release of torch may drop a type.
        kind = getattr(attempt(partial(torch.device, name)), "type", name)
        module = defining_module(kind)
        has_foreign_module = module is not None and module.partition(".")[0] != "torch"
        if kind != name or has_foreign_module:
            return kind
        if attempt(partial(torch.empty, 1, device=kind)) is not None:
            return kind
    return None


def _named_type(name: str) -> str | None:
    if name in shipped("device_profiles"):
        kind = load_profile(name).device_type
        return None if kind == "cpu" else kind
    # An extension that torch loads by itself needs no `imports`, and is not loaded for the CPU.
    extensions = metadata.entry_points(group="torch.backends")
    words = {word for each in extensions for word in re.split(r"[._]", each.module.lower())}
    is_device = name in words - {"torch", "cpu"} or attempt(lambda: torch.device(name))
    return name if is_device else None
