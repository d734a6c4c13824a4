"""The simulated device with a runtime like a GPU's: streams, events, an allocator and graphs.

Nothing depends on the clock. A stream runs its work at once until it meets a slow kernel. From
then on it queues its work, and gets on with it only when the host waits for it or asks about it.
So every race is lost, in every run.
"""

import torch

import simdevice
from simdevice import torch_private
from simdevice.runtime import allocator, launcher, queues


def start() -> None:
    """Register the device type `sim`, with both its own interface and torch's generic one."""
    simdevice.start()
    torch_private.launch_through(launcher.launch)
    torch.sim.stream = lambda stream: stream
    torch.sim.SIMGraph = queues.Graph
    for owner in (torch, torch.sim):
        owner.Stream, owner.Event = queues.Stream, queues.Event
    for module in (torch.accelerator, torch.sim):
        for function in (queues.current_stream, queues.set_stream, queues.synchronize):
            setattr(module, function.__name__, function)
    for function in allocator.PUBLIC:
        setattr(torch.sim, function.__name__, function)
    torch.Tensor.record_stream = allocator.record_stream
    torch.Tensor.to = _downloading_to_pinned_memory(torch.Tensor.to)
    torch.Tensor.backward = _on_the_forward_stream(torch.Tensor.backward)


def _downloading_to_pinned_memory(to):
    def wrapper(x, *args, **kwargs):
        if args == ("cpu",) and kwargs.get("non_blocking"):
            return torch.empty_like(x, device="cpu").pin_memory().copy_(x, non_blocking=True)
        return to(x, *args, **kwargs)

    return wrapper


def _on_the_forward_stream(backward):
    """Do what autograd's engine does for a device whose streams it can see."""

    def wrapper(output, *args, **kwargs):
        caller = queues.current_stream()
        with launcher.stream_of(output) as forward:
            forward.wait_stream(caller)
            backward(output, *args, **kwargs)
        caller.wait_stream(forward)

    return wrapper
