"""Reads a vendor's list of kernels, and tells which calls it sends to the CPU."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import yaml

from tools.fallbacks.trace import Chain

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_COMPOSITE = "CompositeImplicitAutograd"


@dataclass(frozen=True)
class Overload:
    """An entry of PyTorch's native_functions.yaml."""

    kernels: dict[str, str]  # by dispatch key
    delegate: str | None  # the out= overload whose kernel a structured operator runs

    @property
    def is_composite(self) -> bool:
        return any(key.startswith("Composite") for key in self.kernels)

    @property
    def is_portable(self) -> bool:
        """Whether a GPU runs the code that the trace saw on the CPU."""
        if "CPU" not in self.kernels:
            return self.is_composite
        return self.kernels["CPU"] == self.kernels.get("CUDA")


@cache
def _overloads() -> dict[str, Overload]:
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    found = {}
    for entry in yaml.load(text, _LOADER):
        delegate = entry.get("structured_delegate")
        ufunc = {"CPU": "cpu", "CUDA": "cuda"} if "ufunc_inner_loop" in entry else {}
        table = entry.get("dispatch", {} if delegate or ufunc else {_COMPOSITE: ""})
        kernels = {key.strip(): name for keys, name in table.items() for key in keys.split(",")}
        found[_name_of(entry["func"])] = Overload(kernels | ufunc, delegate)
    return found


def _name_of(schema: str) -> str:
    return schema.partition("(")[0]


def _resolved(name: str) -> tuple[set[str], Overload]:
    """Give the names under which a backend may register the overload, and PyTorch's entry."""
    # Those that PyTorch generates are not in its file, and are all composite.
    entry = _overloads().get(name, Overload({_COMPOSITE: ""}, None))
    if entry.delegate:
        return {name, entry.delegate}, _overloads()[entry.delegate]
    return {name}, entry


@dataclass(frozen=True)
class ListOfFallbacks:
    """A backend inside PyTorch, which shares its portable code and lists what runs on the CPU."""

    names: frozenset[str]

    def fallback_in(self, chain: Chain) -> str | None:
        """Return the first overload in the call chain that runs on the CPU, if any."""
        for name in chain:
            names, entry = _resolved(name)
            if names & self.names:
                return name
            if not entry.is_portable:
                break
        return None


@dataclass(frozen=True)
class ListOfKernels:
    """A backend outside PyTorch, which lists its kernels and runs all others on the CPU."""

    names: frozenset[str]

    def fallback_in(self, chain: Chain) -> str | None:
        """Return the first overload in the call chain that runs on the CPU, if any."""
        for name in chain:
            names, entry = _resolved(name)
            if names & self.names:
                break
            if "CPU" in entry.kernels:
                # A kernel that CUDA lacks too is one that PyTorch picks only for CPU tensors.
                return name if "CUDA" in entry.kernels and not entry.is_composite else None
        return None


Backend = ListOfFallbacks | ListOfKernels


def read_backend(path: Path) -> Backend:
    """Read one of the lists that `--help` names. Raise a ValueError for any other file."""
    text = path.read_text("utf-8")
    backend: Backend
    if path.suffix == ".yaml":
        backend = ListOfKernels(frozenset(_ascend_kernels(text)))
    elif path.suffix == ".txt":
        backend = ListOfFallbacks(frozenset(text.split()))
    else:
        code = re.sub(r"//.*", "", text)
        intel = "".join(re.findall(r"fallback_list = \{([^}]*)\}", code))
        apple = re.findall(r'impl\("([\w.]+)",[^;]*&mps_fallback', code)
        backend = ListOfFallbacks(frozenset([*re.findall(r'"([\w.]+)"', intel), *apple]))
    if not backend.names:
        raise ValueError("it has no list of ATen overloads")
    return backend


def _ascend_kernels(text: str) -> list[str]:
    try:
        document = yaml.load(text, _LOADER)
        entries = [*document["supported"], *(document.get("autograd") or ())]
        return [_name_of(each if isinstance(each, str) else each["func"]) for each in entries]
    except (yaml.YAMLError, KeyError, TypeError):
        raise ValueError("it has no list of ATen overloads under `supported`") from None
