"""Wraps the installed torch's OptimizerInfo database: its optimizers and their sets of options."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.torch_private import OptimizerInfo
from conformance.opinfo import database

_LEFT_OUT = {"SparseAdam": "The family `sparse` tests it, but not with the database's options."}
# The capability `fused_optimizers` stands for these. Any other is fused on only some devices.
_FUSED_EVERYWHERE = ("Adam", "AdamW", "SGD")


@cache
def entries() -> dict[str, OptimizerInfo]:
    """Return the entries that are tested, by the name of their class."""
    database.entries()
    infos = torch_private.optimizer_infos()
    return {info.name: info for info in infos if info.name not in _LEFT_OUT}


def left_out() -> dict[str, str]:
    """Map the optimizers whose entries are not tested to the reason."""
    return {f"optim.{name} (the database's options)": reason for name, reason in _LEFT_OUT.items()}


def option_sets(name: str, device_type: str) -> Iterator[dict[str, Any]]:
    """Yield each of the database's sets of options, for each implementation of the optimizer."""
    info = entries()[name]
    forms: list[dict[str, bool]] = (
        [{"foreach": False}, {"foreach": True}] if info.has_foreach else [{}]
    )
    if name in _FUSED_EVERYWHERE or device_type in info.fused_on:
        forms.append({"fused": True})
    for options in info.option_sets:
        # Where a learning rate that is a tensor may live depends on the form and the device.
        plain = {key: x.item() if torch.is_tensor(x) else x for key, x in options.items()}
        yield from (plain | form for form in forms)
