"""A promised refusal decides the verdict, and any other is only recorded."""

import pytest
from helpers.planted import assert_script_shows_the_fault, result_of, run_planted
from helpers.reports import command

FAULTS = """
import os
import torch
from simdevice import replace, torch_private


def plant():
    lost = []

    def loses_the_device(message):
        def kernel(call):
            try:
                return call()
            except (RuntimeError, IndexError):
                lost.append(message)
                raise RuntimeError(message) from None

        return kernel

    def unless_lost(call):
        if lost:
            raise RuntimeError(lost[0])
        return call()

    def or_else(fallback):
        def kernel(call):
            try:
                return call()
            except (RuntimeError, IndexError):
                return fallback(call)

        return kernel

    replace("copy_", unless_lost)
    replace("amax", or_else(lambda call: call(dim=[0])))
    replace("atan2", or_else(lambda call: call.x.clone()))
    replace("dot", or_else(lambda call: call.x.sum()))
    replace("cumsum", or_else(lambda call: call.x.clone()))
    replace("flip", or_else(lambda call: os.abort()))
    replace("gather", loses_the_device("device-side assert triggered"))
    replace("amin", loses_the_device("the queue is broken"))
    refuse = torch_private._refuse_data_on_the_host
    torch_private._refuse_data_on_the_host = lambda op, x: "mul" in str(op) or refuse(op, x)
"""
CAUGHT = {
    "mistakes::dims[amax-float32-eager]": "accepts an invalid call: a dimension is out of range",
    "mistakes::operands[mul-float32-eager]": "one operand is on the CPU",
    "refusals::operands[atan2-float32-eager]": "the shapes do not fit",
    "refusals::error_inputs[dot-float32-eager]": "accepts an invalid call: PyTorch says",
    "refusals::dims[amin-float32-eager]": "the device was unusable",
}
RECORDED = {
    "invalid_calls::arguments[cumsum-float32-eager]": "a dimension is out of range",
    "invalid_calls::arguments[flip-float32-eager]": "SIGABRT",
}
ASSERTS = "invalid_calls::indices[gather-float32-eager]"
AFTERWARDS = "invalid_calls::indices[take-float32-eager]"
CASES = *CAUGHT, *RECORDED, ASSERTS, AFTERWARDS


@pytest.fixture(scope="module")
def faulty(kit):
    return run_planted(kit, FAULTS, *CASES)


def test_a_correct_device_refuses_them_all(kit):
    run = run_planted(kit, FAULTS, *CASES, wrong=False)
    assert [r["status_reason"] for r in run.results] == ["within-bounds"] * len(CASES), run.output


@pytest.mark.parametrize("case", CAUGHT)
def test_a_missing_refusal_fails_with_a_script_that_shows_it(faulty, case):
    result = result_of(faulty, case)
    assert (result["status"], result["area"]) == ("fail", "errors")
    assert CAUGHT[case] in result["message"]
    assert_script_shows_the_fault(faulty, case)


@pytest.mark.parametrize("case", RECORDED)
def test_what_pytorch_does_not_promise_is_recorded_even_if_it_crashes(faulty, case):
    result = result_of(faulty, case)
    assert (result["status"], result["status_reason"]) == ("pass", "recorded")
    assert RECORDED[case] in result["message"]
    assert any(note.endswith("promise: cumsum, flip") for note in faulty.certificate["notes"])
    assert "The report holds" in command("verify", faulty.out).output


def test_an_assertion_in_a_kernel_is_a_refusal_and_costs_no_other_case(faulty):
    for case in (ASSERTS, AFTERWARDS):
        assert result_of(faulty, case)["status_reason"] == "within-bounds"
