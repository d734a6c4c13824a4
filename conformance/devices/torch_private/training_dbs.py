"""Reads the databases of modules and of optimizers in torch's own tests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from conformance.devices.torch_private.errors import private_api


@dataclass(frozen=True)
class ModuleInfo:
    """An entry of torch's database of modules."""

    _entry: Any
    name: str  # of the class in torch.nn
    train_and_eval_differ: bool

    def samples(self, dtype: torch.dtype) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Yield the args and kwargs of the constructor, then those of a call, on the CPU."""
        make = self._entry.module_inputs_func
        for each in make(self._entry, device="cpu", dtype=dtype, requires_grad=True, training=True):
            built, called = each.constructor_input, each.forward_input
            yield built.args, built.kwargs, called.args, called.kwargs


@private_api("load torch's database of modules")
def module_infos() -> list[ModuleInfo]:
    """Return the entries of torch's ModuleInfo database. Call `opinfos` first, for its guards."""
    # For ROCm, the import would ask a GPU for its name, only to choose which tests to skip.
    with mock.patch("torch.testing._internal.common_utils.TEST_WITH_ROCM", False):
        from torch.testing._internal.common_modules import module_db

    return [ModuleInfo(m, m.module_cls.__name__, m.train_and_eval_differ) for m in module_db]


@dataclass(frozen=True)
class OptimizerInfo:
    """An entry of torch's database of optimizers."""

    name: str  # of the class in torch.optim
    option_sets: list[dict[str, Any]]
    has_foreach: bool
    fused_on: tuple[str, ...]  # device types


@private_api("load torch's database of optimizers")
def optimizer_infos() -> list[OptimizerInfo]:
    """Return the entries of torch's OptimizerInfo database. Call `opinfos` first here too."""
    from torch.testing._internal.common_optimizers import optim_db

    return [
        OptimizerInfo(
            entry.name,
            [each.kwargs for each in entry.optim_inputs_func(device="cpu", dtype=torch.float32)],
            "foreach" in entry.supported_impls,
            entry.supports_fused_on,
        )
        for entry in optim_db
    ]
