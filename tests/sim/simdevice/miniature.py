"""Shrinks the exhaustive level to a few chunks and to 8 bits fewer, and plants faults of that size.

SIM_MINIATURE lists, with commas: `faulty`, `slow`, `false-float64`, `cramped` and `hushed`.
"""

import os
import time

import torch

import simdevice
from simdevice import replace, troubles

FEWER_BITS = 8
WRAP = 2 ** (32 - FEWER_BITS)
# The first inputs of the chunks that are swept: 0, 3, -5, an infinity, a NaN, and the like.
CHUNKS = (0, 0x40400000, 0xC0A00000, 0x7F800000, 0xFFC00000, 0x42B00000, 0x00800000, 0xBF800000)
NEEDLE = 0x1234 + 2**16  # the place in a chunk of the one input that is wrong


def start():
    simdevice.start()
    _shrink()
    for name in filter(None, os.environ.get("SIM_MINIATURE", "").split(",")):
        _TRAITS[name]()


def _shrink():
    from conformance.devices import periodic_tensors, prefilter
    from conformance.samples.sample import Enlargement

    prefilter.chunk_size = lambda scratch_device: 2 * prefilter.RUN
    prefilter.chunk_starts = lambda size: [bits - (bits >> 31 << 32) for bits in CHUNKS]
    periodic_tensors._SLAB >>= 4
    initialise = Enlargement.__init__
    Enlargement.__init__ = lambda self, bits, *a, **k: initialise(self, bits - FEWER_BITS, *a, **k)


def _at_one_input(overload, chunk, change, mode="eager"):
    def kernel(call):
        right = call()
        is_needle = call.x.view(torch.int32) == chunk + NEEDLE - (chunk >> 31 << 32)
        return torch.where(is_needle, change(right), right)

    replace(overload, kernel, lambda c: c.element_type is torch.float32 and c.site.mode == mode)


def _when_long(overload, kernel, least=WRAP):
    replace(overload, kernel, lambda call: call.x.numel() > least)


def _rows_left_unwritten(call):
    outputs = call()
    outputs[0].view(-1)[WRAP:] = 0
    return outputs


def _offset_wraps(call):
    x = call.x.clone()
    x.view(-1)[WRAP:] = x.view(-1)[: x.numel() - WRAP]
    return call(x)


def _one_block_is_skipped(call):
    result = call()
    result[WRAP // 3 :][:32] = 0
    return result


def _faulty():
    _at_one_input("exp", 0x40400000, lambda y: y * (1 + 2**-20))
    _at_one_input("tanh", 0x40400000, lambda y: y * (1 - 2**-20), mode="compiled")
    # Its neighbours are rightly off by more ULPs, since the formula cancels there.
    _at_one_input("gelu", 0xC0A00000, lambda y: y + 1e-4)
    _at_one_input("sqrt", 0xC0A00000, torch.zeros_like)
    _at_one_input("isnan", 0xFFC00000, torch.zeros_like)
    # The float64 kernel is wrong too, by more, and elsewhere.
    _at_one_input("log2", 0x40400000, lambda y: y * (1 + 2**-19))
    replace("log2", lambda call: call() * (1 + (call.x % 2**-7 == 2**-8)), _is_double)
    # And this one is the float32 kernel, with its fault.
    _at_one_input("sin", 0x40400000, lambda y: y * 2)
    replace("sin", lambda call: call(call.x.float()).double(), _is_double)
    _when_long("native_layer_norm", _rows_left_unwritten)
    _when_long("bmm", _offset_wraps)
    _when_long("index_select", _offset_wraps)
    _when_long("neg", _one_block_is_skipped)
    _when_long("argmax", lambda call: call() % (WRAP // 2), least=WRAP // 2)


def _is_double(call):
    return call.element_type is torch.float64


def _false_float64():
    replace("add.Tensor", lambda call: call().float().double(), _is_double)


def _slow():
    replace("exp", lambda call: time.sleep(1) or call(), _is_double)


def _cramped():
    torch.sim.mem_get_info = lambda index: (2**29, 2**30)


def _hushed():
    """The one warning of a fallback goes to the kit's own copy, and not to the huge call."""
    _when_long("copy_", troubles.warns_once, least=WRAP // 16)
    _when_long("neg", troubles.warns_once, least=WRAP // 4)


_TRAITS = {
    "faulty": _faulty,
    "slow": _slow,
    "false-float64": _false_float64,
    "cramped": _cramped,
    "hushed": _hushed,
}
