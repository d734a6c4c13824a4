"""The short programs that some sparse checks run in place of one call. Reproducers copy them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from conformance.devices.torch_private import coo_parts


def far_apart(*tensors: Tensor, method: str) -> Tensor:
    """Call a method of COO tensors whose indices are multiplied by 2**20, and divide them again."""

    def rescaled(x: Tensor, change: Callable[[Any], Any]) -> Tensor:
        indices, values = coo_parts(x)
        indices, shape = change(indices.cpu()).to(x.device), [*map(change, x.shape)]
        options: dict[str, Any] = {"is_coalesced": x.is_coalesced(), "check_invariants": False}
        return torch.sparse_coo_tensor(indices, values, shape, **options)

    first, *others = (rescaled(x, lambda n: n << 20) for x in tensors)
    return rescaled(getattr(first, method)(*others), lambda n: n >> 20)


def table_gradient(
    indices: Tensor,
    table: Tensor,
    grad_output: Tensor,
    lookups: int,
    sparse: bool = True,
    **options: Any,
) -> Tensor:
    """Return the table's gradient, accumulated over the lookups. With `mode`, a row is a bag."""
    table = table.detach().requires_grad_()
    functional = torch.nn.functional
    lookup = functional.embedding_bag if "mode" in options else functional.embedding
    options.pop("layout", None)
    for shift in range(lookups):
        lookup(indices.roll(shift, 0), table, sparse=sparse, **options).backward(grad_output)
    assert table.grad is not None
    return table.grad


def trained_table(
    indices: Tensor, table: Tensor, grad_output: Tensor, optimizer: str, sparse: bool = True
) -> Tensor:
    """Return the table after three steps, each of which looks up the same rows."""
    table = table.clone().requires_grad_()
    name = optimizer if sparse else optimizer.removeprefix("Sparse")
    options = {"momentum": 0.5} if optimizer == "SGD" else {}
    steps = getattr(torch.optim, name)([table], lr=0.25, **options)
    for scale in (1, 2, -1):
        steps.zero_grad()
        torch.nn.functional.embedding(indices, table, sparse=sparse).backward(grad_output * scale)
        steps.step()
    return table.detach()
