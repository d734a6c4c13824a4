"""Wraps the installed torch's ModuleInfo database: its modules, and their samples as plain data."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.torch_private import ModuleInfo
from conformance.numerics.dtypes import FLOAT32, FLOAT64, DType
from conformance.opinfo import database
from conformance.opinfo.database import NotPlainDataError, SamplesError
from conformance.samples.sample import Operator, Sample

# cuDNN has their backward pass only in training mode.
RECURRENT = ("RNN", "GRU", "LSTM")

_LEFT_OUT = {
    **dict.fromkeys(
        [(name, "gradients in evaluation") for name in RECURRENT],
        "PyTorch refuses them on purpose where cuDNN runs the module.",
    ),
    ("LinearCrossEntropyLoss", "samples with options"): (
        "Its options are an object, and let each device choose its own precision."
    ),
}

# A recipe is the name of a class in torch.nn, its args, and its kwargs as a list of pairs. It holds
# no dict, since a sample finds its operands only in lists and tuples.
Recipe = tuple[str, tuple[Any, ...], list[tuple[str, Any]]]


def recipe(name: str, *args: Any, **kwargs: Any) -> Recipe:
    return name, args, list(kwargs.items())


@dataclass(frozen=True)
class ModuleInput:
    """How to build a module and how to call it, with Operands in place of tensors."""

    recipe: Recipe
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    grad_inputs: tuple[int, ...] = (0,)  # positions among the tensors in `args`


@cache
def entries() -> dict[str, ModuleInfo]:
    """Return the database's entries, by the name of their class."""
    database.entries()
    return {info.name: info for info in torch_private.module_infos()}


def left_out() -> dict[str, str]:
    """Map the parts of entries that are not tested to the reason."""
    return {
        f"nn.{name} ({part})": reason
        for (name, part), reason in _LEFT_OUT.items()
        if name in entries()
    }


def inputs(op: Operator, name: str, dtype: DType, seed: int) -> list[ModuleInput]:
    """Return the database's samples of a module. Raises a SamplesError if their generator does."""
    if name == "TransformerEncoder":  # its own are these too, but hold a layer that is built
        return [stacked(each) for each in inputs(op, "TransformerEncoderLayer", dtype, seed)]
    found = []
    try:
        with database.seeded(seed):
            for sample in entries()[name].samples(torch.float32):
                with suppress(NotPlainDataError):
                    found.append(_as_data(op, name, dtype, *sample))
    except Exception as error:
        raise SamplesError(
            f"torch's generator of samples for nn.{name} raised {type(error).__name__}: {error}"
        ) from error
    return [*map(_with_memory_masked, found)] if name == "Transformer" else found


def _as_data(
    op: Operator, name: str, dtype: DType, given: Any, options: Any, args: Any, kwargs: Any
) -> ModuleInput:
    def plain(*args: Any, **kwargs: Any) -> Sample:
        return database.as_data(op(*args, **kwargs), {FLOAT32: dtype, FLOAT64: dtype})

    # The module is built on the CPU and then moved, and takes an activation's name as well.
    given = ["gelu" if each is torch.nn.functional.gelu else each for each in given]
    options = {key: value for key, value in options.items() if key not in ("device", "dtype")}
    built, called = plain(*given, **options), plain(*args, **kwargs)
    return ModuleInput(
        recipe(name, *built.args, **built.kwargs),
        called.args,
        called.kwargs,
        plain(*args).grad_inputs,
    )


def stacked(layer: ModuleInput, **options: Any) -> ModuleInput:
    """Turn the input of a TransformerEncoderLayer into that of an encoder with two such layers."""
    kwargs = {"mask" if key == "src_mask" else key: value for key, value in layer.kwargs.items()}
    return replace(
        layer, recipe=recipe("TransformerEncoder", layer.recipe, 2, **options), kwargs=kwargs
    )


def _with_memory_masked(given: ModuleInput) -> ModuleInput:
    """Hide the source's padding from the decoder: only the fast path encodes it as zeros."""
    padding = given.kwargs.get("src_key_padding_mask")
    return replace(given, kwargs={**given.kwargs, "memory_key_padding_mask": padding})
