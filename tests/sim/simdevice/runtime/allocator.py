"""A caching allocator, which hands a freed block to the next tensor of its size on its stream.

It serves only the large tensors that factories make. The others keep the host's own memory.
"""

from dataclasses import dataclass, field

import torch

from simdevice import torch_private
from simdevice.runtime.queues import Point, Stream, current_stream

_SMALLEST = 2**18  # bytes
_TOTAL = 2**34


@dataclass(eq=False)
class _Block:
    memory: torch.UntypedStorage
    stream: Stream
    last_uses: list[Point] = field(default_factory=list)  # on the streams that were recorded

    def fits(self, nbytes: int) -> bool:
        is_idle = all(point.is_reached() for point in self.last_uses)
        return is_idle and self.stream is current_stream() and self.memory.nbytes() == nbytes


_free: list[_Block] = []
_bytes = {"allocated": 0, "peak": 0}


class _Lease:
    """Lives as long as a tensor's storage does, and then frees its block."""

    def __init__(self, block: _Block) -> None:
        self.recorded: list[Stream] = []
        self._block = block
        _bytes["allocated"] += block.memory.nbytes()
        _bytes["peak"] = max(_bytes.values())

    def __del__(self) -> None:
        _bytes["allocated"] -= self._block.memory.nbytes()
        self._block.last_uses = [stream.end() for stream in self.recorded]
        _free.append(self._block)


def allocate(host: torch.Tensor) -> torch.Tensor:
    """Return an uninitialised tensor like this one, in a cached block if there is one."""
    memory, stream = host.untyped_storage(), current_stream()
    if memory.nbytes() < _SMALLEST or stream.captured is not None:  # a graph keeps its memory
        return host
    block = next((block for block in _free if block.fits(memory.nbytes())), None)
    if block:
        _free.remove(block)
        host.set_(block.memory, 0, host.shape, host.stride())
    tensor = torch_private.on_device(host)
    tensor.untyped_storage().lease = _Lease(block or _Block(memory, stream))
    return tensor


def record_stream(x: torch.Tensor, stream: Stream) -> None:
    if lease := getattr(x.untyped_storage(), "lease", None):
        lease.recorded.append(stream)


def memory_allocated(device=None) -> int:
    return _bytes["allocated"]


def max_memory_allocated(device=None) -> int:
    return _bytes["peak"]


def reset_peak_memory_stats(device=None) -> None:
    _bytes["peak"] = _bytes["allocated"]


def memory_reserved(device=None) -> int:
    return _bytes["allocated"] + sum(block.memory.nbytes() for block in _free)


def mem_get_info(device=None) -> tuple[int, int]:
    return _TOTAL - memory_reserved(), _TOTAL


def empty_cache() -> None:
    _free.clear()


PUBLIC = (
    memory_allocated,
    max_memory_allocated,
    reset_peak_memory_stats,
    memory_reserved,
    mem_get_info,
    empty_cache,
)
