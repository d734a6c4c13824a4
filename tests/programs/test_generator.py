"""Generated programs are valid, varied, and the same on every torch."""

import hashlib
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.config.families import level_of
from conformance.execution.check import check_of
from conformance.model import Case, Mode
from conformance.numerics.dtypes import BFLOAT16, FLOAT32
from conformance.numerics.layouts import DENSE
from conformance.programs import edits, generator, plan, source, steps
from conformance.programs.analysis import analysis_of, is_valid
from conformance.programs.blocks import BLOCKS
from conformance.programs.program import Input, Line, Program
from conformance.programs.reference import Reference
from conformance.programs.state import InvalidProgramError
from conformance.programs.themes import THEMES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXED = list(plan.fixed_cases())


def program_of(case):
    return check_of(case).program(case)


def text_of(program):
    return "\n".join([source.function(program), *source.call(program, is_compiled=True)])


def written(*lines, dtype=FLOAT32, shape=(4, 4), is_training=False):
    """Make a program from pairs of a kind of step and a line, which returns its last result."""
    made = [Line(f"t{n}", kind(text), text) for n, (kind, text) in enumerate(lines)]
    inputs = [Input(f"x{n}", dtype, shape, seed=n, requires_grad=is_training) for n in range(2)]
    results = [line.name for line in made if line.step.has_result][-1:]
    return Program(tuple(inputs), tuple(made), tuple(results), is_training)


@pytest.fixture(scope="module")
def fixed_programs():
    return [*map(program_of, FIXED)]


def test_the_suite_has_over_a_thousand_programs_of_every_theme():
    in_full = [case for case in FIXED if level_of(case) == "full"]
    assert (len({case.id for case in FIXED}), len(in_full)) == (1368, 1032)
    assert {plan.theme_of(case) for case in in_full} >= {*THEMES, *BLOCKS}


def test_a_program_is_the_same_at_either_level():
    case = next(case for case in FIXED if case.family == "more_programs")
    assert program_of(case) == program_of(replace(case, check=case.check.removeprefix("more_")))


def test_a_block_at_its_longest_has_dense_inputs_and_every_step():
    program = program_of(next(case for case in FIXED if case.op.startswith("longest_pooled_head")))
    assert [(x.shape, x.layout.name) for x in program.inputs] == [((4, 33, 10, 13), DENSE.name)]
    assert program.operators == ["adaptive_avg_pool2d", "flatten", "sum"]


def test_generation_ends_if_no_draft_is_valid(monkeypatch):
    monkeypatch.setattr(generator, "_MOST_ATTEMPTS", 2)
    case = Case("programs.autocast_training", "longest_mlp_0", "bfloat16", Mode.COMPILED)
    with pytest.raises(InvalidProgramError, match="no draft"):
        program_of(case)


@pytest.mark.slow
def test_the_fixed_programs_are_those_of_this_release(fixed_programs):
    digest = hashlib.sha256("\n".join(map(text_of, fixed_programs)).encode()).hexdigest()
    assert digest[:16] == "25cd12339c0c67e7"


@pytest.mark.slow
def test_the_fixed_programs_use_every_step(fixed_programs):
    used = Counter(line.step for program in fixed_programs for line in program.lines)
    table = {step for theme in THEMES.values() for group in theme.weights for step in group}
    assert [step.template for step in table if not used[step]] == []
    assert {len(program.lines) for program in fixed_programs} <= set(range(3, 16))


def test_a_seed_gives_the_same_programs_and_another_seed_others():
    def first_ids(seed):
        graphs = plan.further_graphs(seed)
        return [case.id for _ in range(20) for case in next(graphs)]

    assert first_ids(3) == first_ids(3)
    assert not set(first_ids(3)) & {*first_ids(4), *first_ids(0), *(case.id for case in FIXED)}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 7))
def test_eager_mode_on_the_cpu_is_within_every_bound(seed, place):
    for call in program_of(next(plan.further_graphs(seed))[place]).calls:
        reference = Reference(call)
        for each in reference.observables:
            assert not reference.expected(each).compare(reference.on_the_cpu(each).values).wrong


@pytest.mark.parametrize(
    ("reason", "lines"),
    [
        ("overlaps itself", [(steps.view, "x0[:1].expand(4, 4)"), (steps.write, "t0.add_(1)")]),
        ("overlaps itself", [(steps.view, "x0.unfold(0, 2, 1)"), (steps.write, "t0.zero_()")]),
        (
            "overlaps itself",
            [
                (steps.view, "x0.unfold(0, 2, 1)"),
                (steps.exact, "t0.select_scatter(t0[0] + 1, 0, 0)"),
            ],
        ),
        ("source overlaps", [(steps.view, "x0.t()"), (steps.write, "x0.add_(t0)")]),
        ("rounding error", [(steps.rounds, "x0 / 3"), (steps.jumps, "t0 > x1")]),
        ("overflow", [(steps.exact, "x0 * 2**30")]),
        ("cast is undefined", [(steps.exact, "x0 * 2**16"), (steps.jumps, "t0.to(torch.int16)")]),
        (
            "cast is undefined",
            [(steps.jumps, "x1.abs().to(torch.uint8)"), (steps.write, "t0.copy_(x0)")],
        ),
        ("CPU refuses", [(steps.exact, "x0.flip(5)")]),
        (
            "on purpose",
            [
                (steps.view, "x0.t()"),
                (steps.view, "t0.as_strided([2], [1])"),
                (steps.write, "t1.zero_()"),
            ],
        ),
        (
            "reach is open",
            [
                (steps.product, "x0 @ x1"),
                (steps.maybe_view, "t0.reshape(-1)"),
                (steps.write, "t1.zero_()"),
            ],
        ),
    ],
)
def test_what_pytorch_leaves_open_is_not_generated(reason, lines):
    with pytest.raises(InvalidProgramError, match=reason):
        analysis_of(written(*lines))


def test_a_huge_product_is_refused_before_it_is_made():
    with pytest.raises(InvalidProgramError, match="too large"):
        analysis_of(written((steps.product, "x0 @ x1.mT"), shape=(10**6, 1)))


@pytest.mark.parametrize(
    ("rounded", "kink", "is_clear"),
    [
        ("x0 / 3 - 1", "t0.relu()", False),
        ("x0 / 3 - 0.5", "t0.relu()", True),
        ("x0 / 3", "t0.amax()", False),
        ("x0 / 3 + torch.arange(4) / 17", "t0.amax(1)", True),
    ],
)
def test_a_gradient_needs_rounded_values_to_keep_clear_of_a_kink(rounded, kink, is_clear):
    lines = (steps.rounds, rounded), (steps.kinked, kink)
    assert is_valid(written(*lines, shape=(16, 4)))
    assert is_valid(written(*lines, shape=(16, 4), is_training=True)) is is_clear


def test_nan_is_only_generated_where_nothing_rounds():
    nan = steps.exact, "x0 * torch.inf * 0"
    assert is_valid(written(nan, (steps.summing, "t0.sum(0)")))
    assert not is_valid(written(nan, (steps.rounds, "t0.softmax(0)")))
    assert not is_valid(written(nan, is_training=True))


@pytest.mark.parametrize(
    ("dtype", "length", "is_exact"),
    [(FLOAT32, 500, True), (BFLOAT16, 8, True), (BFLOAT16, 500, False)],
)
def test_a_sum_is_exact_only_if_every_partial_sum_fits(dtype, length, is_exact):
    program = written((steps.summing, "x0.sum(0)"), dtype=dtype, shape=(length, 2))
    assert analysis_of(program).storage("t0").is_exact is is_exact


def test_a_bound_allows_rounding_and_no_more():
    reference = Reference(written((steps.rounds, "x0 / 3"), (steps.rounds, "t0.softmax(-1)")))
    result = reference.observables[0]
    expected, values = reference.expected(result), reference.on_the_cpu(result).values
    assert not expected.compare(values * (1 + 4 * FLOAT32.eps)).wrong
    assert expected.compare(values * 1.001).wrong


def test_a_line_is_removed_by_giving_its_result_as_an_input_or_by_using_its_operand():
    program = written((steps.exact, "x0 * 2"), (steps.exact, "t0 + x1")).pruned()
    cut, bypassed = map(edits.renumbered, edits.without_line(program, program.lines[0]))
    assert [x.seed for x in cut.inputs] == [1, 0]
    assert [*map(str, cut.lines)] == ["t0 = x1 + x0"]
    assert replace(bypassed, inputs=()) == replace(
        written((lambda _: program.lines[1].step, "x0 + x1")), inputs=()
    )
