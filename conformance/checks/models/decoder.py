"""A language model in the manner of Llama."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class Decoder(nn.Module):
    """A decoder with rotary embeddings, grouped-query attention and a key-value cache."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(101, 64)
        self.layers = nn.ModuleList([DecoderLayer(), DecoderLayer()])
        self.norm = nn.RMSNorm(64, eps=1e-5)
        self.register_buffer("frequencies", 1000 ** -(torch.arange(8) / 8), persistent=False)

    def forward(
        self, tokens: Tensor, positions: Tensor, caches: list[list[Tensor]] | None = None
    ) -> Tensor:
        angles = positions[:, None] * self.get_buffer("frequencies")
        x = self.embedding(tokens)
        for number, layer in enumerate(self.layers):
            x = layer(x, angles.cos(), angles.sin(), positions, caches and caches[number])
        return F.linear(self.norm(x), self.embedding.weight) / 16

    def batch(self) -> Batch:
        tokens = torch.randint(101, (3, 14))
        return [tokens[:, :-1].clone(), torch.arange(13)], tokens[:, 1:].clone()

    def loss(self, logits: Tensor, following: Tensor) -> Tensor:
        return F.cross_entropy(logits.flatten(0, 1), following.flatten())

    def optimizer(self) -> torch.optim.Optimizer:
        # With a tiny eps, Adam would make a whole step of a gradient that is only rounding error.
        return torch.optim.AdamW(self.parameters(), lr=0.01, betas=(0.9, 0.95), eps=0.01)

    def empty_caches(self, sequences: int) -> list[list[Tensor]]:
        """Return each layer's keys and values, with room for 16 tokens."""
        like = self.embedding.weight
        return [[like.new_zeros(sequences, 2, 16, 16) for _ in range(2)] for _ in self.layers]


class DecoderLayer(nn.Module):
    """Causal attention of four heads that share two of keys and values, and then SwiGLU."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(64, eps=1e-5)
        self.qkv = nn.Linear(64, (4 + 2 + 2) * 16, bias=False)
        self.out = nn.Linear(64, 64, bias=False)
        self.mlp_norm = nn.RMSNorm(64, eps=1e-5)
        self.gate_and_up = nn.Linear(64, 2 * 88, bias=False)
        self.down = nn.Linear(88, 64, bias=False)

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, cache: list[Tensor] | None
    ) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (8, 16)).transpose(1, 2)
        q, k, v = heads.split([4, 2, 2], dim=1)
        q, k, mask = rotated(q, cos, sin), rotated(k, cos, sin), None
        if cache:
            k = cache[0].index_copy_(2, positions, k.to(x.dtype))
            v = cache[1].index_copy_(2, positions, v.to(x.dtype))
            mask = torch.arange(k.shape[2], device=x.device) <= positions[:, None]
        mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=not cache, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * up)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)
