"""Finds the module, the line and the step of a call, by reading the stack.

Hooks on the modules or the optimizer would be simpler, but they change what torch.compile captures.
"""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

import conformance
from conformance.devices import torch_private
from conformance.tracing.journal import Journal, Place, Site

_START = Path.cwd()  # the script may leave it, or remove it
_MOST_NODES = 2**16  # of autograd, whose forward calls are remembered
_MARK = "<counted by the tracer>"  # put among a frame's locals, since its id will be used again
_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        *(Path(package.__file__ or "").parent for package in (torch, conformance)),
    )
)
_NETWORKS = Path(conformance.__file__).parent / "checks" / "models"  # they stand for a script


class Position(NamedTuple):
    """A `Place` as numbers, which are cheap enough to make for every call."""

    site: int
    step: int
    forward_pass: int


class Locator:
    """Says where the code that is running now stands in the script."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._numbers: dict[tuple[str, str, str], int] = {}
        self._sites: dict[int, Site] = {}
        self._forward: OrderedDict[int, tuple[str, str]] = OrderedDict()
        self._paths = WeakIdKeyDictionary()  # for each outermost module, its parts' paths by id
        self._calls = WeakIdKeyDictionary()
        self._steps = self._passes = 0
        self._node: tuple[str, str] | None = None

    @contextmanager
    def running(self, node: torch.fx.Node) -> Iterator[None]:
        """Give the block's calls the module and the line from which Dynamo captured the node."""
        self._node = origin_of(node)
        try:
            yield
        finally:
            self._node = None

    def position(self) -> Position:
        modules, optimizer, line = _stack()
        if modules:
            self._passes = max(self._passes, self._calls_of(modules[-1]))
        if optimizer:
            self._steps = max(self._steps, self._calls_of(optimizer))
        module, phase = self._path([frame.f_locals["self"] for frame in modules]), "forward"
        if optimizer and not modules:
            module, phase = type(optimizer.f_locals["self"]).__name__, "optimizer"
        if self._node:
            module, line = self._node[0] or module, self._node[1] or line
        if (node := torch_private.backward_number()) is not None:
            (module, line), phase = self._forward.get(node, (module, line)), "backward"
        else:
            self._forward.setdefault(torch_private.forward_number(), (module, line))
            if len(self._forward) > _MOST_NODES:
                self._forward.popitem(last=False)
        step = self._steps if optimizer else self._steps + 1
        return Position(self._number(module, line, phase), step, self._passes)

    def note_autograd(self) -> None:
        """Remember where the newest node of autograd was made, for the calls of its backward."""
        if torch_private.forward_number() not in self._forward:
            self.position()

    def place(self, position: Position) -> Place:
        site = self._sites[position.site]
        return Place(site=site, step=position.step, forward_pass=position.forward_pass)

    def _number(self, module: str, line: str, phase: str) -> int:
        if (module, line, phase) not in self._numbers:
            site = Site(module=module, line=line, phase=phase)
            number = self._journal.add_site(site)
            self._sites[number], self._numbers[module, line, phase] = site, number
        return self._numbers[module, line, phase]

    def _calls_of(self, frame: FrameType) -> int:
        """Return how often the model or the optimizer of this frame has been called."""
        names = frame.f_locals
        if _MARK not in names:
            names[_MARK] = self._calls[names["self"]] = self._calls.get(names["self"], 0) + 1
        return names[_MARK]

    def _path(self, modules: list[torch.nn.Module]) -> str:
        """Name the innermost of the modules by its path in the outermost, and by its class."""
        if not modules:
            return ""
        root = modules[-1]
        if root not in self._paths:
            self._paths[root] = {id(root): ""}
            with suppress(TypeError):  # torch cannot list modules that have no hash
                for name, module in root.named_modules():
                    self._paths[root][id(module)] = name.removeprefix("_orig_mod").lstrip(".")
        paths = self._paths[root]
        path = next(paths[id(module)] for module in modules if id(module) in paths)
        name = type(modules[0]).__name__
        return f"{path} ({name})" if path else name


def origin_of(node: torch.fx.Node) -> tuple[str, str]:
    """Return the module and the user's line of a node of Dynamo's graph, as far as it has them."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    lines = [f"{name}:{n}" for file, n in frames if (name := _users_file(file, None))]
    module = ""
    for source, kind in (node.meta.get("nn_module_stack") or {}).values():
        # Dynamo spells a path as source, such as L['self'].blocks._modules['0'].
        path = ".".join(word for word in re.findall(r"\w+", source)[2:] if word != "_modules")
        module = f"{path} ({kind.__name__})" if path else kind.__name__
    return module, lines[-1] if lines else ""


def _stack() -> tuple[list[FrameType], FrameType | None, str]:
    """Return the frames of modules, innermost first, that of an optimizer, and the user's line."""
    modules, optimizer, line = [], None, ""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if code.co_name == torch_private.MODULE_CALL and _is_of(frame, torch.nn.Module):
            modules.append(frame)
        elif code.co_name == "step" and _is_of(frame, torch.optim.Optimizer):
            optimizer = frame
        if not line and (name := _users_file(code.co_filename, frame.f_globals.get("__name__"))):
            line = f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return modules, optimizer, line


def _is_of(frame: FrameType, kind: type) -> bool:
    return isinstance(frame.f_locals.get("self"), kind)


@cache
def _users_file(file: str, module: str | None) -> str:
    """Return a short name for the file if it is the user's own, and "" if it is a library's."""
    path = _START / file
    if path.parent == _NETWORKS:
        return path.name
    if file.startswith("<") or str(path).startswith(_LIBRARIES[-2:]):
        return ""
    is_library = str(path).startswith(_LIBRARIES) or "site-packages" in path.parts
    if is_library and module != "__main__":
        return ""
    return path.relative_to(_START).as_posix() if path.is_relative_to(_START) else path.name
