"""Narrows a wrongly compiled graph down to the fewest nodes, and writes their reproducer."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch.fx import GraphModule, Node

from conformance.config.defects import NOTHING_KNOWN
from conformance.config.script_request import ScriptRequest
from conformance.devices import torch_private
from conformance.devices.device import Device
from conformance.devices.transfer import download, dtype_name
from conformance.judging.rules import Rules
from conformance.model import Case, Mode, Symptom
from conformance.numerics.dtypes import DTYPES
from conformance.repro import functions, literals
from conformance.repro.fewest import fewest
from conformance.repro.script import header_lines, standalone
from conformance.tracing.accuracy import Settings, under_settings
from conformance.tracing.compiled.excerpts import Excerpt, Replay
from conformance.tracing.compiled.graph_comparison import (
    Difference,
    distance,
    results_of,
    worst_difference,
)
from conformance.tracing.journal import GRAPH

_LONGEST_LITERAL = 4096  # elements
_CONFIRMED = "These are the fewest nodes of the graph that still failed."
_WITH_OTHER_VALUES = "Random values stand in for the long inputs, and may not fail."


@dataclass(frozen=True)
class Narrowed:
    """The fewest nodes that are still compiled wrongly."""

    nodes: list[Node]
    source: str
    script: str


@dataclass(frozen=True)
class Narrower:
    """Compiles excerpts of a graph as the script compiled the whole."""

    device: Device
    backend: Callable[..., Any]
    is_dynamic: bool
    settings: Settings
    seconds: float  # after which no further excerpt is compiled

    def narrow(self, module: GraphModule, inputs: Sequence[Any]) -> Narrowed | None:
        """Return None if the graph's nodes are compiled rightly once they stand alone."""
        replay = Replay(module, torch.device(self.device.profile.device_type))
        results_of(replay.run, inputs)
        deadline = time.monotonic() + self.seconds
        found: dict[tuple[Node, ...], Difference] = {}

        def shows(nodes: list[Node]) -> bool:
            if time.monotonic() < deadline and (wrong := self._wrong(replay.excerpt(nodes))):
                found[tuple(nodes)] = wrong
            return tuple(nodes) in found

        nodes = fewest(replay.operations, shows, least=1)
        if tuple(nodes) not in found and not shows(nodes):
            return None
        excerpt = replay.excerpt(nodes)
        return Narrowed(nodes, excerpt.source, self._script(excerpt, found[tuple(nodes)]))

    def _wrong(self, excerpt: Excerpt) -> Difference | None:
        """Return the wrong result of the compiled excerpt, if it has one."""
        function, inputs = excerpt.function(), [*excerpt.inputs.values()]
        eagerly = partial(results_of, function, inputs)
        compiled = torch.compile(excerpt.function(), backend=self.backend, dynamic=self.is_dynamic)
        # The excerpt has its own lines for these modes.
        with suppress(Exception), torch.enable_grad(), without_autocast(self.device):
            worst = worst_difference(
                results_of(compiled, inputs), eagerly(), eagerly, self.settings
            )
            return worst if worst and worst.is_wrong else None
        return None

    def _script(self, excerpt: Excerpt, wrong: Difference) -> str:
        lines = [line for name, x in excerpt.inputs.items() for line in _input_lines(name, x)]
        remark = _CONFIRMED
        if any(x.numel() > _LONGEST_LITERAL for x in excerpt.inputs.values()):
            names = {"torch": torch, "device": excerpt.names["device"]}
            exec("\n".join(["import base64, math, zlib", *lines]), names)
            again = self._wrong(replace(excerpt, inputs={n: names[n] for n in excerpt.inputs}))
            wrong, remark = (again, remark) if again else (wrong, _WITH_OTHER_VALUES)
        compiling = f"backend={self._backend_name!r}, dynamic={self.is_dynamic}"
        check = [
            f"inputs = [{', '.join(excerpt.inputs)}]",
            f"eager = results_of(function, inputs)[{wrong.name!r}]",
            f"compiled = torch.compile(function, {compiling})",
            f"error = distance(results_of(compiled, inputs)[{wrong.name!r}], eager)[{wrong.norm}]",
            f"print('the compiled {wrong.name} is off by', error)  # was {wrong.size:.3g}",
            f"assert error <= {wrong.bound:.3g}",
        ]
        helpers = [text for each in (results_of, distance) for text in functions.definitions(each)]
        definitions = [
            *_imports(excerpt),
            excerpt.source,
            *(h for h in helpers if h != "import math"),
        ]
        floats = (dtype_name(x) for x in excerpt.inputs.values() if x.is_floating_point())
        mode = Mode.DYNAMIC if self.is_dynamic else Mode.COMPILED
        case, symptom = (
            Case("trace.graphs", GRAPH, next(floats, "int64"), mode),
            Symptom(kind="value"),
        )
        rules = Rules(under_settings(self.device, self.settings), case)
        request = ScriptRequest(
            case=case, symptom=symptom, known=NOTHING_KNOWN, index=None, timeout=0
        )
        header = header_lines(rules, "gives another result than eager mode", symptom, remark)
        return standalone(header, definitions, [lines, check], rules, request)

    @property
    def _backend_name(self) -> str:
        """The backend's name, or the profile's if the script gave a function of its own."""
        name, usual = torch_private.backend_name(self.backend), self.device.profile.compile
        is_registered = name in torch.compiler.list_backends(exclude_tags=())
        return name if is_registered or usual is None else usual.backend


def without_autocast(device: Device) -> Any:
    kind = device.profile.device_type
    return (
        torch.autocast(kind, enabled=False)
        if torch.amp.is_autocast_available(kind)
        else nullcontext()
    )


def _imports(excerpt: Excerpt) -> Iterator[str]:
    used = excerpt.function().__code__.co_names
    for name, thing in excerpt.names.items():
        if name not in used or name in ("torch", "device", "math"):
            continue
        if isinstance(thing, ModuleType):
            yield f"import {thing.__name__} as {name}"
        elif isinstance(thing, float):
            yield f"{name} = float('{thing}')"
        else:
            yield f"from {thing.__module__} import {thing.__name__} as {name}"


def _input_lines(name: str, x: torch.Tensor) -> Iterator[str]:
    """Yield the lines that make the input, with random values of its range if it is long."""
    host, dtype = x.detach().cpu(), DTYPES[dtype_name(x)]
    seeded = f"{tuple(x.shape)}, generator=torch.Generator().manual_seed({x.numel()}), device='cpu'"
    if x.numel() <= _LONGEST_LITERAL or not x.is_floating_point() or not host.isfinite().all():
        yield from literals.tensor(name, download(host), dtype)
    else:
        low, high = host.min().item(), host.max().item()
        mean, deviation = host.double().mean().item(), host.double().std().item()
        spread = f"torch.randn({seeded}) * {deviation:.4g} + {mean:.4g}"
        yield f"{name} = ({spread}).clamp({low!r}, {high!r}).to(torch.{dtype})"
    if not x.is_contiguous():
        yield f"{name} = {name}.new_empty_strided({name}.shape, {x.stride()}).copy_({name})"
    place = "'cpu'" if x.is_cpu else "device"
    yield f"{name} = {name}.to({place}){'.requires_grad_()' * x.requires_grad}"
