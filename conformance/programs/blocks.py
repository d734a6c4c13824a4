"""The blocks of a network that compilers match as a whole, and replace by a kernel of their own.

Each step takes the result of the one before as `a`. The first alternative of each choice gives the
usual form, and a generated program departs from that form in one place.
"""

from __future__ import annotations

from dataclasses import dataclass

from conformance.programs.step import Rounding, Step
from conformance.programs.steps import (
    SCATTERS,
    exact,
    kinked,
    maybe_view,
    product,
    rounds,
    summing,
    view,
    write,
)


@dataclass(frozen=True)
class Block:
    """A chain of steps, with the lengths that each axis of its first input may have."""

    lengths: tuple[tuple[int, ...], ...]
    steps: tuple[Step | tuple[Step, ...], ...]  # a tuple stands for any one of its steps

    @property
    def writes(self) -> bool:
        """Whether it writes to an input, and so runs without gradients and outside autocast."""
        return any(isinstance(step, Step) and step.changes_its_operand for step in self.steps)


# Equal lengths let a compiler mistake one axis for another, and still get a result of some shape.
_HEADS = ((1, 2, 4), (4, 4, 4, 3), (4, 4, 4, 5), (4, 8, 16))
_TOKENS = ((1, 2, 8, 64, 100), (1, 5, 8, 12), (8, 33, 128, 200))
_IMAGES = ((1, 2, 4), (3, 4, 33), (4, 9, 10), (4, 9, 13))
_ORDERS = "0, 2, 1, 3|0, 1, 2, 3|2, 0, 1, 3|1, 2, 0, 3"
_FIELDS = 5


def _embedded(field: int) -> str:
    return f"F.embedding({{fields({_FIELDS})}}[..., {field}], {{new(64, a.shape[-1])}})"


BLOCKS = {
    "attention": Block(
        _HEADS,
        (
            view("{like(first)}.{transpose(-2, -1)|permute(0, 2, 3, 1)|permute(1, 0, 3, 2)}"),
            product("{first} @ {a}"),
            rounds("{a} {* 0.5|/ 4.0|* -0.25|+ 0.5}"),
            rounds("{a}.softmax({-1|-2|1})"),
            product("{a} @ {like(first)}{|.transpose(1, 2)}"),
        ),
    ),
    "masked_attention": Block(
        _HEADS,
        (
            view("{like(first)}.permute({" + _ORDERS + "}).transpose(-2, -1)"),
            product("{first}.permute({" + _ORDERS + "}) @ {a}"),
            rounds("{a} {/ 4.0|* 0.25} {+|-|*} {new(*a.shape[-2:])}{|.t()|[:1]}"),
            rounds("{a}.softmax({-1|-2})"),
            product("{a} @ {like(first)}.permute({" + _ORDERS + "})"),
        ),
    ),
    "layer_norm": Block(
        _TOKENS,
        (
            exact("{a} + {like(a)}"),
            rounds("{a} - {a}.mean({-1|0}, keepdim=True)"),
            rounds("{a} * ({a}.var({-1|0}, correction={0|1}, keepdim=True) + 0.01).rsqrt()"),
            exact("{a} {*|+} {new(a.shape[-1])} + {new(1, a.shape[-1])}"),
        ),
    ),
    "embedding": Block(
        ((1, 2, 8, 64, 96), (1, 5, 8), (8, 33, 128, 192)),
        (
            exact(_embedded(0)),
            # With so many tables, a compiler stores their sum instead of computing it twice.
            *(exact("{a} + " + _embedded(field)) for field in range(1, _FIELDS)),
            product("{a} + F.linear({new(*a.shape[:-1], 2)}, {new(a.shape[-1], 2)})"),
            rounds("{a} * ({a}.pow(2).mean({-1|0}, keepdim=True) + 0.01).rsqrt()"),
            exact("{a} {*|+} {new(a.shape[-1])}"),
        ),
    ),
    "mlp": Block(
        _TOKENS,
        (
            product("F.linear({a}, {new(n, a.shape[-1])}, {new(n)}{|[:1]| * 0})"),
            kinked("{a}.{relu()|clamp(0, 6)|abs()}"),
            product("{a} @ {new(a.shape[-1], first.shape[-1])}"),
            exact("torch.add({a}, {first}, alpha={1|2|-1})"),
            rounds("F.{gelu|silu|softplus}({a})"),
        ),
    ),
    "gated_mlp": Block(
        _TOKENS,
        (
            product("{a} @ {new(a.shape[-1], 16)} {+|-|*} {new(16)}"),
            rounds("F.{silu|gelu}({a}.chunk(2, {-1|0})[0]) * {a}.chunk(2, {-1|0})[{1|0}]"),
            product("F.linear({a}, {new(n, a.shape[-1])})"),
            rounds("F.cross_entropy({a}.flatten(0, -2), {tokens(a[..., 0].numel())} % 2)"),
        ),
    ),
    "conv_norm": Block(
        _IMAGES,
        (
            rounds("F.conv2d({a}, {new(4, a.shape[1], 3, 3)}, {new(4)}, padding={1|0|2})"),
            rounds(
                "F.batch_norm({a}, {statistic(4)}, {statistic(4)}[:], {new(4)}, eps={0.01|1.0})"
            ),
            rounds("F.{silu|gelu}({a})"),
            exact("{a} {+|-|*} {like(a)}{|[:1]|[..., :1]}"),
        ),
    ),
    "pooled_head": Block(
        _IMAGES,
        (
            rounds("F.{adaptive_avg_pool2d|avg_pool2d}({a}, {7|1|2|(3, 1)})"),
            maybe_view("{a}.flatten({1|2|0})"),
            rounds("{a}.{sum|mean|logsumexp}({-1|0})"),
        ),
    ),
    "cache_update": Block(
        ((2, 3, 8), (1, 4, 33)),
        (
            SCATTERS,
            write("{first}.{copy_|add_}({a})"),
            summing("{first}.sum({-1|0})"),
        ),
    ),
    "optimizer": Block(
        ((1, 8, 33), (8, 33, 1025)),
        (
            write("{state('mean')}.lerp_({first}, {0.25|0.75|1.0})", rounding=Rounding.ALWAYS),
            write("{state('square')}.mul_({0.5|1}).addcmul_({first}, {first}, value={0.5|1})"),
            rounds("{state('square')}.sqrt() {+ 0.125|* 2 + 1}"),
            write(
                "{state('parameter')}.addcdiv_({state('mean')}, {a}, value={-0.5|1})",
                rounding=Rounding.ALWAYS,
            ),
        ),
    ),
}
