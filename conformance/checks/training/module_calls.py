"""Builds a module from plain data and calls it, on the device or as the CPU's reference.

A reproducer carries a copy of these functions, so they may use nothing but torch and each other.
"""

from __future__ import annotations

from typing import Any

import torch

State = list[tuple[str, torch.Tensor]]


def module_outputs(
    recipe: Any, state: State, args: Any, *, to: Any, training: bool, **kwargs: Any
) -> list[torch.Tensor]:
    """Return the module's outputs, and then its buffers as the call has left them."""
    module = loaded(recipe, state, to).train(training)
    with torch.set_grad_enabled(training):  # the transformer's fast path needs both to be off
        outputs = called(module, args, **kwargs)
    return [*outputs, *(buffer for name, buffer in module.named_buffers() if name in dict(state))]


def module_gradients(
    recipe: Any,
    state: State,
    args: Any,
    grad_outputs: list[torch.Tensor],
    *,
    to: Any,
    training: bool,
    grad_inputs: tuple[int, ...],
    **kwargs: Any,
) -> list[torch.Tensor]:
    """Return the gradients of the chosen inputs, and then those of the module's parameters."""
    module = loaded(recipe, state, to).train(training)
    inputs = [tensors_in(args)[position].requires_grad_() for position in grad_inputs]
    outputs = [x for x in called(module, args, **kwargs) if x.is_floating_point()]
    inputs += module.parameters()
    return list(torch.autograd.grad(outputs, inputs, grad_outputs, materialize_grads=True))


def built(name: str, args: Any, kwargs: Any) -> torch.nn.Module:
    """Build a module on the CPU. Its initial weights leave the generator as it was."""
    if name == "TransformerEncoder":
        args = built(*args[0]), *args[1:]
    with torch.random.fork_rng(devices=[], device_type="cpu"):
        return getattr(torch.nn, name)(*args, **dict(kwargs))


def loaded(recipe: Any, state: State, to: Any) -> torch.nn.Module:
    """Build a module, load its state on the CPU, and move it to the device."""
    device, dtype = to
    module = built(*recipe).to(dtype)
    # Not strict, since a loss has its weights from the recipe.
    module.load_state_dict({name: x.cpu() for name, x in state}, strict=False)
    return module.to(device)


def called(module: Any, args: Any, lengths: Any = None, **kwargs: Any) -> list[torch.Tensor]:
    """Call the module and list its outputs. With `lengths`, its input is a packed sequence."""
    if lengths is None:
        return tensors_in(module(*args, **kwargs))
    packed = torch.nn.utils.rnn.pack_padded_sequence(args[0], lengths, enforce_sorted=False)
    output, hidden = module(packed, *args[1:])
    return tensors_in([output.data, hidden])


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []
