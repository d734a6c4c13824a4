"""The vendors' profiles, against simulated devices that behave as the vendors' sources say."""

import pytest
from conftest import SIM

CHIPS = {"npu": "Ascend910B1", "npu-a5": "Ascend950PR_9599"}
CONVENTIONS = "(max_norm and epsilon or form_with or constant_rows) and (32 or 64) and not dynamic"


@pytest.fixture
def vendor(kit):
    def run(name, *args, profile=None, device=None, **variables):
        env = {"PYTHONPATH": f"{SIM}:{SIM / 'ascend'}", "SIM_CHIP": CHIPS.get(name, "")}
        profile = profile or (SIM / "xpu.yaml" if name == "xpu" else None)
        own = [f"--conformance-profile={profile}"] if profile else []
        return kit.run(
            f"--device={device or name}",
            *own,
            "--conformance-shrink-time=0",
            *args,
            env=env | variables,
        )

    return run


def failures(run):
    return {r["id"]: r["message"] for r in run.results if r["status"] == "fail"}


def deviations(run):
    return {e["name"] for e in run.certificate["exceptions"] if e["kind"] == "deviation"}


@pytest.mark.parametrize(
    ("name", "epsilons"),
    [
        ("xpu", {"add-1e-7", "add-machine-epsilon"}),
        ("npu", {"add-1e-7"}),
        ("npu-a5", {"floor", "add-1e-7"}),
    ],
)
def test_device_follows_its_profile(vendor, name, epsilons):
    run = vendor(name, "-k", CONVENTIONS)
    assert (run.code, failures(run)) == (0, {})
    assert deviations(run) == {"centring: scale-first", *(f"renorm_epsilon: {e}" for e in epsilons)}
    assert {r["status"] for r in run.results if r["dtype"] == "float64"} == {"unsupported"}


@pytest.mark.whole
@pytest.mark.parametrize("name", ["xpu", "npu", "npu-a5"])
def test_whole_suite_certifies(vendor, name):
    run = vendor(name)
    assert failures(run) == {}
    assert (run.code, run.certificate["verdict"]) == (0, "conformant-with-exceptions")


@pytest.mark.parametrize(
    ("name", "under", "start"),
    [
        ("xpu", "npu", "device_type: sim\nimports: []\nsetup: simdevice.vendors:xpu"),
        ("npu", "npu-a5", "hardware: {}"),
        ("npu-a5", "xpu", "device_type: npu\nimports: torch_npu"),
    ],
)
def test_device_fails_under_the_conventions_of_another(vendor, tmp_path, name, under, start):
    profile = tmp_path / "other.yaml"
    profile.write_text(f"schema: 1\nname: {name}\nextends: {under}\n{start}\n")
    run = vendor(name, "-k", "epsilon and embedding-float32-eager", "-n", "0", profile=profile)
    (message,) = failures(run).values()
    assert "renorm_epsilon: " in message
    assert "the profile says" in message


@pytest.mark.parametrize(("chip", "asked"), [("npu", "npu-a5"), ("npu-a5", "npu")])
def test_profile_of_another_chip_is_refused_with_the_right_name(vendor, chip, asked):
    run = vendor(chip, device=asked)
    assert run.code == 4
    assert f"the chip is {CHIPS[chip]}; use --device={chip}\n" in run.output


@pytest.mark.whole
def test_auto_picks_the_chip_and_records_the_software(vendor):
    run = vendor("npu-a5", "-k", "boundary and renorm-float32", device="auto")
    environment = run.certificate["environment"]
    assert (run.code, run.certificate["profile"]) == (0, "npu-a5")
    assert environment["details"] == {"torch_npu": "2.13.0", "runtime": "9.1.0", "driver": "25.3.0"}
    assert environment["switches"]["torch.npu.conv.allow_hf32"] == "False"


@pytest.mark.parametrize("name", ["xpu", pytest.param("npu", marks=pytest.mark.whole)])
def test_every_case_that_falls_back_fails_though_the_backend_warns_once(vendor, name):
    selection = "(scales or special_values) and (pow or reciprocal) and (32 or bfloat16)"
    run = vendor(name, "-k", f"({selection}) and not dynamic", SIM_FALLBACKS="reciprocal@float32")
    fell = {r["id"] for r in run.results if r["ran_on"] == "cpu"}
    expected = {r["id"] for r in run.results if (r["op"], r["dtype"]) == ("reciprocal", "float32")}
    assert fell == expected == set(failures(run))
    assert len(fell) == 4
    assert all("fell back to the CPU" in message for message in failures(run).values())


@pytest.mark.parametrize(
    ("release", "path", "status"),
    [
        ("2.9.0.post9", "simt_only", "pass"),
        ("2.9.0.post9", "simt_template", "fail"),
        ("2.13.0", "simt_template", "pass"),
    ],
)
@pytest.mark.whole
def test_a5_kernel_path_binds_only_the_releases_with_the_rule(vendor, release, path, status):
    selection = "dynamic and (ties and argmax-float32 or scales and sum-float32)"
    run = vendor("npu-a5", "-k", selection, "-n", "0", SIM_TORCH_NPU=release, SIM_A5_PATH=path)
    seen = {
        (r["op"], r["configuration"]): (r["status"], r["fallbacks"][0]["to"]) for r in run.results
    }
    assert seen == {
        ("argmax", ""): (status, path),
        ("argmax", "group-autotune"): (status, path),
        ("sum", ""): ("pass", "simt_template"),
        ("sum", "group-autotune"): ("pass", "simt_template"),
    }
