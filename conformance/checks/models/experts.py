"""A mixture of experts in the manner of GShard."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class MixtureOfExperts(nn.Module):
    """Sends each token to two of four experts, which drop what exceeds their capacity.

    A fixed bias of each word decides the choice, since its steps are larger than any score. So no
    rounding can reroute a token. The experts square their ReLU, which leaves no kink.
    """

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(53, 32)
        self.norm = nn.LayerNorm(32)
        self.router = nn.Linear(32, 4, bias=False)
        self.register_buffer("bias", 2.0 * torch.rand(53, 4).argsort(), persistent=False)
        self.up = nn.Parameter(torch.randn(4, 32, 56) / 32**0.5)
        self.down = nn.Parameter(torch.randn(4, 56, 32) / 56**0.5)
        self.head = nn.Linear(32, 53)
        self.capacity = 22

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        normed = self.norm(x)
        scores = self.router(normed).to(x.dtype).softmax(dim=-1)
        chosen = (scores + self.get_buffer("bias")[tokens]).topk(2).indices
        weights = scores.gather(1, chosen)
        weights = weights / weights.sum(dim=-1, keepdim=True)

        experts = chosen.flatten()
        places = F.one_hot(experts, 4).cumsum(0).gather(1, experts[:, None]).squeeze(1) - 1
        is_kept = (places < self.capacity)[:, None]
        slots = experts * self.capacity + places.clamp(max=self.capacity - 1)
        queues = x.new_zeros(4 * self.capacity, 32)
        queues = queues.index_add(0, slots, normed.repeat_interleave(2, dim=0) * is_kept)

        hidden = torch.bmm(queues.view(4, self.capacity, 32), self.up).relu()
        answers = torch.bmm(hidden * hidden, self.down).flatten(0, 1)[slots] * is_kept
        return self.head(x + (answers.view(-1, 2, 32) * weights[..., None]).sum(dim=1))

    def batch(self) -> Batch:
        return [torch.randint(53, (43,))], torch.randint(53, (43,))

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.01, betas=(0.9, 0.95), eps=0.01)
