"""Sets up the environment and imports torch, so that only the profile's backend is loaded."""

from __future__ import annotations

import getpass
import importlib
import os
import pkgutil
import sys
import tempfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from conformance.config.errors import ConfigError
from conformance.config.profile import Profile
from conformance.system.machine import processors

AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_CACHE = "TORCHINDUCTOR_CACHE_DIR"
# These are part of torch, or their profile imports them, so they need no autoloaded extension.
_SELF_CONTAINED = ("cpu", "cuda", "xpu", "mps", "lazy", "npu")
_ADVICE = {
    "libhccl": "torch-npu needs Huawei's CANN toolkit: install it, and source its set_env.sh",
    "libascend": "torch-npu needs Huawei's CANN toolkit: install it, and source its set_env.sh",
    "Two accelerators": "torch-npu needs a CPU build of torch",
    "backend extension": f"uninstall that extension, or set {AUTOLOAD}=0",
    "No module named": "is the backend installed?",
}


def prepare(profile: Profile, configuration: str = "", local_size: int = 1) -> None:
    """Set the environment variables that torch and the backend read as they load."""
    os.environ.update(profile.variables(configuration))
    if configuration:
        # Inductor's cache key ignores a vendor's settings, so each configuration needs its own
        # cache.
        os.environ[_CACHE] = str(_cache_folder() / f"conformance-{configuration}")
    if profile.device_type in _SELF_CONTAINED:
        load_no_extensions()
    if local_size > 1:
        _default_to(_share_of_the_host(local_size, profile.device_type))


def launch(profile: Profile, configuration: str = "", local_size: int = 1) -> None:
    """Import torch and the backend, or raise a ConfigError of one sentence."""
    prepare(profile, configuration, local_size)
    for package in profile.same_release_as_torch:
        _require_same_release(profile, package)
    for name in ("torch", *profile.imports):
        try:
            importlib.import_module(name)
        except Exception as error:
            raise absent(profile, f"`import {name}` fails with {brief(error)}") from error
    if profile.setup:
        try:
            pkgutil.resolve_name(profile.setup)()
        except Exception as error:
            raise absent(profile, f"its setup {profile.setup} fails with {brief(error)}") from error


def load_no_extensions() -> None:
    """Keep a broken extension, such as torch-npu without CANN, from breaking `import torch`."""
    if "torch" not in sys.modules:
        _default_to({AUTOLOAD: "0"})


def absent(profile: Profile, reason: str) -> ConfigError:
    """Return the error that says why the profile's device is not available."""
    return ConfigError(f"device {profile.name!r} is not available: {reason}")


def brief(error: BaseException) -> str:
    """Summarise an exception on one line, with its root cause and any known remedy."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    lines = dict.fromkeys(str(e).strip().partition("\n")[0][:200] for e in (error, chain[-1]))
    text = "; ".join(lines)
    advice = next((f"; {advice}" for sign, advice in _ADVICE.items() if sign in text), "")
    return f"{type(error).__name__} ({text}){advice}"


def _share_of_the_host(local_size: int, device_type: str) -> dict[str, str]:
    """Return the environment variables that divide the CPU cores among `local_size` workers."""
    share = max(1, processors() // local_size)
    # Two threads at least, so that the parallel kernels are tested as with one worker.
    threads = min(processors(), max(2, share))
    variables = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    # For Triton, any number above one starts a pool of processes that each load torch. That pool
    # fails on Windows, where Inductor keeps to one thread unless this variable is set.
    if sys.platform != "win32":
        variables["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads if device_type == "cpu" else share)
    return variables


def _default_to(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)


def _cache_folder() -> Path:
    if _CACHE in os.environ:
        return Path(os.environ[_CACHE])
    user = os.getuid() if sys.platform != "win32" else getpass.getuser()
    return Path(tempfile.gettempdir(), f"torchinductor_{user}")


def _require_same_release(profile: Profile, package: str) -> None:
    """Raise a ConfigError unless the package is of the same release as torch.

    This is checked before the import, because importing a mismatched IPEX ends the process.
    """
    try:
        theirs, torch = (Version(metadata.version(name)) for name in (package, "torch"))
    except metadata.PackageNotFoundError:
        return  # the import will report the missing package
    if theirs.release[:2] != torch.release[:2]:
        needed = f"{theirs.major}.{theirs.minor}"
        reason = f"{package} {theirs} needs torch {needed}, and this is torch {torch}"
        raise absent(profile, f"{reason}; install the same release of both")
