"""Gives recurrent and attention modules the inputs that reach a backend's fused kernels.

The database's own are a few elements wide, and nearly all lack the batch that those kernels need.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from conformance.numerics.dtypes import BOOL
from conformance.numerics.operand import Operand
from conformance.opinfo.modules import RECURRENT, ModuleInput, recipe, stacked
from conformance.samples.generator import InputGenerator

Inputs = Iterator[ModuleInput]

_LENGTHS = [5, 7, 2]  # of the sequences in a batch
_BATCH, _LONGEST = len(_LENGTHS), max(_LENGTHS)
_WIDTH, _HEADS = 16, 2  # fused attention needs an even number of heads, each a multiple of 8 wide
_HIDDEN = 9
_LAYER = {"dim_feedforward": 12, "dropout": 0.0, "batch_first": True}
_PADDING = Operand.of(np.arange(_LONGEST) >= np.array(_LENGTHS)[:, None], BOOL)
_CAUSAL = Operand.of(np.triu(np.ones((_LONGEST, _LONGEST)), 1), BOOL)


def _sequences(name: str, data: InputGenerator) -> Inputs:
    """Yield a batch of sequences: whole, and then packed with an initial state."""
    x = data.random(_LONGEST, _BATCH, 5)
    yield ModuleInput(recipe(name, 5, _HIDDEN), (x,))
    h, c = (data.random(4, _BATCH, _HIDDEN) for _ in range(2))
    hidden, grad_inputs = ((h, c), (0, 1, 2)) if name == "LSTM" else (h, (0, 1))
    deep = recipe(name, 5, _HIDDEN, num_layers=2, bidirectional=True)
    for kwargs in ({}, {"lengths": _LENGTHS}):
        yield ModuleInput(deep, (x, hidden), kwargs, grad_inputs)


def _cells(name: str, data: InputGenerator) -> Inputs:
    x, h, c = data.random(_BATCH, 5), data.random(_BATCH, _HIDDEN), data.random(_BATCH, _HIDDEN)
    hidden, grad_inputs = ((h, c), (0, 1, 2)) if name == "LSTMCell" else (h, (0, 1))
    yield ModuleInput(recipe(name, 5, _HIDDEN), (x, hidden), {}, grad_inputs)


def _self_attention(name: str, data: InputGenerator) -> Inputs:
    x = data.random(_BATCH, _LONGEST, _WIDTH)
    for kwargs in (
        {"need_weights": False},
        {"key_padding_mask": _PADDING},
        {"attn_mask": _CAUSAL, "average_attn_weights": False},
    ):
        yield ModuleInput(recipe(name, _WIDTH, _HEADS, batch_first=True), (x, x, x), kwargs)


def _encoder_layers(name: str, data: InputGenerator) -> Inputs:
    x = data.random(_BATCH, _LONGEST, _WIDTH)
    for options, kwargs in (
        ({}, {}),
        ({"norm_first": True}, {"src_key_padding_mask": _PADDING}),
        ({"activation": "gelu"}, {"src_mask": _CAUSAL}),
        ({"layer_norm_eps": 0.1}, {"src_mask": _CAUSAL, "src_key_padding_mask": _PADDING}),
    ):
        yield ModuleInput(recipe(name, _WIDTH, _HEADS, **_LAYER, **options), (x,), kwargs)


def _encoders(name: str, data: InputGenerator) -> Inputs:
    """Yield stacks of layers, without the nested tensors that would zero the padding's outputs."""
    for layer in _encoder_layers("TransformerEncoderLayer", data):
        yield stacked(layer, enable_nested_tensor=False)


def _padded_source(name: str, data: InputGenerator) -> Inputs:
    """Yield a padded batch, which the encoder's fast path turns into a nested tensor."""
    source, target = data.random(_BATCH, _LONGEST, _WIDTH), data.random(_BATCH, 4, _WIDTH)
    masks = {"src_key_padding_mask": _PADDING, "memory_key_padding_mask": _PADDING}
    yield ModuleInput(recipe(name, _WIDTH, _HEADS, 1, 1, **_LAYER), (source, target), masks, (0, 1))


_TABLE: dict[str, Callable[[str, InputGenerator], Inputs]] = {
    **dict.fromkeys(RECURRENT, _sequences),
    **dict.fromkeys(("RNNCell", "GRUCell", "LSTMCell"), _cells),
    "MultiheadAttention": _self_attention,
    "TransformerEncoderLayer": _encoder_layers,
    "TransformerEncoder": _encoders,
    "Transformer": _padded_source,
}


def further_inputs(name: str, data: InputGenerator) -> list[ModuleInput]:
    """Return the kit's own inputs for the module of that name. Most modules have none."""
    return list(_TABLE[name](name, data)) if name in _TABLE else []
