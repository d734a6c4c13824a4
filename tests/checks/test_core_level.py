"""The kit catches each fault planted in the simulated device, and passes a device that is right."""

import functools

import pytest
from helpers.fault_batches import batches, cell
from simdevice.faults import CORE_FAULTS as FAULTS
from simdevice.faults import Fault

from conformance.model import MODE_NAMES

QUICKLY = "-n", "0", "--conformance-shrink-time=0"


SOME = [*FAULTS.values()][::7]  # of every family; the others need --whole
OTHERS = [fault for fault in FAULTS.values() if fault not in SOME]
BATCH_OF = {fault.name: batch for batch in batches(SOME) + batches(OTHERS) for fault in batch}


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
        selection = " or ".join(map(cell, batch))
        names = [fault.name for fault in batch]
        outcome = kit.sim("-k", selection, *QUICKLY, faults=names, env={"SIM_REACHED": str(log)})
        return outcome, log.read_text().splitlines()

    return run


@pytest.mark.parametrize(
    "name",
    [*(f.name for f in SOME), *(pytest.param(f.name, marks=pytest.mark.whole) for f in OTHERS)],
)
def test_fault_is_caught(name, run_batch):
    run, reached = run_batch(BATCH_OF[name])
    statuses = {r["id"]: r["status"] for r in run.results if r["id"].endswith(cell(FAULTS[name]))}
    assert statuses, f"no case ran:\n{run.output[-2000:]}"
    assert name in reached, "no case reaches the faulty kernel"
    assert f"{name} raised" not in reached, "the faulty kernel must return wrong values, not raise"
    assert "fail" in statuses.values(), "every case passes"
    assert "error" not in statuses.values()
    assert (run.code, run.certificate["verdict"]) == (1, "not-conformant")


def test_device_that_rounds_differently_passes(kit):
    """The checks about values, in every family. The whole suite follows."""
    values = "scales or offsets or accumulator or special or ties or bags or parameters or plain"
    run = kit.sim(
        "-m",
        "eager",
        "-k",
        f"({values}) and (-float16 or -float32)",
        env={"SIM_VARIANTS": "reordered"},
    )
    assert not unexpected(run)
    assert len({result["check"].partition(".")[0] for result in run.results}) == 6
    assert run.code == 0


@pytest.mark.slow
def test_correct_device_passes_every_eager_case_and_all_modes_in_float32(kit):
    run = kit.sim("-k", "eager or float32", env={"SIM_VARIANTS": "reordered"})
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
