"""A model of clicks in the manner of DLRM."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class Recommender(nn.Module):
    """Scores the dot products of dense features, an embedding and two embedding bags.

    About half of the rows are longer than `max_norm`. No batch looks up such a table's row twice,
    since two threads of CUDA's kernel may then both rescale it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.users = nn.Embedding(37, 16, max_norm=4)
        self.items = nn.EmbeddingBag(97, 16, mode="sum", max_norm=4)
        self.tags = nn.EmbeddingBag(11, 16, mode="mean")
        self.bottom = nn.Sequential(nn.Linear(13, 16), nn.Tanh())
        self.top = nn.Sequential(nn.Linear(16 + 6, 40), nn.Softplus(), nn.Linear(40, 1, bias=False))
        self.register_buffer("pairs", torch.triu_indices(4, 4, offset=1), persistent=False)

    def forward(
        self,
        dense: Tensor,
        users: Tensor,
        items: Tensor,
        starts: Tensor,
        ratings: Tensor,
        tags: Tensor,
    ) -> Tensor:
        bottom = self.bottom(dense).to(dense.dtype)
        looked_up = self.users(users), self.items(items, starts, ratings), self.tags(tags)
        features = torch.stack([bottom, *looked_up], dim=1)
        rows, columns = self.get_buffer("pairs")
        products = torch.bmm(features, features.transpose(1, 2))[:, rows, columns]
        return self.top(torch.cat([bottom, products.to(dense.dtype) / 4], dim=1)).squeeze(1)

    def batch(self) -> Batch:
        lengths = torch.randperm(21) % 6  # some bags are empty
        items = torch.randperm(97)[: int(lengths.sum())]
        bags = [items, lengths.cumsum(0) - lengths, torch.rand(len(items))]
        inputs = [torch.randn(21, 13), torch.randperm(37)[:21], *bags, torch.randint(11, (21, 3))]
        return inputs, torch.randint(2, (21,)).float()

    def loss(self, logits: Tensor, clicks: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, clicks)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adagrad(self.parameters(), lr=0.02, initial_accumulator_value=0.001)
