"""Describes a step: a template for one line of a generated program."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Effect(Enum):
    """Says what a step does to memory."""

    NEW = auto()  # it gives a new tensor
    VIEW = auto()
    MAYBE_VIEW = auto()  # a view or a copy, depending on the operand's strides
    WRITE = auto()  # it changes the values of its first operand
    METADATA = auto()  # it changes the shape of its operand in place
    NONE = auto()  # it has no operand and no result


class Rounding(Enum):
    """Says when a step is exact, given operands that are exact."""

    IF_TOO_LONG = auto()  # when its operands and its result fit their dtypes
    # When the sum of its terms' magnitudes fits too. The template must not subtract, since it is
    # run on the magnitudes to find that sum.
    IN_SUMS = auto()
    ALWAYS = auto()


class Continuity(Enum):
    """Says what a rounding error in an operand can do to a step. It may need exact ones."""

    SMOOTH = auto()
    KINKED = auto()  # the gradient jumps, as relu's does; a rounded operand must keep clear of that
    TIED = auto()  # PyTorch does not say which of two equal values gets the gradient
    JUMPS = auto()  # the value jumps, as a comparison's does


class Needs(Enum):
    """Says what a step's first operand must be. It is never a bool tensor."""

    ANYTHING = auto()
    FLOATS = auto()  # since few devices have such a kernel for integers
    INTEGERS = auto()
    KNOWN_STRIDES = auto()  # the same strides on every device
    CONTIGUOUS = auto()  # and known to be so on every device


@dataclass(frozen=True)
class Step:
    """A line of source with holes in braces, which `holes.py` describes and fills."""

    template: str
    effect: Effect = Effect.NEW
    rounding: Rounding = Rounding.IF_TOO_LONG
    continuity: Continuity = Continuity.SMOOTH
    needs: Needs = Needs.ANYTHING

    @property
    def has_result(self) -> bool:
        return self.effect in (Effect.NEW, Effect.VIEW, Effect.MAYBE_VIEW)

    @property
    def changes_its_operand(self) -> bool:
        return self.effect in (Effect.WRITE, Effect.METADATA)
