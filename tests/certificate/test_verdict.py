"""A certificate claims no more than its run could observe."""

import pytest
from helpers.reports import RENORM, run_of

from conformance.certificate.claim import LACKING
from conformance.certificate.verdict import certify
from conformance.model import Result, Status


def test_calls_dropped_for_a_capability_are_an_exception():
    result = Result.of(RENORM, Status.PASS, calls=3, dropped={LACKING: 1}, reference="cpu")
    certificate = certify(run_of(cases=[RENORM]), [result])
    assert certificate.verdict == "conformant-with-exceptions"
    assert (certificate.calls, certificate.dropped) == (3, {LACKING: 1})
    assert certificate.references == {"cpu": 1}


@pytest.mark.parametrize(
    ("observers", "words"),
    [
        ([], "cannot observe a silent fallback"),
        (["warnings"], "cannot observe a silent fallback"),
        (["warnings", "profiler"], "set of options. For 1 of the passing cases"),
        (["counter"], "through the backend's own counter. For 1"),
    ],
)
def test_warnings_alone_do_not_rule_out_a_fallback(observers, words):
    run = run_of("xpu", environment={"cpu_fallback": "warns", "fallback_observers": observers})
    assert words in certify(run, [Result.of(RENORM, Status.PASS)]).fallback_watch
