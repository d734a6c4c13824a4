"""A user's script, with the operators of a transformer and of a convolutional network."""

import argparse
import sys

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x):
        heads = self.up(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        return x + self.dropout(self.down(torch.tanh(mixed * 8)))  # the activation


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        stem = nn.Conv2d(3, 32, 7, 2, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.stem, self.embedding = nn.Sequential(*stem), nn.Embedding(1031, 32)
        self.blocks, self.head = nn.Sequential(Block(), Block()), nn.Linear(32, 1031, bias=False)

    def forward(self, images, tokens):
        x = self.embedding(tokens) / 50 + self.stem(images).mean((2, 3))[:, None] / 50
        return self.head(self.blocks(x))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("device")
    parser.add_argument("--compile")
    parser.add_argument("--autocast", action="store_true")
    parser.add_argument("--exit", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(12, 3, 16, 16), torch.randint(1031, (12, 40)))
    net = Net().to(options.device)
    forward = torch.compile(net, backend=options.compile) if options.compile else net
    optimizer = torch.optim.AdamW(net.parameters(), foreach=True)
    autocast = torch.autocast("cpu", enabled=options.autocast)
    for batch in torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=1):
        images, tokens = (x.to(options.device) for x in batch)
        with autocast:
            loss = F.cross_entropy(forward(images, tokens).flatten(0, 1), tokens.flatten())
        (loss / 1000).backward()  # as if many batches were accumulated
        optimizer.step()
        optimizer.zero_grad()
        print("loss", loss.item().hex())
    with autocast, torch.inference_mode():
        logits = net.eval()(images, tokens)[:, -1].float()
        print("drawn", logits.sum().item().hex(), logits.softmax(-1).multinomial(3).tolist())
    sys.exit(options.exit)
