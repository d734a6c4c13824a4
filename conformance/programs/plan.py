"""Names the generated programs. A program follows from its case's id alone.

This needs no torch, so `conformance fuzz` can name programs for its workers.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace

from conformance.config.batches import PROGRAMS_IN_A_GRAPH
from conformance.model import FLOAT_NAMES, Case, Mode
from conformance.programs.blocks import BLOCKS

# How many graphs the fixed set has of each check, dtype and mode. Under autocast, the dtype is
# autocast's, and the inputs are float32.
_GRAPHS = {
    ("inference", "float32", Mode.COMPILED): 32,
    ("inference", "float32", Mode.DYNAMIC): 12,
    ("inference", "bfloat16", Mode.COMPILED): 6,
    ("inference", "float16", Mode.COMPILED): 4,
    ("inference", "float16", Mode.DYNAMIC): 2,
    ("inference", "float64", Mode.COMPILED): 4,
    ("inference", "int32", Mode.COMPILED): 2,
    ("inference", "int64", Mode.COMPILED): 2,
    ("inference", "int64", Mode.DYNAMIC): 2,
    ("training", "float32", Mode.COMPILED): 28,
    ("training", "float32", Mode.DYNAMIC): 8,
    ("training", "bfloat16", Mode.COMPILED): 4,
    ("training", "float16", Mode.COMPILED): 2,
    ("training", "float64", Mode.COMPILED): 2,
    ("autocast", "bfloat16", Mode.COMPILED): 8,
    ("autocast", "float16", Mode.DYNAMIC): 2,
    ("autocast_training", "bfloat16", Mode.COMPILED): 6,
    ("autocast_training", "float16", Mode.COMPILED): 2,
}
# Further graphs each take turns among a few themes that look for one kind of defect.
_OF_FLOATS = ("writes", "constants", "special", "tiled", "writes", "constants", "special", "sundry")
_OF_INTEGERS = ("integers", "writes", "integers", "constants")
_IN_TRAINING = ("sundry", "tiled", "sundry", "writes", "sundry", "constants", "sundry", "tiled")
_FOCUSED_GRAPHS = {
    ("inference", "float32", Mode.COMPILED, _OF_FLOATS): 14,
    ("inference", "float32", Mode.DYNAMIC, _OF_FLOATS): 3,
    ("inference", "bfloat16", Mode.COMPILED, _OF_FLOATS): 2,
    ("inference", "float16", Mode.COMPILED, _OF_FLOATS): 2,
    ("inference", "int64", Mode.COMPILED, _OF_INTEGERS): 3,
    ("inference", "int32", Mode.DYNAMIC, _OF_INTEGERS): 2,
    ("inference", "int8", Mode.COMPILED, ("integers",)): 2,
    ("inference", "uint8", Mode.COMPILED, ("integers",)): 3,
    ("training", "float32", Mode.COMPILED, _IN_TRAINING): 7,
    ("training", "bfloat16", Mode.COMPILED, _IN_TRAINING): 1,
    ("training", "float16", Mode.COMPILED, _IN_TRAINING): 1,
}
_KINDS: list[tuple[str, str, Mode, tuple[str, ...]]] = [
    *((*kind, ()) for kind, graphs in _GRAPHS.items() for _ in range(graphs)),
    *(kind for kind, graphs in _FOCUSED_GRAPHS.items() for _ in range(graphs)),
]
# The fixed set ends with the blocks unchanged, at their longest. `fuzz` would only repeat them.
LONGEST = "longest_"
_LONGEST_BLOCKS = tuple(LONGEST + name for name, block in BLOCKS.items() if not block.writes)
_KINDS_OF_LONGEST_BLOCKS = [
    ("inference", "float32", Mode.COMPILED, _LONGEST_BLOCKS),
    ("training", "float32", Mode.COMPILED, _LONGEST_BLOCKS),
    ("autocast", "bfloat16", Mode.COMPILED, _LONGEST_BLOCKS),
]
_MORE = "more_"  # begins the name of the family at the exhaustive level
_BLOCK = "block"
_ROTATION = (
    *("mixed", "views", _BLOCK, "views", "large", "mixed", _BLOCK, "control"),
    *("mixed", "views", _BLOCK, "views", "large", "mixed", _BLOCK, "views"),
)
_ROTATION_UNDER_AUTOCAST = ("mixed", _BLOCK, _BLOCK, _BLOCK, "large", _BLOCK, _BLOCK, _BLOCK)
_GRAPHS_FOR_A_SEED = 125_000_000  # so that a program's number begins with its seed plus one


def fixed_cases() -> Iterator[Case]:
    """Yield the programs of the suite. The full level has time for three quarters of them."""
    for graph, kind in enumerate(_KINDS + _KINDS_OF_LONGEST_BLOCKS):
        prefix = _MORE if graph % 4 == 1 and graph < len(_KINDS) else ""
        yield from (replace(case, check=prefix + case.check) for case in _cases(graph, *kind))


def seed_of(case: Case) -> str:
    """Return the text from which the program is drawn. It does not depend on the case's level."""
    return case.plain.id.removeprefix(_MORE)


def further_graphs(seed: int) -> Iterator[list[Case]]:
    """Yield other programs without end, a graph's worth at a time, in the fixed set's mix."""
    kinds = random.Random(seed)
    for graph in itertools.count((seed + 1) * _GRAPHS_FOR_A_SEED):
        yield _cases(graph, *kinds.choice(_KINDS))


def theme_of(case: Case) -> str:
    """Return the name of the program's theme or block."""
    return case.op.rpartition("_")[0]


def turn_of(case: Case) -> int:
    """Return about how many programs before this one start from the same block."""
    check = case.check.partition(".")[2]
    return _blocks_before(int(case.op.rpartition("_")[2]), check) // len(_blocks_for(check))


def _cases(graph: int, check: str, dtype: str, mode: Mode, focus: tuple[str, ...]) -> list[Case]:
    numbers = range(graph * PROGRAMS_IN_A_GRAPH, (graph + 1) * PROGRAMS_IN_A_GRAPH)
    themes = {n: focus[n % len(focus)] if focus else _theme(n, check, dtype) for n in numbers}
    return [Case(f"programs.{check}", f"{theme}_{n}", dtype, mode) for n, theme in themes.items()]


def _theme(number: int, check: str, dtype: str) -> str:
    rotation, blocks = _rotation(check), _blocks_for(check)
    theme = rotation[number % len(rotation)]
    if theme != _BLOCK:
        return theme
    return blocks[_blocks_before(number, check) % len(blocks)] if dtype in FLOAT_NAMES else "views"


def _rotation(check: str) -> tuple[str, ...]:
    return _ROTATION_UNDER_AUTOCAST if check.startswith("autocast") else _ROTATION


def _blocks_for(check: str) -> list[str]:
    return [name for name, block in BLOCKS.items() if check == "inference" or not block.writes]


def _blocks_before(number: int, check: str) -> int:
    rotation = _rotation(check)
    rounds, place = divmod(number, len(rotation))
    return rounds * rotation.count(_BLOCK) + rotation[:place].count(_BLOCK)
