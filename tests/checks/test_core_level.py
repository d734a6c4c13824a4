"""The kit catches each fault planted in the simulated device, and passes a device that is right."""

import functools

import pytest
from helpers.catching_checks import CAUGHT_BY
from helpers.fault_batches import batches, cell
from simdevice.faults import CORE_FAULTS as FAULTS
from simdevice.faults import Fault

from conformance.model import MODE_NAMES

QUICKLY = "-n", "0", "--conformance-shrink-time=0"
ABOUT_VALUES = (
    "eager and (-float16 or -float32) and "
    "(scales or offsets or accumulator or special or ties or bags or parameters or plain)"
)
EAGER = [fault for fault in FAULTS.values() if fault.mode == "eager"]
IN_GRAPHS = [fault for fault in FAULTS.values() if fault.mode != "eager"]
BATCH_OF = {fault.name: batch for batch in batches(EAGER) + batches(IN_GRAPHS) for fault in batch}


def case_of(fault: Fault) -> str:
    return CAUGHT_BY[fault.name] + cell(fault)


def has_only_the_cpus_defect(result) -> bool:
    """The simulated device runs the CPU's fused SGD, and so has that kernel's known defect."""
    defects = [met["defect"] for met in result["defects"]]
    return bool(result["excuse"]) and defects == ["fused-sgd-skips-vectors"]


def unexpected(run) -> list[str]:
    return [
        f"{result['id']}: {result['message']}"
        for result in run.results
        if result["status"] not in ("pass", "deviation") and not has_only_the_cpus_defect(result)
    ]


@pytest.fixture(scope="module")
def run_batch(kit, tmp_path_factory):
    @functools.cache
    def run(batch: tuple[Fault, ...]):
        log = tmp_path_factory.mktemp("faults") / "reached"
        log.touch()
        cases = map(case_of, batch)
        env = {"SIM_FAULTS": ",".join(fault.name for fault in batch), "SIM_REACHED": str(log)}
        if batch[0].mode == "eager":
            outcome = kit.eager_sim(*cases, *QUICKLY, env=env)
        else:  # with the skip-lists, Inductor would compile each failed case for the CPU control
            outcome = kit.sim(*cases, *QUICKLY, "--conformance-no-skiplist", env=env)
        return outcome, log.read_text().splitlines()

    return run


def test_every_fault_names_a_check():
    assert CAUGHT_BY.keys() == FAULTS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_caught(name, run_batch):
    run, reached = run_batch(BATCH_OF[name])
    assert run.code == 1, run.output[-2000:]
    (result,) = (result for result in run.results if result["id"] == case_of(FAULTS[name]))
    assert name in reached, "no case reaches the faulty kernel"
    assert f"{name} raised" not in reached, "the faulty kernel must return wrong values, not raise"
    assert (result["status"], result["excuse"]) == ("fail", None), result["message"]
    assert not result["graph_cases"], "it must fail alone, and not for another fault in its graph"
    assert run.certificate["verdict"] == "not-conformant"


@pytest.mark.slow
def test_the_cases_that_catch_the_faults_pass_without_them(kit):
    cases = sorted({case_of(fault) for fault in FAULTS.values()})
    run = kit.sim(*cases, *QUICKLY, "--conformance-no-skiplist")
    assert not unexpected(run)
    assert (run.code, sorted(run.statuses)) == (0, cases)


def test_device_that_rounds_differently_passes(kit):
    """The checks about values, in every family. The other cases follow."""
    run = kit.sim("-k", ABOUT_VALUES, env={"SIM_VARIANTS": "reordered"})
    assert not unexpected(run)
    assert len({result["check"].partition(".")[0] for result in run.results}) == 6
    assert run.code == 0


@pytest.mark.slow
def test_correct_device_passes_the_other_eager_cases_and_all_modes_in_float32(kit):
    """`every_shape` would take half the time, so it keeps to one wide and one narrow float.

    In `extremes` it keeps to float32, since this device has the CPU's kernels for that family.
    """
    eager = "eager and (not every_shape or -float16 and not extremes)"
    chosen = f"(float32 or {eager}) and not ({ABOUT_VALUES})"
    run = kit.sim("-k", chosen, env={"SIM_VARIANTS": "reordered"})
    assert not unexpected(run)
    assert (run.code, {result["mode"] for result in run.results}) == (0, set(MODE_NAMES))


@pytest.mark.whole
@pytest.mark.parametrize("variant", ["", "reordered"], ids=["plain", "reordered"])
def test_correct_device_passes(variant, kit):
    run = kit.sim(env={"SIM_VARIANTS": variant})
    assert not unexpected(run)
    assert (run.code, run.certificate["verdict"]) == (0, "conformant-with-exceptions")


@pytest.mark.slow
def test_exact_renorm_needs_no_deviation(kit):
    selection = "[renorm- or (epsilon and [nn.functional.embedding)"
    run = kit.sim(
        "--conformance-exact", "-m", "eager", "-k", selection, env={"SIM_VARIANTS": "exact_renorm"}
    )
    assert not unexpected(run)
    assert {result["status"] for result in run.results} == {"pass"}
    assert run.code == 0
