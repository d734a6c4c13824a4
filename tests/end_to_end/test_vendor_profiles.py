"""The vendors' profiles, against simulated devices that behave as the vendors' sources say."""

import pytest
from helpers.paths import SIM

from conformance.config.profile import load_profile
from conformance.model import Case, Environment

CHIPS = {"npu": "Ascend910B1", "npu-a5": "Ascend950PR_9599"}
CONVENTIONS = "(max_norm and epsilon or form_with or constant_rows) and (32 or 64) and not dynamic"
TROUBLES = (
    "(orders or layouts) and embedding-float32-eager or welford and arguments and [var-bfloat16-e"
)
EMBEDDING_DEFECTS = {"embedding-renorm-strides", "embedding-renorm-sign"}
# In those cases: the defects, the operators that run on the CPU, and the epsilons of renorm.
DEVICES = {
    "xpu": (EMBEDDING_DEFECTS, set(), {"add-1e-7", "add-machine-epsilon"}),
    "rocm": (EMBEDDING_DEFECTS, set(), {"add-1e-7"}),
    "npu": (set(), {"var"}, {"add-1e-7"}),
    "npu-a5": (set(), {"var"}, {"floor", "add-1e-7"}),
    "mps": (set(), {"nn.functional.embedding", "nn.functional.embedding_bag"}, {"add-1e-7"}),
}
WRONG_ANSWERS = """
import os
import torch
import torch.nn.functional as F
from simdevice import vendors

vendors.rocm()

def renormed(rows, indices, width=None, **options):
    base = torch.tensor(rows).to("sim")
    F.embedding(torch.tensor(indices).to("sim"), base[:, :width], max_norm=1, **options)
    return base.cpu()

def check(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected))

check(renormed([[3.0, 4.0, 12.0]] * 2, [0], width=2), [[3 / 13, 4 / 13, 12 / 13], [3, 4, 12]])
check(renormed([[-3.0, 0.0]], [0], norm_type=3), [[-3.0, 0.0]])
check(renormed([[-1.0, 2.0]], [0], norm_type=3), [[-(7 ** (-1 / 3)), 2 * 7 ** (-1 / 3)]])
check(renormed([[2.0], [4.0]], [[0, 1], [1, 0]]), [[1.0], [1.0]])
os.environ["SIM_RACE"] = "1"
check(renormed([[2.0], [4.0]], [0, 1, 1, 0]), [[1.0], [1.0]])
check(renormed([[2.0], [4.0]], [[0, 1], [1, 0]]), [[0.5], [0.25]])

three = torch.tensor([3.0], dtype=torch.float64).to("sim")
assert round(F.hardswish(three).item(), 8) == 3.00000009
x = torch.arange(100.0)
x[50] = -torch.nan
assert x.to("sim").sort().indices.tolist()[:2] == [50, 0]
"""


@pytest.fixture
def vendor(kit):
    def run(name, *args, profile=None, device=None, **variables):
        env = {"PYTHONPATH": f"{SIM}:{SIM / 'ascend'}", "SIM_CHIP": CHIPS.get(name, "")}
        profile = profile or (None if name in CHIPS else SIM / f"{name}.yaml")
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
    return {r["id"]: r["message"] for r in run.results if r["status"] == "fail" and not r["excuse"]}


def exceptions(run, kind):
    return {e["name"] for e in run.certificate["exceptions"] if e["kind"] == kind}


def ran_on_the_cpu(run):
    return {r["op"] for r in run.results if r["ran_on"] == "cpu"}


@pytest.mark.parametrize("name", DEVICES)
def test_device_with_its_defects_and_fallbacks_follows_its_profile(vendor, name):
    waivers, fallbacks, epsilons = DEVICES[name]
    run = vendor(name, "-n", "0", "-k", f"{CONVENTIONS} or {TROUBLES}")
    assert (run.code, failures(run)) == (0, {})
    assert exceptions(run, "waiver") == waivers
    assert ran_on_the_cpu(run) == fallbacks
    assert bool(exceptions(run, "fallback")) == bool(fallbacks)
    deviations = {f"renorm_epsilon: {epsilon}" for epsilon in epsilons}
    deviations |= set() if name == "rocm" else {"centring: scale-first"}
    assert exceptions(run, "deviation") == deviations
    unsupported = {r["dtype"] for r in run.results if r["status"] == "unsupported"}
    assert unsupported == (set() if name == "rocm" else {"float64"})


@pytest.mark.parametrize(
    ("name", "selection", "fallbacks", "deviations"),
    [
        # Of each device, an operator that warns, a gradient that does, and a silent kernel.
        (
            "xpu",
            "samples and ([linalg.qr- or [linalg.lu_factor- or [dot-) or gradients and [lu_solve-",
            {"linalg.qr", "linalg.lu_factor", "lu_solve"},
            set(),
        ),
        (
            "npu-a5",
            "samples and ([hypot- or [scatter_reduce- or [dot-) or gradients and .pdist-",
            {"hypot", "scatter_reduce", "nn.functional.pdist"},
            set(),
        ),
        # Only the out= form of max falls back, and its one warning must not fail the gradient.
        ("npu", "opinfo and [max- and (forms or gradients)", {"max"}, set()),
        ("rocm", "every_value and [exp2-", set(), {"subnormals: flushed"}),
    ],
    ids=["xpu", "npu-a5", "npu", "rocm"],
)
@pytest.mark.slow
def test_profile_declares_what_the_full_level_meets(vendor, name, selection, fallbacks, deviations):
    run = vendor(name, "--conformance-level=full", "-k", f"float32 and ({selection})")
    assert (run.code, failures(run)) == (0, {})
    assert (ran_on_the_cpu(run), exceptions(run, "deviation")) == (fallbacks, deviations)


@pytest.mark.parametrize(
    ("name", "case", "allowed", "refused"),
    [
        ("xpu", "opinfo::samples[matmul", "2.8.0 2.10.1", "2.11.0 2.13.0"),
        ("xpu", "opinfo::samples[cholesky", "2.8.0 2.13.0", "2.14.0.dev20260601"),
        ("xpu", "opinfo::samples[geqrf", "2.8.0 2.14.1 2.16.0", ""),
        ("xpu", "opinfo::samples[linalg.det", "2.9.0 2.16.0", "2.8.0"),
        ("npu", "optimizers::fused[optim.SGD", "2.8.0 2.9.0.post6 2.12.0", "2.9.0.post9 2.13.0"),
        ("npu", "welford::arguments[var", "2.9.0.post6 2.14.0", "2.8.0.post5 2.9.1 2.10.0"),
        ("npu", "welford::special_values[var", "", "2.14.0"),
        ("npu", "opinfo::samples[logit", "", "2.14.0"),
        ("mps", "max_norm::epsilon[nn.functional.embedding", "2.8.0 2.16.0", ""),
    ],
)
def test_fallback_is_allowed_only_in_the_releases_that_have_it(name, case, allowed, refused):
    def allows(release):
        environment = Environment(
            device_type=name,
            chip=CHIPS["npu"],
            torch=release,
            backend="inductor",
            cpu_capability="AVX2",
            os="linux",
            python="3.11",
            details={"torch_npu": release, "runtime": "9.1.0"},
        )
        return "cpu" in profile.fallback_rules(Case.parse(f"{case}-float32-eager]"), environment)

    profile = load_profile(name)
    assert list(filter(allows, f"{allowed} {refused}".split())) == allowed.split()


def test_simulated_gpu_gives_the_wrong_answers_of_cuda(kit):
    cwd = kit.folder()
    (cwd / "wrong.py").write_text(WRONG_ANSWERS)
    run = kit.run(module="wrong", cwd=cwd, env={"PYTHONPATH": str(SIM)})
    assert run.code == 0, run.output


@pytest.mark.whole
@pytest.mark.parametrize("name", DEVICES)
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


@pytest.mark.slow
def test_auto_picks_the_chip_and_records_the_software(vendor):
    run = vendor("npu-a5", "-k", "boundary and renorm-float32", device="auto")
    environment = run.certificate["environment"]
    assert (run.code, run.certificate["profile"]) == (0, "npu-a5")
    assert environment["details"] == {"torch_npu": "2.13.0", "runtime": "9.1.0", "driver": "25.3.0"}
    assert environment["switches"]["torch.npu.conv.allow_hf32"] == "False"


@pytest.mark.parametrize("name", ["xpu", pytest.param("npu", marks=pytest.mark.slow)])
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
@pytest.mark.slow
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


@pytest.mark.slow
def test_a_dtype_that_the_device_replaces_and_a_transforms_fallback_blame_nobody(vendor):
    cases = [
        "refusals::error_inputs[aminmax-float32-eager]",
        "refusals::operands[hypot-float32-eager]",
        "derivatives::forward_gradients[nn.functional.hinge_embedding_loss-float32-eager]",
    ]
    run = vendor("npu", "--conformance-level=full", *cases)
    assert [run.statuses[case] for case in cases] == ["pass"] * 3, run.output
    assert "nn.functional.hinge_embedding_loss" in ran_on_the_cpu(run)
