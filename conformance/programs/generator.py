"""Generates the program of a case, by drawing lines and keeping those that are valid."""

from __future__ import annotations

import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import torch

from conformance.model import Case
from conformance.numerics.dtypes import FLOAT32, DType
from conformance.numerics.layouts import DENSE, Shape
from conformance.opinfo import cpu
from conformance.programs import steps, validity
from conformance.programs.analysis import Analysis, is_valid
from conformance.programs.blocks import BLOCKS, Block
from conformance.programs.holes import HOLE, Holes, Inputs
from conformance.programs.plan import LONGEST, seed_of, theme_of, turn_of
from conformance.programs.program import Line, Program
from conformance.programs.state import InvalidProgramError
from conformance.programs.step import Effect, Step
from conformance.programs.themes import FEWEST_STEPS, MOST_STEPS, THEMES, Theme

# A change to a block: a step's number with one of its choices and another option, or else a further
# step ("insert"), a repeated one ("repeat"), one more result ("return"), or "nothing".
Change = tuple[int, tuple[str, ...], str] | str

_MOST_RESULTS = 4
_MOST_ATTEMPTS = 1000  # at a whole program
_TRIES = 30  # for one line, or for one change to a block
# Under autocast the device decides each dtype, so that these could meet operands of two dtypes.
_NOT_UNDER_AUTOCAST = {*steps.SCATTERS, *steps.CONTROL_FLOW, *steps.CASTS}
_INSERTIONS = (steps.POINTWISE, steps.NEUTRAL, steps.COMMON_VIEWS, steps.CASTS, steps.WRITES)


def generate(case: Case, dtype: DType, is_training: bool, has_autocast: bool) -> Program:
    """Return the case's program, which depends on nothing but the case's id."""
    dice, theme = random.Random(seed_of(case)), theme_of(case)
    empty = Program(is_training=is_training, autocast=dtype if has_autocast else None)
    with cpu.reference_work():
        for attempt in range(_MOST_ATTEMPTS):
            draft = _Draft(dice, empty, FLOAT32 if has_autocast else dtype)
            with suppress(InvalidProgramError):
                if theme in BLOCKS:
                    program = draft.near(BLOCKS[theme], turn_of(case) + attempt // _TRIES)
                elif theme.startswith(LONGEST):
                    program = draft.at_its_longest(BLOCKS[theme.removeprefix(LONGEST)])
                else:
                    program = draft.in_theme(THEMES[theme])
                if FEWEST_STEPS <= len(program.lines) <= MOST_STEPS and is_valid(program):
                    is_symbolic = case.mode.has_symbolic_sizes
                    return _with_symbolic_sizes(program) if is_symbolic else program
    raise InvalidProgramError(f"no draft of {case.id} is valid")


class _Draft:
    """One attempt at a program."""

    def __init__(self, dice: random.Random, empty: Program, dtype: DType) -> None:
        self._dice = dice
        self._dtype = dtype
        self._inputs = Inputs(dice, Analysis(empty))
        self._latest = "x0"

    def in_theme(self, theme: Theme) -> Program:
        """Draw every line from the theme's steps."""
        dice, weights, shape = self._dice, theme.weights, theme.draw_shape(self._dice)
        subjects = [
            self._inputs.add(shape, self._dtype, theme.values) for _ in range(theme.subjects)
        ]
        for number in range(min(dice.randint(FEWEST_STEPS, theme.most_steps) for _ in range(2))):
            (group,) = dice.choices([*weights], [*weights.values()])
            group = theme.opening if theme.opening and number == 0 else group
            self._draw(group, lambda: self._subject(subjects))
        return self._finished(extra_results=dice.choice((0, 1, 1, 2)))

    def near(self, block: Block, turn: int) -> Program:
        """Follow a block but for one change. Successive turns go through all the changes."""
        changes = _changes(block)
        shape = tuple(map(self._dice.choice, block.lengths))
        return self._following(block, shape, changes[turn % len(changes)])

    def at_its_longest(self, block: Block) -> Program:
        """Follow a block without a change, at lengths that make a compiler pad, split or loop."""
        program = self._following(block, tuple(map(max, block.lengths)), "nothing")
        return replace(program, inputs=tuple(replace(x, layout=DENSE) for x in program.inputs))

    def _following(self, block: Block, shape: Shape, change: Change) -> Program:
        dice = self._dice
        self._inputs.add(shape, self._dtype)
        chain = [each if isinstance(each, Step) else dice.choice(each) for each in block.steps]
        place = dice.randrange(len(chain))
        for number, step in enumerate(chain):
            choose = _chooser(change, number) if step in block.steps else dice.choice
            for _ in range(dice.randint(2, 4) if (change, number) == ("repeat", place) else 1):
                self._add(step, self._latest, choose, reuses=False)
            if (change, number) == ("insert", place):
                self._draw(dice.choice(_INSERTIONS), lambda: self._latest)
        return self._finished(extra_results=int(change == "return"))

    @property
    def _analysis(self) -> Analysis:
        return self._inputs.analysis

    def _subject(self, inputs: list[str]) -> str:
        """Pick the next line's main operand: mostly the latest result, or else an earlier one."""
        made = [name for name in self._analysis.variables if name.startswith("t")]
        names = [n for n in (*inputs, *made) if self._analysis.tensor(n).dtype is not torch.bool]
        lines = self._analysis.program.lines
        is_after_a_view = lines and lines[-1].step.effect is Effect.VIEW
        is_chained = self._dice.random() < (0.9 if is_after_a_view else 0.7)
        # Without a result to follow, a chain would keep to the first of several inputs.
        is_chained &= self._latest in names and not (inputs[1:] and self._latest in inputs)
        return self._latest if is_chained else self._dice.choice(names)

    def _draw(self, group: tuple[Step, ...], subject: Callable[[], str]) -> None:
        """Add a line from the group, unless none is valid here."""
        for _ in range(_TRIES):
            step = self._dice.choice(group)
            if not (self._analysis.program.autocast and step in _NOT_UNDER_AUTOCAST):
                with suppress(InvalidProgramError):
                    return self._add(step, subject(), self._dice.choice, reuses=True)
        return None

    def _add(
        self, step: Step, subject: str, choose: Callable[[list[str]], str], reuses: bool
    ) -> None:
        before = self._analysis.program
        text = Holes(self._dice, self._inputs, subject, reuses).fill(step.template, choose)
        line = Line(f"t{len(before.lines)}", step, text)
        try:
            self._analysis.add(line)
            if before.is_training and step.changes_its_operand:
                validity.check_backward(self._analysis, self._made())
        except InvalidProgramError:
            if step.changes_its_operand:
                self._inputs.analysis = Analysis(before)
            raise
        self._latest = line.name if step.has_result else self._latest

    def _made(self) -> list[str]:
        return [line.name for line in self._analysis.program.lines if line.step.has_result]

    def _finished(self, extra_results: int) -> Program:
        """Return what nothing else uses, and a few results that are used as well."""
        program, made = self._analysis.program, self._made()
        used = {name for line in program.lines if line.step.has_result for name in line.operands}
        ends = [name for name in made if name not in used][-_MOST_RESULTS:]
        extra = self._dice.sample(made, min(extra_results, len(made)))
        results = tuple(name for name in made if name in (*ends, *extra))
        return replace(program, results=results).pruned()


def _changes(block: Block) -> list[Change]:
    choices: list[Change] = [
        (number, tuple(options), option)
        for number, step in enumerate(block.steps)
        for hole in (dict.fromkeys(HOLE.findall(step.template)) if isinstance(step, Step) else ())
        for options in [hole.split("|")]
        for option in options[1:]
    ]
    return [*choices, "return", "insert", "repeat", "insert", "insert"]


def _chooser(change: Change, number: int) -> Callable[[list[str]], str]:
    """Return what makes the choices in a block's step: the first option, unless it is changed."""
    return lambda options: change[2] if change[:2] == (number, tuple(options)) else options[0]


def _with_symbolic_sizes(program: Program) -> Program:
    """Make as many lengths symbolic as can grow, with the program still valid."""
    if is_valid(everywhere := program.with_symbolic(program.lengths)):
        return everywhere
    symbolic: list[int] = []
    for length in program.lengths:
        if is_valid(program.with_symbolic([*symbolic, length])):
            symbolic.append(length)
    return program.with_symbolic(symbolic)
