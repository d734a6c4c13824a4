"""Describes the overloads that reach a dispatch mode, and says which of them cannot be judged."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.numerics.nested import leaves

Arguments = dict[str, Any]  # by the names in the schema

VIEW = "only makes a view, or reads or changes metadata"
RANDOM = "draws random numbers"

# Patterns for operators' names, with the reason why no reference can say what they must give.
_NOT_JUDGED = {
    r"_unsafe_view|_reshape_alias|set|resize(_as)?|record_stream|sym_\w+|is_(pinned|set_to"
    r"|same_size)|_pin_memory|_fused_sdp_choice|_use_cudnn_\w+|_cudnn_rnn_flatten_weight": VIEW,
    r"(new_)?empty(_like|_strided|_permuted)?|_efficientzerotensor": "leaves its result unwritten",
    r"from_file|_print|_assert\w*|_functional_\w+|_cudnn_init_\w+": "computes nothing",
    r"_?linalg_(eig|eigh|eigvals|svd|qr|lu\w*|ldl\w+|det|slogdet|lstsq|solve_ex|inv_ex"
    r"|cholesky_ex)|geqrf|_?unique\w*|mode|_nested_\w+|\w*sparse\w*|_?to_mkldnn|\w*quantize_per\w+"
    r"|\w*int[48]pack\w*": "has a result that is not unique, or in a form of the backend's own",
    r"(_cudnn|miopen)?_ctc_loss_backward|_(flash|efficient|cudnn)_attention_\w+|rrelu\w+"
    r"|_thnn_fused_\w+_backward\w*|fractional_max_pool\dd_backward"
    r"|_embedding_bag_per_sample_weights_backward": "reads a buffer of the backend's own",
}
# These update the running statistics, though their schemas do not say so.
_UPDATING = (
    "native_batch_norm",
    "cudnn_batch_norm",
    "miopen_batch_norm",
    "batch_norm_update_stats",
)
_DROPOUT_OPTIONS = ("dropout_p", "dropout")


@dataclass(frozen=True, eq=False)
class Kernel:
    """One overload of an operator, such as `aten.add_.Tensor`."""

    overload: Any
    schema: torch_private.Schema

    @cached_property
    def name(self) -> str:
        """The operator's name without the overload's, such as `_foreach_add_`."""
        name = self.overload.__name__.partition(".")[0]
        return name if self.schema.namespace == "aten" else f"{self.schema.namespace}::{name}"

    @cached_property
    def operator(self) -> str:
        """The name that its in-place and foreach forms share, such as `add`."""
        name = self.name if self.name.endswith("__") else self.name.removesuffix("_")
        return name.removeprefix("_foreach_")

    @cached_property
    def written(self) -> tuple[str, ...]:
        return ("running_mean", "running_var") if self.name in _UPDATING else self.schema.written

    @cached_property
    def takes_lists(self) -> bool:
        """Whether it does the same, separately, to each item of its lists."""
        return bool(re.fullmatch(r"_foreach_\w+|_fused_(adamw?|sgd|adagrad)_", self.name))

    @cached_property
    def is_pointwise(self) -> bool:
        if self.takes_lists:
            return self.operator not in ("norm", "max", "powsum", "mm")
        return torch.Tag.pointwise in self.overload.tags or self.is_one_of(
            r"_to_copy|copy|clone|fill|zero|masked_fill|where|lerp|floor_divide|rsub|hardswish"
            r"|(ones|zeros|full)_like|native_dropout(_backward)?|(eq|ne|[lg][te])"
            r"|(gelu|silu|mish|elu|softplus|leaky_relu|hard\w+|threshold)(_backward)?"
        )

    @cached_property
    def not_judged(self) -> str:
        """Why none of its calls can be judged, or "" if some can."""
        if self.schema.namespace == "prim" or self._is_view:
            return VIEW
        if self.schema.namespace != "aten" or not torch_private.is_dispatched(self.overload):
            return "is no operator of ATen, so the kit has no reference for it"
        if reason := next((why for n, why in _NOT_JUDGED.items() if self.is_one_of(n)), ""):
            return reason
        if not (self.schema.returns_new_tensors or self.written or self.schema.outs):
            return "returns a number to the host"
        if self.schema.outs and self.without_out is None:
            return "has only a form with out="
        is_seeded = torch.Tag.nondeterministic_seeded in self.overload.tags
        has_dropout = self.name == "native_dropout" or {*_DROPOUT_OPTIONS} & {*self.parameters}
        return RANDOM if is_seeded and not has_dropout else ""

    @cached_property
    def without_out(self) -> Kernel | None:
        """For an out= overload, the one that returns new tensors from the same arguments."""
        if not self.schema.outs:
            return None
        wanted = tuple(name for name in self.parameters if name not in self.schema.outs)
        packet = self.overload.overloadpacket
        others = (kernel_of(getattr(packet, name)) for name in packet.overloads())
        types = torch_private.parameter_types
        return next(
            (
                other
                for other in others
                if other
                and other.parameters == wanted
                and types(other.overload) == types(self.overload)[: len(wanted)]
            ),
            None,
        )

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.schema.parameters

    def is_one_of(self, pattern: str) -> bool:
        return _matches(pattern, self.operator)

    def has_dropout(self, arguments: Arguments) -> bool:
        return any(arguments.get(name) for name in _DROPOUT_OPTIONS)

    def draws(self, arguments: Arguments) -> bool:
        """Return whether the call takes random numbers from a default generator."""
        if {*_DROPOUT_OPTIONS} & {*self.parameters}:
            return self.has_dropout(arguments)
        is_off = arguments.get("train") is False or arguments.get("generator") is not None
        return torch.Tag.nondeterministic_seeded in self.overload.tags and not is_off

    def bind(self, args: Any, kwargs: Mapping[str, Any]) -> Arguments:
        return dict(zip(self.parameters, args, strict=False), **kwargs)

    def with_defaults(self, arguments: Arguments) -> Arguments:
        """Return all the arguments, in the order of the schema."""
        return {n: arguments.get(n, self.schema.defaults.get(n)) for n in self.parameters}

    def spread(self, arguments: Arguments) -> tuple[tuple[Any, ...], Arguments]:
        """Return the arguments as args and kwargs."""
        rest, args = dict(arguments), []
        for name in self.parameters[: self.schema.positional]:
            if name not in rest:
                break
            args.append(rest.pop(name))
        return tuple(args), rest

    def __call__(self, arguments: Arguments) -> Any:
        args, kwargs = self.spread(arguments)
        return self.overload(*args, **kwargs)

    @property
    def _is_view(self) -> bool:
        return self.schema.returns_a_view or torch.Tag.inplace_view in self.overload.tags


@cache
def _matches(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, name) is not None


@cache
def kernel_of(overload: Any) -> Kernel | None:
    """Describe an overload. Return None for a higher-order operator, such as `cond`."""
    schema = torch_private.schema_of(overload)
    return Kernel(overload, schema) if schema else None


def kernel_named(name: str) -> Kernel | None:
    """Find an overload of ATen by a name such as `add.Tensor`, if this torch has it."""
    operator, _, overload = name.partition(".")
    return kernel_of(getattr(getattr(torch.ops.aten, operator, None), overload, None))


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Yield the tensors in a value, in lists, or among the values of a dict."""
    items = list(value.values()) if isinstance(value, dict) else value
    return (leaf for leaf in leaves(items) if isinstance(leaf, torch.Tensor))


def each_leaf(value: Any, change: Callable[[Any], Any]) -> Any:
    """Return a copy of nested lists, tuples and dicts, with `change` applied to what they hold."""
    if isinstance(value, dict):
        return {name: each_leaf(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(each_leaf(x, change) for x in value)
    return change(value)


def each_tensor(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    """Apply `change` to each tensor. One that occurs twice is changed once, and stays one."""
    changed: dict[int, Any] = {}

    def once(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if id(leaf) not in changed:
            changed[id(leaf)] = change(leaf)
        return changed[id(leaf)]

    return each_leaf(value, once)
