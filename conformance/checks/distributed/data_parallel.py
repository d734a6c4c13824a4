"""Takes one step of training on all ranks, and compares it with the same step on one rank.

The weights and the data are small whole numbers. So each rank's own gradient is exact, and only
the average over the ranks can round.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from conformance.checks.distributed.payloads import rounding_bound
from conformance.checks.kinds.on_ranks import Rank


def whole_numbers(seed: int, *shape: int) -> torch.Tensor:
    return torch.randint(-1, 2, shape, generator=torch.Generator().manual_seed(seed)).float()


def network(test: Rank, seed: int) -> nn.Sequential:
    """Build two layers whose sizes no world size divides. One has fewer rows than three ranks."""
    model = nn.Sequential(nn.Linear(13, 17), nn.ReLU(), nn.Linear(17, 2))
    for number, parameter in enumerate(model.parameters()):
        parameter.data = whole_numbers(test.seed + 10 * seed + number, *parameter.shape)
    return model.to(test.device)


def backward(test: Rank, model: nn.Module, rank: int, batch: int) -> None:
    """Add the gradient of one batch of one rank."""
    seed = test.seed + 1000 * (rank + 1) + 2 * batch
    x, weights = whole_numbers(seed, 5, 13), whole_numbers(seed + 1, 5, 2)
    (model(x.to(test.device)) * weights.to(test.device)).sum().backward()


def gradients_alone(test: Rank, rank: int, batches: list[int]) -> list[torch.Tensor]:
    """Return the gradients of a rank's batches, from a network that is not distributed."""
    model = network(test, 0)
    for batch in batches:
        backward(test, model, rank, batch)
    return [p.grad.cpu().double() for p in model.parameters() if p.grad is not None]


def expect_step(
    test: Rank,
    model: nn.Module,
    batches: list[int],
    held: Callable[[Any], torch.Tensor],
    share: Callable[[torch.Tensor], torch.Tensor],
) -> None:
    """Take a step of SGD, and expect the gradients and weights of all ranks' batches on one rank.

    `held` gives what this rank holds of a distributed tensor, and `share` that part of a whole one.
    """
    of_each_rank = [gradients_alone(test, rank, batches) for rank in range(test.size)]
    torch.optim.SGD(model.parameters(), lr=0.25).step()
    starts = [p.detach().cpu().double() for p in network(test, 0).parameters()]
    for number, (name, parameter) in enumerate(model.named_parameters()):
        terms = torch.stack([gradients[number] for gradients in of_each_rank]) / test.size
        gradient, magnitude, start = terms.sum(0), terms.abs().sum(0), starts[number]
        for what, got, right, scale in [
            ("gradient", parameter.grad, gradient, magnitude),
            ("new value", parameter, start - gradient / 4, start.abs() + magnitude / 4),
        ]:
            # The additions, a division that may be split in two reciprocals, and the update.
            bound = rounding_bound(share(scale), test.size + 4, torch.float32)
            error = (held(got).detach().cpu().double() - share(right)).abs()
            claim = f"the {what} of {name} is that of the same step on one rank"
            wrong = error[~(error <= bound)]
            test.expect(not len(wrong), f"{claim}\n{len(wrong)} are off, first by {wrong[:3]}")


def step_of_ddp(test: Rank) -> None:
    """Train from each rank's own weights, which DDP must replace with those of rank 0."""
    model = nn.parallel.DistributedDataParallel(network(test, test.rank), bucket_cap_mb=1e-4)
    backward(test, model, test.rank, 0)  # DDP makes its buckets anew after the first pass
    model.zero_grad()
    with model.no_sync():
        backward(test, model, test.rank, 1)
    backward(test, model, test.rank, 2)
    expect_step(test, model, [1, 2], held=lambda x: x, share=lambda x: x)


def step_of_fsdp(test: Rank) -> None:
    """Train with each layer's rows divided among the ranks."""
    # These take a second to import, and a torch without torch.distributed lacks them.
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard

    mesh = DeviceMesh.from_group(test.group(range(test.size)), test.device.type)
    model = network(test, 0)
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    backward(test, model, test.rank, 0)
    model.zero_grad()
    backward(test, model, test.rank, 1)

    def rows(whole: torch.Tensor) -> torch.Tensor:
        count = -(-len(whole) // test.size)
        return whole[test.rank * count :][:count]

    expect_step(test, model, [1], held=lambda x: x.to_local(), share=rows)
