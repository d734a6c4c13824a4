"""Plants faults in the runtime of any device, real or simulated, by patching torch's Python API.

`start` is a profile's `setup`. It reads these variables:

BROKEN_DEVICE  the type of the device
BROKEN_SETUP   the set-up that the device itself needs, if any
BROKEN_FAULTS  comma-separated names of the faults that are awake; the others sleep
"""

import os
import pkgutil
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import torch


@dataclass(frozen=True)
class Fault:
    """`function(original, *args)` stands in for `at`, and the check `caught_by` must then fail."""

    function: Callable
    at: str  # under torch, where {type} and {TYPE} stand for the device's type
    caught_by: str
    op: str

    @property
    def case_id(self) -> str:
        return f"{self.caught_by.replace('.', '::')}[{self.op}-float32-eager]"


FAULTS: dict[str, Fault] = {}
AWAKE: set[str] = set()
_state: dict[str, object] = {}


def start() -> None:
    """Set up the device, and plant each fault that it has a place for."""
    if setup := os.environ.get("BROKEN_SETUP"):
        pkgutil.resolve_name(setup)()
    kind = os.environ["BROKEN_DEVICE"]
    _state["module"] = getattr(torch, kind)
    AWAKE.update(os.environ.get("BROKEN_FAULTS", "").split(","))
    for name, planted in FAULTS.items():
        *path, attribute = planted.at.format(type=kind, TYPE=kind.upper()).split(".")
        owner = reduce(lambda parent, child: getattr(parent, child, None), path, torch)
        if hasattr(owner, attribute):
            setattr(owner, attribute, _switched(name, getattr(owner, attribute)))


def _switched(name: str, original: Callable) -> Callable:
    def function(*args, **kwargs):
        if name in AWAKE:
            return FAULTS[name].function(original, *args, **kwargs)
        return original(*args, **kwargs)

    return function


def fault(at: str, caught_by: str, op: str) -> Callable:
    def register(function: Callable) -> Callable:
        FAULTS[function.__name__] = Fault(function, at, caught_by, op)
        return function

    return register


def _on_a_stream_of_its_own():
    module = _state["module"]
    if "stream" not in _state:
        _state["stream"] = module.Stream(priority=-1)  # so that it is none of the kit's
    return module.stream(_state["stream"])


@fault("{type}.Stream.wait_stream", "streams.waits_for_stream", "Stream.wait_stream")
def wait_stream_does_nothing(original, stream, other):
    pass


@fault("{type}.Stream.wait_event", "streams.waits_for_event", "Stream.wait_event")
def wait_event_does_nothing(original, stream, event):
    pass


@fault("{type}.Event.wait", "streams.waits_for_event", "Event.wait")
def event_holds_up_the_current_stream(original, event, stream=None):
    original(event)


@fault("{type}.Event.record", "streams.records_again", "Event.record")
def event_keeps_its_first_point(original, event, stream=None):
    if not hasattr(event, "was_recorded"):
        event.was_recorded = True
        original(event, stream)


@fault("{type}.Event.query", "streams.event_finishes", "Event.query")
def event_completes_early(original, event):
    return True


@fault("{type}.Event.synchronize", "memory.download_precedes_event", "copy_")
def event_synchronize_does_not_wait(original, event):
    pass


@fault("{type}.Event.elapsed_time", "streams.elapsed_milliseconds", "Event.elapsed_time")
def elapsed_time_is_in_seconds(original, event, end):
    return original(event, end) / 1000


@fault("{type}.Stream.query", "streams.stream_finishes", "Stream.query")
def stream_is_always_idle(original, stream):
    return True


@fault("{type}.Stream.synchronize", "streams.stream_finishes", "Stream.synchronize")
def stream_synchronize_waits_for_the_current_one(original, stream):
    original(_state["module"].current_stream())


@fault("{type}.synchronize", "streams.device_finishes", "synchronize")
def synchronize_waits_for_one_stream(original, device=None):
    _state["module"].current_stream().synchronize()


@fault("Tensor.softmax", "side_streams.runs_on_current_stream", "softmax")
def softmax_runs_on_the_wrong_stream(original, *args, **kwargs):
    with _on_a_stream_of_its_own():
        return original(*args, **kwargs)


@fault("Tensor.item", "memory.download_blocks", "item")
def item_reads_on_the_wrong_stream(original, x):
    with _on_a_stream_of_its_own():
        return original(x)


@fault("Tensor.backward", "streams.gradients_reach_caller", "backward")
def backward_does_not_join_its_caller(original, *args, **kwargs):
    with _on_a_stream_of_its_own():
        original(*args, **kwargs)


@fault("Tensor.record_stream", "memory.recorded_memory_is_kept", "record_stream")
def memory_is_reused_too_soon(original, x, stream):
    pass


@fault("Tensor.pin_memory", "memory.pinned_source_outlives_copy", "copy_")
def pinned_memory_is_reused_too_soon(original, x):
    free = _state.setdefault(f"pinned {x.shape} {x.dtype}", [])
    block = free.pop().copy_(x) if free else original(x)
    pinned = block.view_as(block)
    weakref.finalize(pinned, free.append, block)
    return pinned


@fault("Tensor.copy_", "memory.upload_blocks", "copy_")
def upload_never_blocks(original, x, source, non_blocking=False):
    return original(x, source, non_blocking=non_blocking or not x.is_cpu)


@fault("{type}.reset_peak_memory_stats", "memory.counts_live_tensors", "memory_allocated")
def peak_is_never_reset(original, device=None):
    pass


@fault("{type}.{TYPE}Graph.replay", "capture.replays", "Graph.replay")
def graph_replays_only_once(original, graph):
    if not hasattr(graph, "was_replayed"):
        graph.was_replayed = True
        original(graph)


@fault("manual_seed", "randomness.follows_seed", "randn")
def seed_is_ignored(original, seed):
    pass


@fault("{type}.set_rng_state", "randomness.state_resumes", "set_rng_state")
def rng_state_is_not_restored(original, state, device=None):
    pass


@fault("rand", "randomness.never_repeats", "rand")
def long_draws_wrap_around(original, *size, **options):
    x = original(*size, **options)
    if x.dim() == 1 and len(x) > 2**21:
        x[2**20 : 2**21] = x[: 2**20]
    return x


@fault("randint", "randomness.follows_generator", "randint")
def generator_is_ignored(original, *args, generator=None, **options):
    return original(*args, **options)


@fault("load", "saving.maps_to_the_device", "load")
def map_location_is_ignored(original, file, map_location=None, **options):
    return original(file, **options)


@fault("Tensor.chunk", "aliasing.writes_through", "chunk")
def chunks_are_copies(original, x, *args, **kwargs):
    return tuple(part if part.is_cpu else part.clone() for part in original(x, *args, **kwargs))


@fault("Tensor.cpu", "aliasing.transfers_share_nothing", "to")
def host_copies_share_memory(original, x):
    if x.is_cpu:
        return x
    values = original(x)
    x.mirror = x.mirror.copy_(values) if hasattr(x, "mirror") else values
    return x.mirror
