"""The checks that run each network, train it, and decode with its cache."""

from __future__ import annotations

import torch

from conformance.checks.kinds.network_job import Job, Tensors
from conformance.checks.kinds.networks import on_networks
from conformance.checks.models.convnet import ConvNet
from conformance.checks.models.decoder import Decoder
from conformance.checks.models.encoder import Encoder
from conformance.checks.models.experts import MixtureOfExperts
from conformance.checks.models.lstm import Translator
from conformance.checks.models.recommender import Recommender
from conformance.checks.models.unet import UNet

NETWORKS = {
    "decoder": Decoder,
    "encoder": Encoder,
    "mixture_of_experts": MixtureOfExperts,
    "convnet": ConvNet,
    "unet": UNet,
    "lstm": Translator,
    "recommender": Recommender,
}


@on_networks(NETWORKS, smoke=["decoder"])
def inference(job: Job) -> Tensors:
    """In evaluation mode, a network gives the right outputs for two batches."""
    forward = job.prepared(job.network.eval())
    with torch.no_grad():
        return {
            f"the output for batch {number}": forward(*inputs)
            for number, (inputs, _) in enumerate(job.batches(2), start=1)
        }


@on_networks(NETWORKS, smoke=["decoder"], backward=True)
def training(job: Job) -> Tensors:
    """Three steps of training give the right losses, gradients, parameters and buffers."""
    network, optimizer, found = job.network, job.network.optimizer(), {}
    loss_of = job.prepared(lambda inputs, y: network.loss(network(*inputs).to(job.dtype), y))
    scale = 1024 if job.autocast is torch.float16 else 1  # or small gradients would underflow
    for step, batch in enumerate(job.batches(3), start=1):
        optimizer.zero_grad()
        found[f"the loss of step {step}"] = loss = loss_of(*batch)
        (loss * scale).backward()
        for name, parameter in reversed([*network.named_parameters()]):
            if parameter.grad is not None:
                found[f"the gradient of {name} in step {step}"] = parameter.grad.div_(scale)
        optimizer.step()
    return found


@on_networks({"decoder": Decoder})
def decoding(job: Job) -> Tensors:
    """Decoding token by token with the key-value cache gives the logits of decoding without it."""
    network = job.network.eval()
    (((tokens, positions), _),) = job.batches(1)
    forward, caches = job.prepared(network), network.empty_caches(len(tokens))
    sizes = [9, 1, 1, 1, 1]  # a prompt, and then one token at a time
    pieces = zip(tokens.split(sizes, dim=1), positions.split(sizes), strict=True)
    with torch.no_grad():
        whole = job.prepared(network, eager=True)(tokens, positions)
        cached = [forward(new.contiguous(), at.clone(), caches) for new, at in pieces]
    return {
        "the output without the cache": whole,
        "the output with the cache": torch.cat(cached, 1),
    }
