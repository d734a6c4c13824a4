"""A masked language model in the manner of BERT."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class Encoder(nn.Module):
    """An encoder of padded sequences, with learned positions, layer norms and GELU."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(67, 48, padding_idx=0)
        self.positions = nn.Parameter(torch.randn(19, 48))
        # A small layer scale gives the last layer gradients of about 1e-6.
        self.layers = nn.ModuleList([EncoderLayer(scale=1), EncoderLayer(scale=1e-4)])
        self.head = nn.Linear(48, 67)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions
        for layer in self.layers:
            x = layer(x, (tokens != 0)[:, None, None, :])
        return self.head(x)

    def batch(self) -> Batch:
        lengths = torch.tensor([[19], [11], [4]])
        tokens = torch.randint(2, 67, (3, 19)) * (torch.arange(19) < lengths)
        is_hidden = (torch.rand(3, 19) < 0.4) & (tokens != 0)
        return [tokens.masked_fill(is_hidden, 1)], tokens.masked_fill(~is_hidden, -100)

    def loss(self, logits: Tensor, hidden: Tensor) -> Tensor:
        return F.cross_entropy(logits.flatten(0, 1), hidden.flatten(), label_smoothing=0.1)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01, betas=(0.9, 0.98), eps=0.01)


class EncoderLayer(nn.Module):
    """Attention of three heads under a padding mask, and then an MLP. Each ends in a layer norm."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.qkv = nn.Linear(48, 3 * 48)
        self.out = nn.Linear(48, 48)
        self.attention_norm = nn.LayerNorm(48)
        self.mlp = nn.Sequential(nn.Linear(48, 100), nn.GELU(), nn.Linear(100, 48))
        self.mlp_norm = nn.LayerNorm(48)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, 3, 16)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, mask)
        x = self.attention_norm(x + self.out(mixed.transpose(1, 2).flatten(2)))
        return self.mlp_norm(x + self.scale * self.mlp(x).to(x.dtype))
