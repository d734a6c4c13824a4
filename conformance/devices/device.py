"""Starts the device that a profile describes, and gathers the facts about it."""

from __future__ import annotations

import importlib
import pkgutil
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from conformance.config.errors import ConfigError, suggestion
from conformance.config.profile import Profile
from conformance.model import Environment


@dataclass(frozen=True)
class Device:
    profile: Profile
    place: torch.device
    environment: Environment
    count: int  # of such devices on this host
    memory: int | None  # in bytes

    def is_healthy(self) -> bool:
        """Whether it still works after an error. A device-side assert spoils all later calls."""
        try:
            return bool(torch.ones(3).to(self.place).clone().cpu().tolist() == [1, 1, 1])
        except Exception:
            return False


def open_device(
    profile: Profile, index: int | None = None, seat: int = 0, seats: int = 1
) -> Device:
    """Raises a ConfigError of one sentence if the device is not there.

    The processes that share a host sit in seats, and without an index spread over its devices.
    """
    _start_backend(profile)
    module = getattr(torch, profile.device_type, None)
    _require_present(profile, module, index)
    count = max(module.device_count(), 1) if hasattr(module, "device_count") else 1
    try:
        place = torch.device(profile.device_type, seat % count if index is None else index)
        if hasattr(module, "set_device") and place.type != "cpu":
            module.set_device(place.index)  # type: ignore[union-attr]
        torch.ones(1).to(place).cpu()
    except Exception as error:
        raise _absent(profile, f"a first tensor on it fails with {_brief(error)}") from error
    _require_backend(profile)
    return Device(profile, place, _environment(profile, module, place), count, None)


def _start_backend(profile: Profile) -> None:
    for name in profile.imports:
        try:
            importlib.import_module(name)
        except Exception as error:
            reason = f"`import {name}` fails with {_brief(error)}; is the backend installed?"
            raise _absent(profile, reason) from error
    if profile.setup:
        try:
            pkgutil.resolve_name(profile.setup)()
        except Exception as error:
            raise _absent(
                profile, f"its setup {profile.setup} fails with {_brief(error)}"
            ) from error


def _require_present(profile: Profile, module: Any, index: int | None) -> None:
    kind = profile.device_type
    if hasattr(module, "is_available") and not module.is_available():
        raise _absent(
            profile,
            f"torch.{kind}.is_available() is False in torch {torch.__version__}; "
            f"check the driver, and that this torch was built for {profile.name}",
        )
    if index and hasattr(module, "device_count") and index >= module.device_count():
        count = module.device_count()
        raise _absent(profile, f"there is no index {index} among its {count} device(s)")


def _require_backend(profile: Profile) -> None:
    if profile.compile is None or profile.compile.backend == "inductor":
        return
    known = torch.compiler.list_backends(exclude_tags=())
    if profile.compile.backend not in known:
        raise ConfigError(
            f"profile {profile.name!r} names the compile backend {profile.compile.backend!r}, "
            f"which is not registered; {suggestion(profile.compile.backend, known)}"
        )


def _absent(profile: Profile, reason: str) -> ConfigError:
    return ConfigError(f"device {profile.name!r} is not available: {reason}")


def _brief(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__} ({first_line[:200]})"


def _environment(profile: Profile, module: Any, place: torch.device) -> Environment:
    builds = {name: getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu")}
    return Environment(
        device_type=profile.device_type,
        chip=_chip(module, place),
        torch=str(torch.__version__),
        backend=profile.compile.backend if profile.compile else None,
        cpu_capability=torch.backends.cpu.get_cpu_capability(),
        os={"Darwin": "macos"}.get(platform.system(), platform.system().lower()),
        python=platform.python_version(),
        details={name: str(version) for name, version in builds.items() if version},
    )


def _chip(module: Any, place: torch.device) -> str:
    if hasattr(module, "get_device_name"):
        return str(module.get_device_name(place.index))
    if place.type != "cpu":
        return "unknown"
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
