"""Cuts a large call down to a part that can be judged by itself.

Most kernels treat the slices along some axes independently, as a product does the rows of its first
operand. A part keeps some of those slices: always the last, where a kernel's tail is, and a sample.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from conformance.tracing.accuracy import ATTENTION
from conformance.tracing.kernels import Arguments, Kernel, each_tensor, tensors_in

Key = str | int  # an argument's name, or a result's position
Axis = dict[Key, int]  # where one independent axis lies, in each tensor that has it
Spot = tuple[Key, tuple[int, ...]]  # an element of an argument or of a result

_FAR_TOO_LARGE = 8  # times the limit; only then is an axis cut to one slice
_LIST_ITEMS = 4


@dataclass(frozen=True)
class Observed:
    """A call as the device made it. All its tensors are on the host."""

    kernel: Kernel
    arguments: Arguments  # from before the call
    results: list[Any]
    after: Arguments = field(default_factory=dict)  # some of the arguments, from after the call

    def __getitem__(self, key: Key) -> Any:
        return self.arguments.get(key) if isinstance(key, str) else self.results[key]

    @property
    def keys(self) -> list[Key]:
        return [*self.arguments, *range(len(self.results))]

    @property
    def size(self) -> int:
        """The number of elements in its largest tensor, counting attention's scores as one."""
        sizes = [x.numel() for x in tensors_in([*self.arguments.values(), *self.results])]
        if self.kernel.is_one_of(ATTENTION):
            sizes.append(math.prod(self["query"].shape[:-1]) * self["key"].shape[-2])
        return max(sizes, default=0)


@dataclass(frozen=True)
class Part:
    """A smaller call, and the indices that it keeps along each axis that was cut."""

    call: Observed
    kept: Sequence[tuple[Axis, list[int]]] = ()

    def in_the_whole(self, spot: Spot) -> Spot:
        key, index = spot[0], list(spot[1])
        for axis, indices in self.kept:
            if key in axis and -len(index) <= axis[key] < len(index):
                index[axis[key]] = indices[index[axis[key]]]
        return key, tuple(index)


@dataclass(frozen=True)
class _Way:
    """Axes along which a call can be cut, and the only results that then stay right, if not all."""

    axes: list[Axis]
    results: tuple[int, ...] = ()


def parts_of(
    call: Observed, limit: int, rng: np.random.Generator, focus: Spot | None = None
) -> Iterator[Part]:
    """Yield parts whose tensors have about `limit` elements at most, and that hold the `focus`.

    A call that is small, or that has no independent axis, is its own one part.
    """
    ways = _ways_for(call.kernel)
    if call.size <= limit or ways is None:
        yield Part(call)
        return
    mask = call["output_mask"]
    for way in ways(call):
        if not way.results or any(mask[n] for n in way.results):
            yield _part(call, way, limit, rng, focus)


def has_independent_axes(kernel: Kernel) -> bool:
    return _ways_for(kernel) is not None


def some_items(count: int, rng: np.random.Generator) -> list[int]:
    """Choose which items to judge, of the lists that a foreach kernel takes."""
    return _indices(count, min(count, _LIST_ITEMS), rng, None)


def _part(
    call: Observed, way: _Way, limit: int, rng: np.random.Generator, focus: Spot | None
) -> Part:
    if way.results:
        mask = [wanted and n in way.results for n, wanted in enumerate(call["output_mask"])]
        results = [x if n in way.results else None for n, x in enumerate(call.results)]
        call = replace(call, arguments=call.arguments | {"output_mask": mask}, results=results)
    lengths = [max((n for _, n in _along(call, axis)), default=1) for axis in way.axes]
    kept = []
    for axis, length, count in zip(
        way.axes, lengths, _counts(call, way, lengths, limit), strict=True
    ):
        if count < length:
            kept.append((axis, _indices(length, count, rng, _focused(axis, focus))))
    # The axis that loses most goes first, since each cut copies what it keeps.
    for axis, indices in sorted(
        kept, key=lambda cut: len(cut[1]) / lengths[way.axes.index(cut[0])]
    ):
        call = _cut(call, axis, indices)
    return Part(replace(call, arguments=_with_new_sizes(call)), kept)


def _counts(call: Observed, way: _Way, lengths: list[int], limit: int) -> list[int]:
    """Halve the longest axis of a tensor that is too large, until none is or none can be."""
    having = [{id(x) for x, n in _along(call, axis) if n > 1} for axis in way.axes]
    sizes: dict[int, float] = {id(x): x.numel() for x in tensors_in([call[k] for k in call.keys])}
    if call.kernel.is_one_of(ATTENTION):
        sizes[id(call["query"])] = call.size
    counts = list(lengths)

    def may_halve(n: int) -> bool:
        most = limit * (_FAR_TOO_LARGE if counts[n] == 2 else 1)
        return counts[n] > 1 and any(sizes[tensor] > most for tensor in having[n])

    while candidates := [*filter(may_halve, range(len(counts)))]:
        longest = max(candidates, key=counts.__getitem__)
        half = (counts[longest] + 1) // 2
        for tensor in having[longest]:
            sizes[tensor] *= half / counts[longest]
        counts[longest] = half
    return counts


def _along(call: Observed, axis: Axis) -> Iterator[tuple[torch.Tensor, int]]:
    """Yield each tensor that has the axis, with its length there."""
    for key in axis.keys() & call.keys:
        for x in tensors_in(call[key]):
            if -x.ndim <= axis[key] < x.ndim:
                yield x, x.shape[axis[key]]


def _focused(axis: Axis, focus: Spot | None) -> int | None:
    if focus is None or focus[0] not in axis:
        return None
    place, index = axis[focus[0]], focus[1]
    return index[place] if -len(index) <= place < len(index) else None


def _indices(length: int, count: int, rng: np.random.Generator, focus: int | None) -> list[int]:
    ends = [*range(length - 1, length - 1 - max(count // 8, 1), -1), *[0] * (count > 2)]
    sample = rng.choice(length, count, replace=False).tolist()
    return sorted([*dict.fromkeys([*([] if focus is None else [focus]), *ends, *sample])][:count])


def _cut(call: Observed, axis: Axis, indices: list[int]) -> Observed:
    index = torch.tensor(indices)

    def cut(key: Key, value: Any) -> Any:
        def tensor(x: torch.Tensor) -> torch.Tensor:
            has_it = key in axis and -x.ndim <= axis[key] < x.ndim and x.shape[axis[key]] > 1
            # index_select would first make a dense copy of the whole.
            return x[(slice(None),) * (axis[key] % x.ndim) + (index,)] if has_it else x

        return each_tensor(value, tensor)

    return Observed(
        call.kernel,
        {name: cut(name, value) for name, value in call.arguments.items()},
        [cut(n, value) for n, value in enumerate(call.results)],
        {name: cut(name, value) for name, value in call.after.items()},
    )


def _with_new_sizes(call: Observed) -> Arguments:
    """Return the arguments, with those that repeat a tensor's shape brought up to date."""
    a = dict(call.arguments)
    if a.get("bias_sizes") is not None:
        a["bias_sizes"] = [a["grad_output"].shape[1]]
    if "normalized_shape" in a:
        a["normalized_shape"] = list(a["input"].shape[-len(a["normalized_shape"]) :])
    if "input_size" in a:
        a["input_size"] = [*a["grad_output"].shape[:2], *a["input_size"][2:]]
    return a


def _rank(call: Observed) -> int:
    return max(x.ndim for x in tensors_in([call[key] for key in call.keys]))


def _everywhere(call: Observed, *axes: int) -> list[_Way]:
    return [_Way([dict.fromkeys(call.keys, axis) for axis in axes])]


def _pointwise(call: Observed) -> list[_Way]:
    return _everywhere(call, *range(-_rank(call), 0))


def _along_a_dim(call: Observed) -> list[_Way]:
    """Cut every axis but `dim`, which a reduction's results may lack."""
    a = call.kernel.with_defaults(call.arguments)
    rank, dims = _rank(call), a.get("dim")
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    others = [axis for axis in range(rank) if axis not in {dim % rank for dim in dims}]
    results = range(len(call.results))
    return [
        _Way(
            [
                dict.fromkeys(call.arguments, axis)
                | dict.fromkeys(results, axis if a.get("keepdim", True) else place)
                for place, axis in enumerate(others)
            ]
        )
    ]


def _matrices(left: str, right: str) -> Callable[[Observed], list[_Way]]:
    def ways(call: Observed) -> list[_Way]:
        rows = {key: -2 for key in call.keys if key != right}
        columns = {key: -1 for key in call.keys if key != left}
        return [_Way([rows, columns, dict.fromkeys(call.keys, -3)])]

    return ways


def _convolution(call: Observed) -> list[_Way]:
    outs, ins = (1, 0) if call["transposed"] else (0, 1)
    is_dense = call["groups"] == 1
    if "grad_output" not in call.arguments:
        filters: Axis = {"weight": outs, "bias": 0, 0: 1}
        images: Axis = {"input": 0, 0: 0}
        return [_Way([images, filters] if is_dense else [images])]
    in_channels: Axis = {"input": 1, "weight": ins, 0: 1, 1: ins}
    out_channels: Axis = {"grad_output": 1, "weight": outs, 1: outs, 2: 0}
    batch: Axis = {"grad_output": 0, "input": 0, 0: 0}
    return [
        _Way([batch, in_channels] if is_dense else [batch], results=(0,)),
        _Way([in_channels, out_channels] if is_dense else [], results=(1, 2)),
    ]


def _layer_norm(call: Observed) -> list[_Way]:
    leading = range(call["input"].ndim - len(call["normalized_shape"]))
    is_backward = "grad_out" in call.arguments
    by_row: list[Key] = ["input", "grad_out", "mean", "rstd", 0, *([] if is_backward else [1, 2])]
    rows = [dict.fromkeys(by_row, axis) for axis in leading]
    if not is_backward:
        return [_Way(rows)]
    columns: Axis = dict.fromkeys(["input", "grad_out", "weight", "bias", 1, 2], -1)
    parameters = tuple(range(1, len(call["output_mask"])))
    return [_Way(rows, results=(0,)), _Way([columns], results=parameters)]


def _channels(call: Observed) -> list[_Way]:
    channels = call["input"].shape[1]
    tensors = ((key, call[key]) for key in call.keys if isinstance(call[key], torch.Tensor))
    return [
        _Way([{k: int(x.ndim > 1) for k, x in tensors if x.ndim > 1 or x.shape == (channels,)}])
    ]


def _planes(call: Observed) -> list[_Way]:
    spatial = int(call.kernel.name.partition("d_")[0].removesuffix("d")[-1])
    return _everywhere(call, *range(_rank(call) - spatial))


def _heads(call: Observed) -> list[_Way]:
    names = ("query", "key", "value", "out", "grad_out", "grad_out_", "attn_mask", "attn_bias")
    keys: list[Key] = [*names, *range(3 if "out" in call.arguments else 1)]
    has_own_keys = call["query"].shape[-3] == call["key"].shape[-3]
    axes = [dict.fromkeys(keys, -4) | {"logsumexp": 0}, dict.fromkeys(keys, -3) | {"logsumexp": 1}]
    return [_Way(axes[: 1 + has_own_keys])]


# Patterns for operators' names. The first that matches counts.
_WAYS: dict[str, Callable[[Observed], list[_Way]]] = {
    "b?mm": _matrices("self", "mat2"),
    "addmm": _matrices("mat1", "mat2"),
    "baddbmm": _matrices("batch1", "batch2"),
    "convolution(_backward)?": _convolution,
    r"(native_layer|_fused_rms)_norm(_backward)?": _layer_norm,
    r"\w*batch_norm(_legit|_with_update|_backward)?(_no_training)?": _channels,
    r"_?(adaptive_)?(max|avg)_pool\dd\w*|_?upsample_\w+\dd\w*|re\w+tion_pad\dd\w*": _planes,
    ATTENTION: _heads,
    r"_(safe_|log_)?softmax(_backward_data)?|cat|cum(sum|prod)|sort|topk|sum|mean|a?(max|min)|any"
    r"|all|arg(max|min)|var(_mean)?|std|logsumexp|linalg_vector_norm": _along_a_dim,
    "embedding": lambda _: [_Way([{"weight": 1, 0: -1}])],
    "embedding_dense_backward": lambda _: [_Way([{"grad_output": -1, 0: 1}])],
    "nll_loss_backward": lambda call: [
        _Way([dict.fromkeys(["grad_output", "self", "target", 0], 0)] * (call["self"].ndim == 2))
    ],
}


def _ways_for(kernel: Kernel) -> Callable[[Observed], list[_Way]] | None:
    if kernel.is_pointwise:
        return _pointwise
    if kernel.takes_lists:
        return None
    return next((ways for names, ways in _WAYS.items() if kernel.is_one_of(names)), None)
