"""The certificate's first screen says which networks run, and which train."""

import pytest
from helpers.reports import run_of, write

from conformance.certificate.rendering.terminal import closing_lines
from conformance.certificate.verdict import read_report
from conformance.model import Case, Fallback, Result, Status

SETTINGS = [(dtype, mode) for dtype in ("float32", "bfloat16") for mode in ("eager", "compiled")]
CASES = [
    Case(f"networks.{check}", network, *setting)
    for network in ("decoder", "lstm", "unet")
    for check in ("inference", "training")
    for setting in SETTINGS
]
NOT_COMPILED = [Fallback(to="eager", detail="no graph", reason="It has no compiler for this.")]


def report_with(directory, words, status, **facts):
    """Give the status to the cases of training the LSTM whose ids have the words."""
    chosen = [case for case in CASES if "training[lstm" in case.id and words in case.id]
    results = [Result.of(case, status, "as planted", **facts) for case in chosen]
    return write(directory, *results, run=run_of(cases=CASES, level="full"))


@pytest.mark.parametrize(
    ("words", "status", "facts", "answer"),
    [
        ("float32-eager", Status.FAIL, {}, "no"),
        ("compiled", Status.CRASH, {}, "yes (fails compiled)"),
        ("bfloat16", Status.FAIL, {}, "yes (fails in bfloat16)"),
        ("bfloat16-compiled", Status.FAIL, {}, "yes (fails compiled in bfloat16)"),
        ("bfloat16", Status.UNSUPPORTED, {}, "yes (untested in bfloat16)"),
        ("compiled", Status.DEVIATION, {"fallbacks": NOT_COMPILED}, "yes (untested compiled)"),
        ("", Status.UNSUPPORTED, {}, "untested"),
        ("eager", Status.PASS, {"ran_on": "cpu"}, "yes (partly on the CPU)"),
    ],
)
def test_a_network_that_fares_differently_gets_its_own_row(tmp_path, words, status, facts, answer):
    report = report_with(tmp_path, words, status, **facts)
    lines = [*closing_lines(read_report(report).certificate)]
    assert [line for line in lines if line.startswith("Networks")] == [
        "Networks: decoder, unet. Run: yes. Train: yes.",
        f"Networks: lstm. Run: yes. Train: {answer}.",
    ]
    assert f"| lstm | yes | {answer} |" in (report / "summary.md").read_text().replace("\\", "")
    header = (report / "certificate.html").read_text(encoding="utf-8").partition("</header>")[0]
    assert f">{answer}</span>" in header.partition('id="networks"')[2]


def test_a_broken_cache_is_told_from_a_network_that_does_not_run(tmp_path):
    cached = [Case("networks.decoding", "decoder", *setting) for setting in SETTINGS]
    results = [Result.of(case, Status.CRASH, "as planted") for case in cached]
    report = write(tmp_path, *results, run=run_of(cases=[*CASES, *cached], level="full"))
    lines = closing_lines(read_report(report).certificate)
    assert "Networks: decoder. Run: yes (fails with its cache). Train: yes." in lines


def test_a_run_without_their_cases_says_nothing_of_networks(tmp_path):
    report = write(tmp_path)
    assert read_report(report).certificate.networks == []
    assert 'id="networks"' not in (report / "certificate.html").read_text(encoding="utf-8")
