"""Finds the device's torch.distributed backend, places its ranks, and connects them."""

from __future__ import annotations

import os
import sys

import torch.distributed as dist

from conformance.config.capabilities import OF_DISTRIBUTED
from conformance.config.errors import ConfigError, suggestion
from conformance.config.profile import Profile
from conformance.devices.torch_version import torch_is_at_least


def backend_of(profile: Profile) -> str | None:
    """Return the backend that the profile names, or else the device's own, if it has one."""
    if not dist.is_available():
        return None
    name = profile.distributed.backend
    if name is None:
        name = dist.Backend.default_device_backend_map.get(profile.device_type)
        return name if name and _serves(name, profile.device_type) else None
    if not _serves(name, profile.device_type):
        usable = [each for each in dist.Backend.backend_list if _serves(each, profile.device_type)]
        raise ConfigError(
            f"profile {profile.name!r} names the distributed backend {name!r}, which this torch "
            f"does not have for {profile.device_type}; {suggestion(name, usable)}"
        )
    return name


def _serves(backend: str, device_type: str) -> bool:
    device_types = dist.Backend.backend_capability.get(backend, ())
    return device_type in device_types and dist.is_backend_available(backend)


def absent_capabilities(profile: Profile) -> set[str]:
    """Return the capabilities of torch.distributed that PyTorch does not offer on the device."""
    backend = backend_of(profile)
    if backend is None or "distributed" in profile.unsupported_capabilities:
        return set(OF_DISTRIBUTED)
    lacked_by_gloo = {
        "send_recv": profile.device_type != "cpu",  # as the documentation's table of backends says
        "all_to_all": not torch_is_at_least(2, 13),
    }
    return {name for name, lacks in lacked_by_gloo.items() if lacks and backend == "gloo"}


def place_ranks(profile: Profile, ranks: int, devices: int, first: int) -> list[int] | None:
    """Return each rank's device index, starting at `first`, or None if there are too few."""
    may_share = profile.distributed.share_devices or profile.device_type == "cpu"
    if ranks > devices and not may_share:
        return None
    return [(first + rank) % devices for rank in range(ranks)]


def join_ranks(backend: str, folder: str, rank: int, size: int) -> dist.Store:
    """Start the default process group through a file in the folder, on the loopback interface."""
    loopback = {"linux": "lo", "win32": "Loopback Pseudo-Interface 1"}.get(sys.platform, "lo0")
    for library in ("GLOO", "NCCL", "HCCL"):
        os.environ[f"{library}_SOCKET_IFNAME"] = loopback
    os.environ.update(CCL_KVS_IFACE=loopback, FI_TCP_IFACE=loopback)
    # NCCL would otherwise use any network card, and listen on a fixed port.
    os.environ.update(NCCL_NET="Socket", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    store = dist.FileStore(os.path.join(folder, "store"), size)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    return store
