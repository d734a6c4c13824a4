"""Tells where a running model is: in which module, and at which node of autograd's graph."""

from __future__ import annotations

import torch

MODULE_CALL = "_call_impl"  # the method in which a Module runs its hooks and its `forward`


def in_compiled_backward() -> bool:
    """Return whether autograd is running the backward pass of a compiled graph."""
    node = torch._C._current_autograd_node()
    return node is not None and node.name() == "CompiledFunctionBackward"


def backward_number() -> int | None:
    """Return the number of the autograd node that is running, if there is one."""
    node = torch._C._current_autograd_node()
    return None if node is None else node._sequence_nr()


def forward_number() -> int:
    """Return the number of this thread's newest autograd node."""
    return torch.autograd._get_sequence_nr() - 1
