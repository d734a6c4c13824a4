"""An image classifier in the manner of ResNet and EfficientNet."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from conformance.checks.kinds.network_job import Batch


class ConvNet(nn.Module):
    """A residual network with batch norms, and strided, depthwise and pointwise convolutions.

    The first convolution is frozen, so no gradient crosses the ReLU. Only a batch norm learns from
    the max-pool's gradient, and it learns the same from either side of a tie.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 5, padding=2).requires_grad_(False),
            nn.ReLU(inplace=True),
            nn.BatchNorm2d(16),
            nn.MaxPool2d(3, stride=2, padding=1),
        )
        self.block = nn.Sequential(
            nn.Conv2d(16, 24, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(24),
            nn.SiLU(),
            nn.Conv2d(24, 24, 3, padding=1, groups=24, bias=False),
            nn.BatchNorm2d(24),
        )
        self.shortcut = nn.Conv2d(16, 24, 1, stride=2)
        self.head = nn.Linear(24, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images)
        x = F.silu(self.block(x) + self.shortcut(x))
        return self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))

    def batch(self) -> Batch:
        return [torch.randn(5, 3, 14, 18) + torch.randn(5, 3, 1, 1)], torch.randint(10, (5,))

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.05, momentum=0.9, weight_decay=0.01)
