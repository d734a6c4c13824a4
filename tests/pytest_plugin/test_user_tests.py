"""A vendor's own pytest tests get the device and the kit's tolerances."""

import pytest
from helpers.projects import project

EPSILON = "max_norm::epsilon[renorm-float32-eager]"
OWN_TESTS = """
import torch
from conformance.testing import assert_within, exact

def test_right(device):
    x = torch.rand(99).to(device)
    assert x.device.type == "sim"
    assert_within(x.rsqrt(), 1 / exact(x).sqrt())

def test_wrong(conformance_device):
    x = torch.rand(99).to(conformance_device)
    assert_within(x.half().sqrt().float(), exact(x).sqrt())

def test_known(device):
    assert False
"""


@pytest.mark.parametrize("workers", [(), ("-n", "1")], ids=["alone", "xdist"])
def test_own_tests_get_the_device_and_the_bounds_and_are_reported_apart(kit, workers):
    known = "schema: 1\nentries: {test: '*::test_known', reason: known}\n"
    cwd = project(kit, {"test_own.py": OWN_TESTS, "known.yaml": known})
    strict = "-W", "error::pytest.PytestDeprecationWarning"
    run = kit.eager_sim(
        "test_own.py", EPSILON, "--conformance-skiplist=known.yaml", *strict, *workers, cwd=cwd
    )
    assert "1 failed, 1 passed, 1 xfailed" in run.output
    assert "ULP, bound" in run.output
    assert (run.code, run.statuses) == (1, {EPSILON: "deviation"})
    assert run.certificate["verdict"] == "incomplete"
