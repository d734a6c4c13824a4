"""Tries each capability on the device, in a worker, and tells a missing one from a broken one."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from conformance.config.capabilities import OF_DISTRIBUTED
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.devices.launch import brief
from conformance.devices.runtime import allocators, graph_class, rng_state
from conformance.model import OPTIONAL_DTYPE_NAMES, Case
from conformance.probe import distributed
from conformance.probe.products import CASES_BY_CAPABILITY, make_first_call

_SAYS_ABSENT = re.compile(
    r"(?i)(n't|not|no) (\w+ )?(support|implement)|unsupported|unimplemented|could not run"
)


def finding(device: Device, name: str) -> tuple[str, str]:
    """Return `works`, `absent` or `broken`, with the evidence.

    A capability is absent only if the backend says so to every use of it that is tried.
    """
    if name in OF_DISTRIBUTED:
        return _finding_on_ranks(device, name)
    errors = []
    for use in _USES[name]:
        try:
            use(device.torch_device)
            device.adapter.synchronize()
        except Exception as error:
            errors.append(error)
    if not errors:
        return "works", ""
    is_absent = len(errors) == len(_USES[name]) and all(map(_says_absent, errors))
    return "absent" if is_absent else "broken", brief(errors[0])


def _finding_on_ranks(device: Device, name: str) -> tuple[str, str]:
    errors = distributed.errors_of(device, name)
    if errors is None:
        return "untried", ""
    if not any(errors):
        return "works", ""
    is_absent = all(_SAYS_ABSENT.search(error) for error in errors)
    return "absent" if is_absent else "broken", next(filter(None, errors)).partition("\n")[0]


def _says_absent(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or bool(_SAYS_ABSENT.search(str(error)))


def _call_in_any_dtype(cases: list[Case], device: torch.device) -> None:
    """Make the first call of each case until one works. A broken kernel outranks a missing one."""
    errors = []
    for case in cases:
        try:
            return make_first_call(case, device)
        except (DeviceError, NotImplementedError) as error:
            errors.append(error)
    raise min(errors, key=_says_absent)


def _ones(device: torch.device) -> torch.Tensor:
    return torch.ones(4).to(device)


def _backward(function: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> None:
    x = _ones(device).requires_grad_()
    torch.autograd.grad(function(x), x, _ones(device))[0].cpu()


def _fused_step(optimizer: Any, device: torch.device) -> None:
    parameter = _ones(device).requires_grad_()
    parameter.grad = _ones(device)
    optimizer([parameter], lr=0.5, fused=True).step()


def _class_of(name: str, device: torch.device) -> Callable[..., Any]:
    """Find the Stream or Event class. Prefer the backend's own, since torch's may not work."""
    own = getattr(getattr(torch, device.type, None), name, None)
    return own or partial(getattr(torch, name), device=device)


def _stream(device: torch.device) -> None:
    _class_of("Stream", device)()


def _event(device: torch.device) -> None:
    event = _class_of("Event", device)()
    event.record()
    event.synchronize()


def _timed_events(device: torch.device) -> None:
    start, end = (_class_of("Event", device)(enable_timing=True) for _ in range(2))
    start.record()
    end.record()
    end.synchronize()
    start.elapsed_time(end)


def _statistics(device: torch.device) -> None:
    for allocator in allocators(device).values():
        allocator.memory_allocated()


def _graph(device: torch.device) -> None:
    graph_class(device)()


def _pinned_copy(device: torch.device) -> None:
    pinned = torch.ones(4).pin_memory()
    if not (pinned.is_cpu and pinned.is_pinned()):
        raise NotImplementedError("pin_memory gives no pinned tensor on the host")
    pinned.to(device, non_blocking=True)


def _autocast_product(device: torch.device) -> None:
    x = torch.ones(2, 2).to(device)
    with torch.autocast(device.type):
        product = x @ x
    if product.dtype is torch.float32:
        raise NotImplementedError("a matrix product stays float32 under autocast")


def _round_trip(name: str, device: torch.device) -> None:
    x = torch.zeros(32, dtype=torch.uint8).view(getattr(torch, name))
    on_device = x.to(device)
    if on_device.dtype is not x.dtype:
        raise NotImplementedError(f"a tensor sent to the device becomes {on_device.dtype}")
    on_device.cpu()


def _sparse_round_trip(layout: torch.layout, device: torch.device) -> None:
    torch.eye(2).to_sparse(layout=layout).to(device).cpu()


_USES: dict[str, list[Callable[[torch.device], object]]] = {
    **{name: [partial(_call_in_any_dtype, each)] for name, each in CASES_BY_CAPABILITY.items()},
    "backward": [partial(_backward, torch.neg), partial(_backward, torch.square)],
    "fused_optimizers": [partial(_fused_step, o) for o in (torch.optim.Adam, torch.optim.SGD)],
    "accelerator": [lambda _: torch.accelerator.current_device_index()],
    "streams": [_stream],
    "events": [_event],
    "event_timing": [_timed_events],
    "pinned_memory": [_pinned_copy],
    "memory_statistics": [_statistics],
    "graph_capture": [_graph],
    "rng_state": [rng_state],
    "generators": [lambda device: torch.rand(4, device=device, generator=torch.Generator(device))],
    "dlpack": [lambda device: torch.from_dlpack(_ones(device))],
    "sparse": [partial(_sparse_round_trip, torch.sparse_coo)],
    "sparse_compressed": [partial(_sparse_round_trip, torch.sparse_csr)],
    "autocast": [_autocast_product],
    **{name: [partial(_round_trip, name)] for name in OPTIONAL_DTYPE_NAMES},
}
