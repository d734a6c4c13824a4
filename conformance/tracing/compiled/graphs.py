"""Judges each graph that torch.compile makes, whole, against its own operators run eagerly."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule

from conformance.devices import torch_private
from conformance.devices.device import Device
from conformance.model import Status
from conformance.tracing.accuracy import current_settings
from conformance.tracing.arguments import oddity_of
from conformance.tracing.compiled.excerpts import Stepper, short_name, without_dropout
from conformance.tracing.compiled.graph_comparison import results_of, worst_difference
from conformance.tracing.compiled.narrowing import Narrower
from conformance.tracing.journal import GRAPH, Journal, Judgement, Kind, Place, Site
from conformance.tracing.kernels import RANDOM, kernel_of, tensors_in
from conformance.tracing.non_finite import Health, health_of
from conformance.tracing.places import Locator, origin_of

_SAMPLE_RATIO = 8  # a graph is judged at its calls 1, 8, 64 and so on
_MOST_NARROWED = 3
_WITHOUT_DROPOUT = "judged in a copy that was compiled without its dropout"


class _NotJudgedError(Exception):
    """Says why a graph cannot be compared with its operators."""


@dataclass
class _Graph:
    module: GraphModule
    backend: Callable[..., Any]
    compiled: Callable[..., Any]
    kind: int
    remark: str = ""
    is_settled: bool = False  # whether it has failed, or cannot be judged
    has_made_nan: bool = False

    @property
    def is_dynamic(self) -> bool:
        inputs = self.module.graph.find_nodes(op="placeholder")
        return any(isinstance(n.meta.get("example_value"), torch.SymInt) for n in inputs)


class GraphWatcher:
    """Wraps compiled graphs. It judges one in extra runs, on copies of its inputs.

    `watching` traces a block's eager calls, and `failures` counts those that were wrong so far.
    """

    def __init__(
        self,
        device: Device,
        journal: Journal,
        locator: Locator,
        watching: Callable[[], AbstractContextManager[Any]],
        failures: Callable[[], int],
        narrowing_seconds: float,
    ) -> None:
        self.is_on = True
        self._seconds = narrowing_seconds
        self._device, self._journal, self._locator = device, journal, locator
        self._watching, self._failures = watching, failures
        self._graphs = self._narrowed = 0
        self._is_judging = False

    def wrap(
        self, module: GraphModule, backend: Callable[..., Any], compiled: Callable[..., Any]
    ) -> Callable[..., Any]:
        if self._is_judging or not self.is_on:
            return compiled
        self._graphs += 1
        nodes = sum(node.op.startswith("call_") for node in module.graph.nodes)
        call = f"graph {self._graphs}, of {nodes} nodes, by {torch_private.backend_name(backend)}"
        graph = _Graph(module, backend, compiled, self._journal.add_kind(Kind(op=GRAPH, call=call)))

        def run(*inputs: Any) -> Any:
            with torch_private.not_intercepting():
                return self._run(graph, compiled, inputs) if self.is_on else compiled(*inputs)

        return run

    def _run(self, graph: _Graph, compiled: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        position, count = self._locator.position(), self._journal.count(graph.kind)
        place = self._locator.place(position)
        self._journal.begin(graph.kind, *position)
        try:
            if _SAMPLE_RATIO ** round(math.log(count, _SAMPLE_RATIO)) == count:
                self._judge(graph, inputs, place)
                self._journal.begin(graph.kind, *position)
            outputs = compiled(*inputs)
            if not (graph.has_made_nan or graph.is_settled) and _makes_nan(inputs, outputs):
                graph.has_made_nan = True
                # A further run of a captured graph would overwrite these outputs.
                outputs = type(outputs)(_kept(y, inputs) for y in outputs)
                self._judge(graph, inputs, place, makes=str(Health.NAN))
            return outputs
        finally:
            self._journal.end()

    def _judge(self, graph: _Graph, inputs: Sequence[Any], place: Place, makes: str = "") -> None:
        if graph.is_settled:
            return
        self._is_judging = True
        try:
            for judgement in self._judgements(graph, inputs):
                facts = {"kind": graph.kind, "makes": makes, "in_part": bool(graph.remark)}
                site = judgement.place.site if judgement.script else place.site
                facts["place"] = place.model_copy(update={"site": site})
                graph.is_settled = judgement.status is not Status.PASS
                self._journal.add(judgement.model_copy(update=facts))
        finally:
            self._is_judging = False

    def _judgements(self, graph: _Graph, inputs: Sequence[Any]) -> Iterator[Judgement]:
        """Yield the judgement. Yield a failure again once it is narrowed, which may crash."""
        try:
            judgement = self._compare(graph, inputs)
        except _NotJudgedError as reason:
            judgement = Judgement(status=Status.SKIPPED, message=str(reason))
        except Exception as error:  # if the device is to blame, the script's own call will raise
            message = f"a further run raised {type(error).__name__}: {error}".partition("\n")[0]
            judgement = Judgement(status=Status.SKIPPED, message=message[:200])
        yield judgement
        if judgement.status is Status.FAIL and self._narrowed < _MOST_NARROWED:
            self._narrowed += 1
            self._journal.end()
            yield from self._narrow(graph, inputs, judgement)

    def _compare(self, graph: _Graph, inputs: Sequence[Any]) -> Judgement:
        if reason := _why_not(graph.module, inputs, self._device.profile.device_type):
            raise _NotJudgedError(reason)
        failures = self._failures()
        try:
            eager = self._traced_eagerly(graph, inputs)
        except _NotJudgedError:
            graph.module, graph.remark = without_dropout(graph.module), _WITHOUT_DROPOUT
            eager = self._traced_eagerly(graph, inputs)
            graph.compiled = torch.compile(
                graph.module.forward, backend=graph.backend, dynamic=graph.is_dynamic
            )
        if self._failures() > failures:
            raise _NotJudgedError("one of its operators is wrong in eager mode")
        rerun = partial(_isolated, graph.module.forward, inputs)
        settings = current_settings(self._device.profile)
        worst = worst_difference(_isolated(graph.compiled, inputs), eager, rerun, settings)
        if worst is None:
            raise _NotJudgedError("it has no tensor to compare")
        if worst.is_wrong and any("empty" in str(n.target) for n in graph.module.graph.nodes):
            raise _NotJudgedError("its results may hold memory that it never wrote")
        names = [short_name(node.name) for node in graph.module.graph.find_nodes(op="placeholder")]
        kind, _, number = worst.name.rpartition("input ")
        worst = replace(worst, name=f"{kind}{names[int(number)]}") if number.isdigit() else worst
        wrong = f"the compiled graph differs from its own operators: {worst}" * worst.is_wrong
        return Judgement(
            status=Status.FAIL if worst.is_wrong else Status.PASS,
            message="\n".join(filter(None, [wrong, graph.remark])),
            error=float(f"{worst.size:.4g}") if worst.size < math.inf else None,
            bound=float(f"{worst.bound:.4g}") if worst.bound < math.inf else None,
        )

    def _traced_eagerly(self, graph: _Graph, inputs: Sequence[Any]) -> dict[str, torch.Tensor]:
        """Run the graph's operators under the tracer. Stop before one draws a random number."""
        stepper = Stepper(graph.module, self._locator.running)
        with self._watching(), torch_private.intercepting_kernels(_refuse_random):
            return _isolated(stepper.run, inputs)

    def _narrow(
        self, graph: _Graph, inputs: Sequence[Any], found: Judgement
    ) -> Iterator[Judgement]:
        settings = current_settings(self._device.profile)
        narrower = Narrower(self._device, graph.backend, graph.is_dynamic, settings, self._seconds)
        try:
            with _modes_restored():
                narrowed = narrower.narrow(graph.module, inputs)
        except Exception:  # the finding stands without it
            return
        if narrowed:
            module, line = origin_of(narrowed.nodes[-1])
            count = f"{len(narrowed.nodes)} of its nodes" if narrowed.nodes[1:] else "one node"
            changes = {
                "message": f"{found.message}\nnarrowed to {count}:\n{narrowed.source}",
                "script": narrowed.script,
                "place": Place(site=Site(module=module, line=line)),
            }
            yield found.model_copy(update=changes)


def _isolated(function: Callable[..., Any], inputs: Sequence[Any]) -> dict[str, torch.Tensor]:
    with _modes_restored():
        return results_of(function, inputs)


@contextmanager
def _modes_restored() -> Iterator[None]:
    """Keep a further run from changing the gradient mode, autocast's cache or a checkpoint."""
    was_caching = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with (
            torch.set_grad_enabled(torch.is_grad_enabled()),
            torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda x: x),
        ):
            yield
    finally:
        torch.set_autocast_cache_enabled(was_caching)


def _refuse_random(overload: Any, args: Any, kwargs: Any) -> Any:
    kernel = kernel_of(overload)
    if kernel and kernel.draws(kernel.bind(args, kwargs)):
        raise _NotJudgedError(RANDOM)
    return overload(*args, **kwargs)


def _kept(output: Any, inputs: Sequence[Any]) -> Any:
    """Return a copy of a graph's output, unless it has to share another tensor's memory."""
    if not torch.is_tensor(output) or torch_private.is_view(output):
        return output
    return output if any(output is x for x in inputs) else output.clone()


def _makes_nan(inputs: Sequence[Any], outputs: Any) -> bool:
    if oddity_of([inputs, outputs]):
        return False
    with torch.no_grad():
        return health_of(outputs) is Health.NAN and health_of(inputs) is not Health.NAN


def _why_not(module: GraphModule, inputs: Sequence[Any], device_type: str) -> str:
    """Say why further runs of the graph would be wrong or would do harm, or return ""."""
    tensors = [*tensors_in(inputs)]
    if reason := oddity_of(inputs):
        return reason
    if any(isinstance(each, list | tuple) for each in inputs):
        return "it is a backward pass of compiled autograd"
    if tensors and not any(x.device.type == device_type for x in tensors):
        return "it runs on another device"
    held = (
        operator.attrgetter(str(n.target))(module) for n in module.graph.find_nodes(op="get_attr")
    )
    if any(map(torch.is_tensor, held)):
        return "it holds tensors that a further run might change, as a compiled optimizer does"
    targets = (f"{getattr(n.target, '__module__', '')} {n.target}" for n in module.graph.nodes)
    if any("c10d" in target or "distributed" in target for target in targets):
        return "it holds a collective"
    return ""
