"""A vendor's own skip-list is strict, and never improves the verdict."""

import pytest
from helpers.projects import project


def with_entry(kit, entry):
    cwd = project(kit, {"known.yaml": f"schema: 1\nentries:\n  - {{{entry}, reason: known}}\n"})
    own = "--conformance-skiplist=known.yaml", "--junitxml=junit.xml"
    cases = "-k", "scales and (addcmul or addcdiv) and float32-eager"
    return kit.eager_sim(*own, *cases, cwd=cwd, env={"SIM_TROUBLES": "raises@addcmul"})


def test_own_skiplist_is_strict_and_never_improves_the_verdict(kit):
    expected = with_entry(kit, "op: addcmul")
    assert (expected.code, expected.certificate["verdict"]) == (0, "not-conformant")
    outgrown = with_entry(kit, "op: addc*")
    assert (outgrown.code, "this case now passes" in outgrown.output) == (1, True)


@pytest.mark.slow
def test_own_skiplist_names_a_misspelling_and_can_skip(kit):
    misspelt = with_entry(kit, "op: sin, reason: of the full level}\n  - {op: adcmul")
    assert "known.yaml:3" not in misspelt.output
    assert (misspelt.code, "did you mean 'addcmul'?" in misspelt.output) == (1, True)
    assert "matches no case" in (misspelt.out.parent / "junit.xml").read_text()
    skipped = with_entry(kit, "op: addcmul, skip: true")
    assert (skipped.code, sorted(skipped.statuses.values())) == (0, ["pass", "skipped"])
