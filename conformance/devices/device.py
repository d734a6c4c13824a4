"""Opens the device that a profile describes, and refuses hardware that it does not fit."""

from __future__ import annotations

import platform
from dataclasses import dataclass

import torch

from conformance.config.errors import ConfigError, suggestion
from conformance.config.profile import Profile, load_profile
from conformance.config.shipped import shipped
from conformance.devices.adapter import Adapter, set_switches
from conformance.devices.builds import builds
from conformance.devices.capabilities import capabilities
from conformance.devices.identity import require_intended_device
from conformance.devices.launch import absent, brief
from conformance.devices.silent_fallbacks import fallback_observers
from conformance.model import Environment

_BUILDS = {"cuda": "NVIDIA's CUDA", "hip": "AMD's ROCm", "xpu": "Intel's XPU"}


@dataclass(frozen=True)
class Device:
    """An opened device, with its profile and the environment that reports record for it."""

    profile: Profile
    torch_device: torch.device
    adapter: Adapter
    environment: Environment

    def is_healthy(self) -> bool:
        """Return whether the device still works. A device-side assert breaks all later calls."""
        try:
            self.adapter.synchronize()
            return bool(torch.ones(3).to(self.torch_device).cpu().tolist() == [1, 1, 1])
        except Exception:
            return False


def open_device(profile: Profile, index: int | None = None, local_rank: int = 0) -> Device:
    """Open the profile's device, after `launch`. Raises a one-sentence ConfigError if it is absent.

    Without an `index`, `local_rank` spreads a host's workers over the devices that have the same
    chip as device 0.
    """
    require_intended_device(profile)
    kind, adapter = profile.device_type, Adapter(profile.device_type)
    build = _build()
    if build and profile.hardware.build not in (None, build):
        raise _mismatch_error(profile, f"this torch was built for {_BUILDS[build]}", chip=None)
    if not adapter.is_available():
        raise absent(
            profile,
            f"torch.{kind}.is_available() is False in torch {torch.__version__}; "
            f"check the driver, and that this torch was built for {profile.name}",
        )
    count = adapter.count()
    if index and count and index >= count:
        raise absent(profile, f"there is no index {index} among its {count} device(s)")
    if index is None:
        alike = adapter.like_the_first()
        index = alike[local_rank % len(alike)]
    try:
        torch_device = torch.device(kind, index)
        adapter.select(index)
        tensor = torch.ones(1).to(torch_device)
        tensor.cpu()
    except Exception as error:
        raise absent(profile, f"a first tensor on it fails with {brief(error)}") from error
    chip = adapter.chip(index)
    if not profile.hardware.fits(chip):
        raise _mismatch_error(profile, f"the chip is {chip}", chip)
    _require_backend(profile)
    return Device(
        profile, torch_device, adapter, _environment(profile, adapter, index, chip, tensor)
    )


def _build() -> str | None:
    """Return the GPU platform that torch was built for. ROCm poses as CUDA, so it goes first."""
    return next((b for b in ("hip", "cuda", "xpu") if getattr(torch.version, b, None)), None)


def _mismatch_error(profile: Profile, reason: str, chip: str | None) -> ConfigError:
    """Return the error for a profile that does not fit, naming a shipped one that does."""

    def fits(other: Profile) -> bool:
        if chip is None:
            return other.hardware.build == _build()
        return other.device_type == profile.device_type and other.hardware.fits(chip)

    fitting = sorted(filter(lambda n: fits(load_profile(n)), shipped("device_profiles")), key=len)
    advice = f"; use --device={fitting[0]}" if fitting else ""
    return ConfigError(f"profile {profile.name!r} does not fit this machine: {reason}{advice}")


def _require_backend(profile: Profile) -> None:
    if profile.compile is None or profile.compile.backend == "inductor":
        return
    known = torch.compiler.list_backends(exclude_tags=())
    if profile.compile.backend not in known:
        raise ConfigError(
            f"profile {profile.name!r} names the compile backend {profile.compile.backend!r}, "
            f"which is not registered; {suggestion(profile.compile.backend, known)}"
        )


def _environment(
    profile: Profile, adapter: Adapter, index: int, chip: str, tensor: torch.Tensor
) -> Environment:
    return Environment(
        device_type=profile.device_type,
        chip=chip,
        torch=str(torch.__version__),
        torch_commit=getattr(torch.version, "git_version", None) or "",
        backend=profile.compile.backend if profile.compile else None,
        cpu_capability=torch.backends.cpu.get_cpu_capability(),
        os={"Darwin": "macos"}.get(platform.system(), platform.system().lower()),
        python=platform.python_version(),
        details=adapter.details(profile.details, index) | profile.distributed.details,
        switches=set_switches(profile.switches),
        lacks=adapter.lacks(index),
        cpu_fallback="never" if profile.device_type == "cpu" else profile.cpu_fallback,
        builds=builds(profile),
        capabilities=capabilities(profile, tensor),
        devices=adapter.count(),
        fallback_observers=fallback_observers(profile, torch.device(profile.device_type, index)),
    )
