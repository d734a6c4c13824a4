"""The compile backend: it interprets ATen graphs, and tells the kernels where they are running."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import torch.fx


@dataclass(frozen=True)
class Site:
    """The mode that a kernel runs in and, within a graph, what its node has cached."""

    mode: str = "eager"
    cache: dict = field(default_factory=dict)


site = Site()
# By mode. Each is called with the example inputs of every graph, before it is compiled.
HOOKS: dict[str, list[Callable[[list], None]]] = {"compiled": [], "dynamic": []}
_caches: dict[str, dict] = defaultdict(dict)


def compiler_for(captured: torch.fx.GraphModule, inputs: list, first: bool) -> Callable:
    """A function that is compiled again keeps its caches, as with a cache of generated code."""
    global _caches
    if first:
        _caches = defaultdict(dict)
    sizes_vary = any(isinstance(x, torch.SymInt) for x in inputs)
    floats_vary = any(node.target == "item" for node in captured.graph.nodes)
    mode = "dynamic" if sizes_vary or floats_vary or not first else "compiled"
    for hook in HOOKS[mode]:
        hook(inputs)
    return lambda graph: _Interpreter(graph, mode, _caches).run


class _Interpreter(torch.fx.Interpreter):
    def __init__(self, graph: torch.fx.GraphModule, mode: str, caches: dict[str, dict]) -> None:
        super().__init__(graph)
        self._mode, self._caches = mode, caches

    def run_node(self, node: torch.fx.Node):
        global site
        outer, site = site, Site(self._mode, self._caches[node.name])
        try:
            return super().run_node(node)
        finally:
            site = outer
