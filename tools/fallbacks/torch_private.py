"""This tool's only use of torch's private API: the public profiler is too slow for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def recorded_chains(chains: set[tuple[str, ...]]) -> Iterator[None]:
    """Add each ATen overload that the block calls, preceded by the overloads that called it."""
    private: Any = torch._C._profiler
    autograd: Any = torch.autograd
    options = private._ExperimentalConfig(capture_overload_names=True)
    config = private.ProfilerConfig(private.ProfilerState.KINETO, *[False] * 5, options)
    activities = {private.ProfilerActivity.CPU}
    autograd._prepare_profiler(config, activities)
    autograd._enable_profiler(config, activities)
    try:
        yield
    finally:
        chains.update(_chains(autograd._disable_profiler().experimental_event_tree(), ()))


def _chains(events: Iterable[Any], callers: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for event in events:
        chain = callers
        if event.name.startswith("aten::"):
            name = event.name.removeprefix("aten::")
            chain = (*callers, f"{name}.{event.overload_name}".removesuffix("."))
            yield chain
        yield from _chains(event.children, chain)
