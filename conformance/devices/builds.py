"""Identifies the loaded build of each of the backend's packages, by version and SHA-256 digest."""

from __future__ import annotations

import csv
import os
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import ModuleType

import torch

from conformance.config.profile import Profile
from conformance.devices.fingerprint import Recorded, digest_of

_NATIVE = r"\.(?:so(?:\.\d+)*|pyd|dll|dylib)"
_KERNELS = r"\.(?:spv|cubin|fatbin|ptx|hsaco|co|metallib|metal|cl|o)"
# Only code counts, since a backend may keep logs and caches in its folder.
_CODE = re.compile(rf"(?:\.py|{_NATIVE}|{_KERNELS})$")
_LIBRARY = re.compile(f"{_NATIVE}$")
_NO_CODE = ("__pycache__", "include")
_DIGITS = 16


def builds(profile: Profile) -> dict[str, str]:
    """Describe torch, and each package that the profile loads or that registers the device."""
    found = {}
    covered: set[Path] = set()
    for package in _packages(profile):
        distribution = _distribution(package)
        recorded = _recorded_libraries(distribution) if distribution else {}
        files = {name: entry.path for name, entry in recorded.items()} | _files(package)
        if distribution is None and not hasattr(package, "__path__"):
            files |= _neighbours(package)
        version = distribution.version if distribution else vars(package).get("__version__")
        found[package.__name__] = _described(version, digest_of(files, recorded))
        covered.update(path.resolve() for name, path in files.items() if _LIBRARY.search(name))
    for library in map(Path, sorted(torch.ops.loaded_libraries)):
        if library.is_file() and library.resolve() not in covered:
            found[library.name] = _described(None, digest_of({library.name: library}, {}))
    return dict(sorted(found.items()))


def defining_module(device_type: str) -> str | None:
    """Return the name of the module that implements `torch.<device_type>`, if there is one."""
    module = getattr(torch, device_type, None)
    if isinstance(module, ModuleType):
        return module.__name__
    return None if module is None else getattr(module, "__module__", None)


def _described(version: object, digest: str) -> str:
    return f"{version or 'unversioned'} sha256:{digest[:_DIGITS]}"


def _packages(profile: Profile) -> list[ModuleType]:
    names = ["torch", *profile.imports, (profile.setup or "").partition(":")[0]]
    names.append(defining_module(profile.device_type) or "")
    names += [each.module for each in metadata.entry_points(group="torch.backends")]
    if profile.compile:
        named = metadata.entry_points(group="torch_dynamo_backends", name=profile.compile.backend)
        names += [each.module for each in named]
    names = [name for name in names if name.partition(".")[0] not in sys.stdlib_module_names]
    packages = {package.__name__: package for package in map(_package_of, names) if package}
    return list(packages.values())


def _package_of(name: str) -> ModuleType | None:
    """Find the outermost loaded package that has a file, and so is not a namespace package."""
    parts = name.split(".")
    modules = (sys.modules.get(".".join(parts[: n + 1])) for n in range(len(parts)))
    return next((module for module in modules if getattr(module, "__file__", None)), None)


def _root(package: ModuleType) -> Path:
    """Find the entry of sys.path that the package was loaded from."""
    depth = package.__name__.count(".") + (1 if hasattr(package, "__path__") else 0)
    return Path(str(package.__file__)).absolute().parents[depth]


def _distribution(package: ModuleType) -> metadata.Distribution | None:
    """Find the package's distribution. `packages_distributions` would take most of a second."""
    name, root = package.__name__, _root(package)
    for namesake in metadata.distributions(name=name):
        is_editable = '"editable"' in (namesake.read_text("direct_url.json") or "")
        if is_editable or Path(str(namesake.locate_file(""))).absolute() == root:
            return namesake
    file = Path(str(package.__file__)).absolute()
    line = f"\n{file.relative_to(root).as_posix()},"
    for candidate in metadata.distributions(path=[str(root)]):
        if line in "\n" + (candidate.read_text("RECORD") or ""):
            return candidate
    for candidate in metadata.distributions():
        extensions = candidate.entry_points.select(group="torch.backends")
        provided = (candidate.read_text("top_level.txt") or "").split()
        if name in (*provided, *(each.module.partition(".")[0] for each in extensions)):
            return candidate
    return None


def _recorded_libraries(distribution: metadata.Distribution) -> dict[str, Recorded]:
    """List the native libraries that were installed with a package, some of them outside it."""
    lines = (distribution.read_text("RECORD") or "").splitlines()
    wanted = [line for line in lines if re.search(f'{_NATIVE}"?,|-info/RECORD,', line)]
    rows = {row[0]: row[1:] for row in csv.reader(wanted) if len(row) == 3}
    paths = {name: Path(str(distribution.locate_file(name))) for name in rows}
    record = next((path for name, path in paths.items() if name.endswith("/RECORD")), None)
    return {
        name: Recorded(paths[name], checksum, size, record)
        for name, (checksum, size) in rows.items()
        if _LIBRARY.search(name)
    }


def _files(package: ModuleType) -> dict[str, Path]:
    """List the package's code, under names that do not depend on where it is installed."""
    if not hasattr(package, "__path__"):
        path = Path(str(package.__file__))
        return {path.name: path}
    prefix = package.__name__.replace(".", "/")
    return {name: path for folder in package.__path__ for name, path in _walk(folder, prefix)}


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, Path]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NO_CODE and name[0] != "."]
        inner = parent[len(folder) :].replace(os.sep, "/")
        for name in filter(_CODE.search, names):
            yield f"{prefix}{inner}/{name}", Path(parent, name)


def _neighbours(module: ModuleType) -> dict[str, Path]:
    """List the modules and libraries that a single-file module may have loaded from its folder."""
    folder = Path(str(module.__file__)).absolute().parent
    names = {path.name.partition(".")[0] for path in folder.glob("*")}
    files = {path.name: path for path in folder.glob("*") if _LIBRARY.search(path.name)}
    for neighbour in map(_package_of, sorted(names - {"conformance", "conftest"})):
        if neighbour and _root(neighbour) == folder and not _distribution(neighbour):
            files |= _files(neighbour)
    return files
