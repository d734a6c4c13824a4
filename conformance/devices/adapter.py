"""Queries a backend through whatever parts of the `torch.<device_type>` module it implements."""

from __future__ import annotations

import pkgutil
import platform
import subprocess
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import torch


def attempt(question: Callable[[], Any]) -> Any:
    """Return `question()`, or None if it raises. A new backend may lack or break any function."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return question()
    except Exception:
        return None


class Adapter:
    """Wraps `torch.<device_type>`, with a default for each function that the backend lacks."""

    def __init__(self, device_type: str) -> None:
        self._type = device_type
        self._module: Any = getattr(torch, device_type, None)
        self._can_synchronize = False

    def is_available(self) -> bool:
        """Return whether the device is available. If unknown, assume so until a tensor fails."""
        answer = attempt(lambda: self._module.is_available())
        return answer is None or bool(answer)

    def count(self) -> int | None:
        return attempt(lambda: int(self._module.device_count())) or None

    def like_the_first(self) -> list[int]:
        """List the indices of the devices with the same chip as device 0, which can share a run."""
        chips = [self.chip(index) for index in range(self.count() or 1)]
        return [index for index, chip in enumerate(chips) if chip == chips[0]]

    def select(self, index: int) -> None:
        if self._type != "cpu":
            attempt(lambda: self._module.set_device(index))
        self._can_synchronize = bool(attempt(lambda: [self._module.synchronize()]))

    def synchronize(self) -> None:
        """Wait for the device, so that an error in a kernel is raised for the call that made it."""
        if self._can_synchronize:
            self._module.synchronize()

    def chip(self, index: int) -> str:
        if self._type == "cpu":
            return _processor()
        name = (
            attempt(lambda: self._module.get_device_name(index))
            or attempt(lambda: self._module.get_device_name())
            or attempt(lambda: self._properties(index).name)
            or attempt(lambda: getattr(torch.backends, self._type).get_name())
        )
        return str(name or "unknown")

    def memory(self, index: int) -> int | None:
        """Return the free memory in bytes, or the total memory if the backend reports only that."""
        free = attempt(lambda: int(self._module.mem_get_info(index)[0]))
        return free or attempt(lambda: int(self._properties(index).total_memory))

    def release_memory(self) -> None:
        """Free the allocator's cached memory, so that other workers can use it."""
        attempt(lambda: self._module.empty_cache())

    def lacks(self, index: int) -> list[str]:
        """List which of bfloat16 and float64 the backend says that it does not support."""
        has = {
            "bfloat16": attempt(lambda: self._module.is_bf16_supported(including_emulation=False)),
            "float64": attempt(lambda: self._properties(index).has_fp64),
        }
        if has["bfloat16"] is None:
            has["bfloat16"] = attempt(lambda: self._module.is_bf16_supported())
        return [dtype for dtype, answer in has.items() if answer is not None and not answer]

    def details(self, queries: Mapping[str, str], index: int) -> dict[str, str]:
        """Evaluate the profile's `details` queries, such as the driver's version."""
        return {
            name: str(self._answer(query, index) or "unknown") for name, query in queries.items()
        }

    def _answer(self, query: str, index: int) -> Any:
        path, is_call, argument = query.removesuffix(")").partition("(")

        def answer() -> Any:
            root, *attributes = path.split(".")
            if root == "properties":
                found = reduce(getattr, attributes, self._properties(index))
            else:
                found = pkgutil.resolve_name(path)
            return found(*filter(None, [argument])) if is_call else found

        return attempt(answer)

    def _properties(self, index: int) -> Any:
        return self._module.get_device_properties(index)


def set_switches(switches: Mapping[str, Any]) -> dict[str, str]:
    """Set each dotted attribute, and return the value read back, or `absent` if it is missing."""

    def setting(name: str, value: Any) -> str:
        path, _, attribute = name.rpartition(".")
        owner = attempt(lambda: pkgutil.resolve_name(path))
        if attempt(lambda: getattr(owner, attribute)) is None:
            return "absent"
        attempt(lambda: setattr(owner, attribute, value))
        return str(attempt(lambda: getattr(owner, attribute)))

    return {name: setting(name, value) for name, value in switches.items()}


def nvidia_compute_capability() -> str:
    """Return the current GPU's compute capability as a version, such as 9.0."""
    return ".".join(map(str, torch.cuda.get_device_capability()))


def nvidia_driver() -> str:
    """Return the NVIDIA driver's version from nvidia-smi. torch has no public query for it."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.check_output(command, text=True, timeout=30).split()[0]


def amd_driver() -> str:
    return Path("/sys/module/amdgpu/version").read_text().strip()


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
