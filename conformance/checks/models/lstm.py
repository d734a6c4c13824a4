"""A recurrent tagger."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class Tagger(nn.Module):
    """Labels each word of a sentence, with an LSTM of two layers in both directions."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(41, 24)
        self.lstm = nn.LSTM(24, 20, num_layers=2, bidirectional=True, batch_first=True)
        self.norm = nn.LayerNorm(40)
        self.head = nn.Linear(40, 9)

    def forward(self, words: Tensor) -> Tensor:
        x = self.embedding(words)
        states, _ = self.lstm(x)
        return self.head(self.norm(states.to(x.dtype)))

    def batch(self) -> Batch:
        return [torch.randint(41, (3, 5))], torch.randint(9, (3, 5))

    def loss(self, logits: Tensor, tags: Tensor) -> Tensor:
        return F.cross_entropy(logits.transpose(1, 2), tags)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.RMSprop(self.parameters(), lr=0.005, alpha=0.9, eps=0.01)
