"""A recurrent model from sequence to sequence."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class Translator(nn.Module):
    """Reads a sentence with an LSTM of two layers in both directions, and writes another."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(41, 24)
        self.reader = nn.LSTM(24, 20, num_layers=2, bidirectional=True, batch_first=True)
        self.writer = Writer()

    def forward(self, sentences: Tensor, written: Tensor) -> Tensor:
        x = self.embedding(sentences)
        states, _ = self.reader(x)
        return self.writer(states.to(x.dtype), written)

    def batch(self) -> Batch:
        words = torch.randint(9, (3, 4))
        return [torch.randint(41, (3, 5)), words[:, :-1].clone()], words[:, 1:].clone()

    def loss(self, logits: Tensor, following: Tensor) -> Tensor:
        return F.cross_entropy(logits.transpose(1, 2), following)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.RMSprop(self.parameters(), lr=0.005, alpha=0.9, eps=0.01)


class Writer(nn.Module):
    """Unrolls an LSTM cell. Dynamo compiles this loop, whereas it leaves nn.LSTM to run eagerly."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(40)
        self.embedding = nn.Embedding(9, 24)
        self.cell = nn.LSTMCell(24, 40)
        self.head = nn.Linear(40, 9)

    def forward(self, states: Tensor, written: Tensor) -> Tensor:
        hidden = memory = self.norm(states).mean(dim=1)
        outputs = []
        for x in self.embedding(written).unbind(dim=1):
            hidden, memory = self.cell(x, (hidden, memory))
            outputs.append(hidden)
        return self.head(torch.stack(outputs, dim=1))
