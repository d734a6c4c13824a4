"""`conformance explain` tells the truth about a case, for a check of every kind."""

import pytest
from helpers.reports import command

from conformance.checks.catalogue import catalogue
from conformance.model import LEVELS


@pytest.mark.parametrize(
    ("case", "said"),
    [
        (
            "max_norm::epsilon[renorm-float32-eager]",
            ["the operator's documentation", "own formula", "renorm_epsilon", "call: renorm(input"],
        ),
        ("extremes::ties[argmax-int8-dynamic+acme]", ["the first is returned", "area compiler"]),
        (
            "sundry::every_length[fft.fft-float32-eager]",
            ["basis: what PyTorch computes on the CPU"],
        ),
        ("generators::seed_repeats[manual_seed-float32-eager]", ["def seed_repeats(test)"]),
    ],
)
def test_it_gives_the_basis_the_reference_and_the_calls(case, said):
    answer = command("explain", case)
    text = " ".join(answer.output.split())
    assert answer.exit_code == 0
    assert [words for words in said if words not in text] == []


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ("renorm", "is not the id of a case"),
        ("max_norm::epsilon[renrom-float32-eager]", "max_norm::epsilon[renorm-float32-eager]"),
        ("max_nrom::epsilon[renorm-float32-eager]", "did you mean 'max_norm::epsilon'"),
    ],
)
def test_an_unknown_case_is_refused_with_advice(case, advice):
    answer = command("explain", case)
    assert (answer.exit_code, advice in answer.output) == (4, True), answer.output


def test_every_check_can_explain_its_first_case():
    firsts = {}
    for case, check in catalogue(LEVELS[-1], "cpu").items():
        firsts.setdefault(check.name, (check, case))
    for check, case in firsts.values():
        explanation = check.explain(case, "cpu")
        assert all([check.claim, explanation.basis, explanation.calls]), case.id
