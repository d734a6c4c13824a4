"""The themes of generated programs: which steps each draws, and on what inputs."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from conformance.numerics.layouts import Shape
from conformance.programs import steps
from conformance.programs.program import Values
from conformance.programs.step import Step

FEWEST_STEPS, MOST_STEPS = 3, 15

_SMALL_LENGTHS = (1, 2, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 33)
# At such sizes a GPU compiler loops over a row, splits a reduction among blocks, pads a product, or
# fuses the reductions over rows and over columns.
_LARGE_SHAPES = (
    *((4, 1025), (3, 4099), (2, 33000), (70001,), (40000, 6), (5000, 96), (8192, 64)),
    *((257, 129), (130, 130), (1, 2050), (1500, 2, 3), (2, 1100, 5), (48, 8, 192), (6, 17, 17, 17)),
)
# A kernel that transposes works in square tiles. These fill one or more, and most leave a rest.
_TILED_LENGTHS = (1, 8, 16, 18, 34, 66)


def _shapes(lengths: tuple[int, ...], most: int) -> Callable[[random.Random], Shape]:
    """Return what draws a shape of at most so many elements, often with equal lengths."""

    def draw(dice: random.Random) -> Shape:
        while True:
            chosen = dice.choices(lengths, k=dice.choice((1, 2, 3, 4)))
            shape = tuple(dice.choices(chosen, k=dice.choice((1, 2, 2, 2, 3, 3, 4))))
            if 1 < math.prod(shape) <= most:
                return shape

    return draw


_small_shape = _shapes(_SMALL_LENGTHS, 3000)


@dataclass(frozen=True)
class Theme:
    """Each line is drawn by choosing a group by its weight, and then one of its steps."""

    weights: dict[tuple[Step, ...], int]
    opening: tuple[Step, ...] = ()  # if given, the first line is one of these
    most_steps: int = MOST_STEPS
    subjects: int = 1  # how many inputs, all of one shape, can be a line's main operand
    draw_shape: Callable[[random.Random], Shape] = _small_shape
    values: Values = Values.SMALL


THEMES = {
    "mixed": Theme(
        {
            steps.POINTWISE: 6,
            steps.NEUTRAL: 2,
            steps.REDUCTIONS: 3,
            steps.SCANS: 1,
            steps.PRODUCTS: 2,
            steps.WINDOWS: 2,
            steps.MOVES: 2,
            steps.SCATTERS: 2,
            steps.CASTS: 1,
            steps.COMMON_VIEWS: 5,
            steps.VIEWS: 4,
            steps.WRITES: 1,
        }
    ),
    "views": Theme(
        {
            steps.POINTWISE: 3,
            steps.NEUTRAL: 3,
            steps.REDUCTIONS: 1,
            steps.MOVES: 1,
            steps.SCATTERS: 5,
            steps.COMMON_VIEWS: 6,
            steps.VIEWS: 6,
            steps.WRITES: 4,
            steps.WRITE_BACKS: 3,
        }
    ),
    "large": Theme(
        {
            steps.POINTWISE: 5,
            steps.REDUCTIONS: 7,
            steps.SCANS: 1,
            steps.PRODUCTS: 1,
            steps.MOVES: 1,
            steps.CASTS: 1,
            steps.COMMON_VIEWS: 3,
            steps.VIEWS: 2,
        },
        most_steps=7,
        draw_shape=lambda dice: dice.choice(_LARGE_SHAPES),
    ),
    "control": Theme(
        {
            steps.POINTWISE: 4,
            steps.NEUTRAL: 1,
            steps.REDUCTIONS: 1,
            steps.COMMON_VIEWS: 2,
            steps.VIEWS: 2,
            steps.WRITES: 3,
            steps.BREAKS: 2,
            steps.CONTROL_FLOW: 2,
        }
    ),
    "writes": Theme(
        {
            steps.REWRITES: 8,
            steps.WRITES: 5,
            steps.WRITE_BACKS: 1,
            steps.POINTWISE: 2,
            steps.NEUTRAL: 1,
            steps.COMMON_VIEWS: 1,
            steps.STORAGE_VIEWS: 2,
        },
        most_steps=8,
        subjects=2,
    ),
    "constants": Theme(
        {
            steps.CONSTANTS: 3,
            steps.POINTWISE: 3,
            steps.REDUCTIONS: 3,
            steps.SCANS: 3,
            steps.PRODUCTS: 1,
            steps.MOVES: 2,
            steps.SCATTERS: 2,
            steps.CASTS: 1,
            steps.COMMON_VIEWS: 1,
            steps.WRITES: 2,
            steps.LESS_COMMON: 1,
        },
        opening=steps.CONSTANTS,
        most_steps=10,
    ),
    "integers": Theme(
        {
            steps.INTEGERS: 12,
            steps.MASKS: 2,
            steps.CONSTANTS: 1,
            steps.REDUCTIONS: 3,
            steps.SCANS: 1,
            steps.MOVES: 2,
            steps.PADS: 1,
            steps.SCATTERS: 1,
            steps.COMMON_VIEWS: 1,
        },
        most_steps=10,
    ),
    "special": Theme(
        {steps.NON_FINITE: 10, steps.MOVES: 1, steps.COMMON_VIEWS: 1},
        most_steps=8,
        values=Values.SPECIAL,
    ),
    "tiled": Theme(
        {
            steps.COMMON_VIEWS: 4,
            steps.POINTWISE: 3,
            steps.PADS: 3,
            steps.PRODUCTS: 2,
            steps.REDUCTIONS: 3,
            steps.MOVES: 1,
            steps.CASTS: 1,
        },
        opening=steps.COMMON_VIEWS,
        most_steps=10,
        draw_shape=_shapes(_TILED_LENGTHS, 40_000),
    ),
    "sundry": Theme(
        {
            steps.LESS_COMMON: 7,
            steps.TRANSFORMS: 2,
            steps.FUNCTIONS: 2,
            steps.MASKS: 1,
            steps.POINTWISE: 2,
            steps.REDUCTIONS: 3,
            steps.COMMON_VIEWS: 3,
            steps.VIEWS: 1,
        },
        most_steps=10,
    ),
}
