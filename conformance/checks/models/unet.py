"""A denoiser in the manner of diffusion models."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class UNet(nn.Module):
    """A U-Net of three resolutions, with group norms and an embedding of the noise level."""

    def __init__(self) -> None:
        super().__init__()
        self.level = nn.Linear(8, 16)
        self.fine = nn.Conv2d(3, 8, 3, padding=1)
        self.down = activated(8, nn.Conv2d(8, 16, 3, stride=2, padding=1))
        self.coarse = activated(16, nn.Conv2d(16, 16, 3, padding=1))
        self.up = activated(32, nn.ConvTranspose2d(32, 8, 4, stride=2, padding=1))
        self.head = activated(16, nn.Conv2d(16, 3, 3, padding=1, bias=False))
        self.register_buffer("frequencies", 2.0 ** torch.arange(-2, 2), persistent=False)

    def forward(self, images: Tensor, levels: Tensor) -> Tensor:
        angles = levels[:, None] * self.get_buffer("frequencies")
        level = self.level(torch.cat([angles.sin(), angles.cos()], dim=1))
        fine = self.fine(images)
        middle = self.down(fine) + level[:, :, None, None]
        coarse = F.interpolate(self.coarse(F.avg_pool2d(middle, 2)), scale_factor=2)
        x = self.up(torch.cat([coarse, middle], dim=1))
        return self.head(torch.cat([x, fine], dim=1))

    def batch(self) -> Batch:
        images, noise = torch.randn(2, 2, 3, 12, 20)
        levels = torch.rand(2)
        return [images + levels[:, None, None, None] * noise, levels], noise.clone()

    def loss(self, guess: Tensor, noise: Tensor) -> Tensor:
        return F.mse_loss(guess, noise)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.005, betas=(0.9, 0.95), eps=0.01)


def activated(channels: int, convolution: nn.Module) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(4, channels), nn.SiLU(), convolution)
