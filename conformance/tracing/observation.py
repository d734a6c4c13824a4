"""Copies what a call takes and gives to the host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from conformance.tracing.kernels import Arguments, Kernel, each_tensor, tensors_in
from conformance.tracing.parts import Observed, Spot
from conformance.tracing.references.fused import formula_of

_SMALL = 2**20  # elements; such an input is checked for damage, and such a result is searched


@dataclass(frozen=True)
class Snapshot:
    """The arguments of a call, or of one item of a foreach call, from before it is made."""

    kernel: Kernel
    live: Arguments  # the script's own tensors
    before: Arguments
    item: int | None

    @classmethod
    def take(
        cls, kernel: Kernel, live: Arguments, item: int | None, unchanged: Arguments | None = None
    ) -> Snapshot:
        """Copy the arguments. `unchanged` stands in for those that the call has already changed."""
        before = _item(live | (unchanged or {}), item)
        written = {id(x) for x in tensors_in([before.get(name) for name in kernel.written])}

        def on_host(x: torch.Tensor) -> torch.Tensor:
            may_change = id(x) in written or x.numel() <= _SMALL or bool(kernel.schema.outs)
            return x.detach().to("cpu", copy=may_change)

        inputs = {name: v for name, v in before.items() if name not in kernel.schema.outs}
        return cls(kernel, _item(live, item), each_tensor(inputs, on_host), item)

    def observe(self, returned: Any) -> Observed:
        """Add what the call returned, and what its arguments hold now."""
        kernel = self.kernel
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if not (kernel.schema.returns_new_tensors or kernel.schema.outs):
            results = []
        elif self.item is not None:
            results = results[self.item : self.item + 1]
        after = {name: self.live.get(name) for name in kernel.written or self._checked_for_damage()}
        results, after = each_tensor((results, after), lambda x: x.detach().cpu())
        before = self.before
        if kernel.is_one_of("nll_loss(2d)?_backward"):
            before = before | {"total_weight": _total_weight(before)}
            after.pop("total_weight", None)
        return Observed(kernel.without_out or kernel, before, results, after)

    def _checked_for_damage(self) -> list[str]:
        """Name the small inputs. A fused kernel may use some of its own as scratch space."""
        if self.kernel.schema.outs or formula_of(self.kernel) is not self.kernel:
            return []
        tensors = ((name, x) for name, x in self.live.items() if isinstance(x, torch.Tensor))
        return [name for name, x in tensors if x.numel() <= _SMALL]


def most_extreme(call: Observed, at_any_cost: bool) -> Spot | None:
    """Find the result that is NaN, or else largest. Rare values are where a kernel goes wrong."""
    for key in (*range(len(call.results)), *call.kernel.written):
        for x in tensors_in(call[key]):
            if x.is_floating_point() and x.numel() and (at_any_cost or x.numel() <= _SMALL):
                sizes = x.abs()
                if not at_any_cost or not sizes.max().isfinite():
                    return key, tuple(map(int, np.unravel_index(int(sizes.argmax()), x.shape)))
    return None


def items_in(arguments: Arguments) -> int:
    """Return the length of a foreach kernel's lists."""
    return len(next(value for value in arguments.values() if isinstance(value, list | tuple)))


def _total_weight(a: Arguments) -> torch.Tensor:
    """Work out what a mean loss divides by. Torch-xla saves a dummy, and works it out again too."""
    counted = a["target"][a["target"] != a["ignore_index"]].long()
    weights = torch.ones_like(counted) if a["weight"] is None else a["weight"][counted]
    return weights.double().sum().to(a["self"].dtype)


def _item(arguments: Arguments, item: int | None) -> Arguments:
    if item is None:
        return arguments
    return {
        name: v[item : item + 1] if isinstance(v, list | tuple) or name == "scalars" else v
        for name, v in arguments.items()
    }
