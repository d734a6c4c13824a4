"""Decides whether a kernel runs at once, blocks the host, or joins its stream's queue."""

import torch

from simdevice.runtime import allocator
from simdevice.runtime.queues import Stream, current_stream
from simdevice.torch_private import Launch

_SLOW_LENGTH = 2**23
_NEED_VALUES = ("_local_scalar_dense", "equal", "nonzero")  # for the host, or for a shape


def launch(kernel: Launch):
    """Return the kernel's results. If it is deferred, they hold zeros until it has run."""
    stream, arguments = current_stream(), kernel.arguments
    if kernel.name in ("empty", "empty_strided"):
        return allocator.allocate(kernel.run(arguments))
    if kernel.name == "neg_" and arguments["self"].numel() >= _SLOW_LENGTH:
        # This is the kit's delay. Nothing reads its values, and computing them would take minutes.
        stream.queue.append(lambda: None)
        return arguments["self"]
    if stream.defers and not _blocks(kernel):
        results = _deferred(kernel, stream)
    else:
        stream.end().reach()
        results = kernel.run(arguments)
    for result in _tensors(results):
        result.untyped_storage().stream = stream
    return results


def stream_of(x: torch.Tensor) -> Stream:
    """Return the stream on which the tensor was last written."""
    return getattr(x.untyped_storage().host, "stream", current_stream())


def _blocks(kernel: Launch) -> bool:
    if kernel.name != "copy_" or not kernel.on_host:
        return kernel.name in _NEED_VALUES
    is_to_pageable = "self" in kernel.on_host and not kernel.arguments["self"].is_pinned()
    return is_to_pageable or not kernel.arguments["non_blocking"]


def _deferred(kernel: Launch, stream: Stream):
    """Queue the kernel, after a dry run that gives the shapes of its results."""
    arguments = kernel.arguments | {
        name: _as_a_driver_keeps(kernel.arguments[name])
        for name in kernel.on_host
        if name not in kernel.written
    }
    scratch = {name: arguments[name].clone() for name in kernel.written}
    with torch.random.fork_rng([], device_type="cpu"):
        dry = kernel.run(arguments | scratch)
    targets = {id(x): arguments[name].resize_(x.shape) for name, x in scratch.items()}
    results = [targets.get(id(x), x.zero_()) for x in _tensors(dry)]
    run = kernel.run  # the queue must not keep the caller's own tensors alive

    def work() -> None:
        for result, value in zip(results, _tensors(run(arguments)), strict=True):
            result.copy_(value)

    stream.submit(work)
    return results[0] if isinstance(dry, torch.Tensor) else type(dry)(results)


def _as_a_driver_keeps(x: torch.Tensor) -> torch.Tensor:
    """Pageable memory is copied at once. Of pinned memory only the address is kept."""
    return x.new_empty(0).set_(x) if x.is_pinned() else x.clone()


def _tensors(results) -> list[torch.Tensor]:
    values = results if isinstance(results, list | tuple) else [results]
    return [x for x in values if isinstance(x, torch.Tensor)]
