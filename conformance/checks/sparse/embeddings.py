"""The functions around an embedding's sparse gradient. A reproducer copies them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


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
