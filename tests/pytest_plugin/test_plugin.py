"""pytest with the kit installed: asked for, not asked for, and asked for wrongly."""

import sys
from importlib.metadata import version

import pytest
from helpers.projects import project

EPSILON = "max_norm::epsilon[renorm-float32-eager]"
QUIET = """
import sys

def test_nothing_was_loaded():
    assert "torch" not in sys.modules
    assert "conformance.plugin" not in sys.modules
"""


def test_without_device_the_plugin_does_nothing(kit):
    run = kit.run(cwd=project(kit, {"test_quiet.py": QUIET}))
    assert (run.code, run.out.exists()) == (0, False)


def test_project_keeps_its_own_device_option_and_its_own_conformance_package(kit):
    own = "import conformance\ndef test_own(request):\n"
    own += "    assert (request.config.option.device, conformance.MINE) == ('phone', 1)\n"
    files = {
        "conftest.py": "def pytest_addoption(parser):\n    parser.addoption('--device')\n",
        "conformance/__init__.py": "MINE = 1",
        "test_own.py": own + QUIET,
    }
    cwd = project(kit, files)
    assert "2 passed" in kit.run("--device=phone", cwd=cwd).output
    assert kit.run("--conformance-device=cpu", EPSILON, cwd=cwd).statuses == {EPSILON: "deviation"}


def test_epsilon_is_a_listed_deviation_and_fails_under_exact(kit):
    run = kit.run("--device=cpu", EPSILON)
    assert run.code == 0
    assert [e["name"] for e in run.certificate["exceptions"]] == ["renorm_epsilon: add-1e-7"]
    assert run.output.endswith("Verdict: incomplete\n")
    exact = kit.run("--device=cpu", EPSILON, "--conformance-exact")
    assert (exact.code, exact.certificate["verdict"]) == (1, "not-conformant")
    assert "the device adds 1e-7 to the norm" in exact.output


def test_failure_shows_the_epsilon_that_the_device_really_adds(kit):
    backend = """import torch
def start():
    def renorm(x, p, dim, limit):
        norm = torch.linalg.vector_norm(x, p, 1, keepdim=True)
        return x * torch.where(norm > limit, limit / (norm + 2e-7), 1)
    torch.renorm = renorm
"""
    profile = "schema: 1\nname: acme\nextends: cpu\nsetup: acme:start\n"
    cwd = project(kit, {"acme.py": backend, "acme.yaml": profile})
    run = kit.run("--device=acme", "--conformance-profile=acme.yaml", EPSILON, cwd=cwd)
    assert run.code == 1
    for words in (
        "adds 2e-7",
        "the profile says add-1e-7",
        "expected:",
        "actual:",
        "bound",
        "x = ",
    ):
        assert words in run.output


@pytest.mark.slow
def test_misspelt_operator_in_a_profile_gets_its_line(kit):
    # `sin` is near `min` and belongs to the full level, and `_scaled_mm` is left out of that.
    rules = "- {to: cpu, op: [sin, _scaled_mm]}\n- {to: cpu, op: renrom}"
    profile = f"schema: 1\nname: cpu\nextends: cpu\nfallbacks:\n{rules}"
    run = kit.run(
        "--device=cpu", "--conformance-profile=p.yaml", cwd=project(kit, {"p.yaml": profile})
    )
    assert (run.code, "p.yaml:6: unknown op 'renrom'; did you mean 'renorm'?" in run.output) == (
        4,
        True,
    )


@pytest.mark.slow
def test_last_failed_runs_only_those(kit):
    cwd, cases = kit.folder(), ("--device=cpu", "-k", "rows_below_eps and eager")
    assert "1 failed, 3 passed" in kit.run(*cases, "--conformance-exact", cwd=cwd).output
    assert len(kit.run(*cases, "--lf", cwd=cwd).results) == 1


def test_collecting_needs_no_device_and_gives_the_same_ids_everywhere(kit):
    cpu, xpu = (kit.run(f"--device={name}", "--collect-only", "-q") for name in ("cpu", "xpu"))
    ids = [[line for line in run.output.splitlines() if "::" in line] for run in (cpu, xpu)]
    assert EPSILON in ids[0]
    assert (ids[0], cpu.out.exists()) == (ids[1], False)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--device=cdua", "did you mean 'cuda'?"),
        ("--device=cpu:x", "NAME or NAME:INDEX"),
        ("--device=cpu:7", "there is no index 7"),
        ("--device=xpu", "torch.xpu.is_available() is False|use --device="),
        ("--device=xpu -n 2", "torch.xpu.is_available() is False|use --device="),
        ("--device=npu", "No module named 'torch_npu'"),
        ("--device=cpu --conformance-level=cor", "did you mean 'core'?"),
        ("--device=cpu --conformance-level=exhaustiv", "did you mean 'exhaustive'"),
        ("--device=cpu opinfo::samples[sin-float32-eager]", "add --conformance-level=full"),
        ("--device=cpu -m quantised", "add --conformance-level=full"),
        ("--device=cpu --conformance-shard=3/2", "I from 1 to N"),
        ("--device=cpu --conformance-timeout=0", "a positive number"),
        ("--device=cpu --conformance-skiplist=none.yaml", "cannot read"),
        ("--conformance-exact", "needs --device=NAME"),
    ],
)
def test_bad_request_gets_one_sentence(kit, args, words):
    run = kit.run(*args.split())
    (error,) = (line for line in run.output.splitlines() if line.startswith("ERROR"))
    assert any(each in error for each in words.split("|"))
    assert (run.code, "Traceback" in run.output) == (4, False)
    assert not (run.out / "certificate.json").exists()


def installed(name, version, entry_points=""):
    """The files by which Python takes a package for installed."""
    folder = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return {f"{folder}/METADATA": metadata, f"{folder}/entry_points.txt": entry_points}


@pytest.mark.slow
def test_torch_npu_without_cann_is_explained_and_spares_the_cpu(kit):
    files = installed("torch_npu", version("torch"), "[torch.backends]\nnpu = torch_npu:_autoload")
    files["torch_npu.py"] = "raise ImportError('libhccl.so: cannot open shared object file')"
    cwd = project(kit, files)
    for device in ("npu", "auto"):
        run = kit.run(f"--device={device}", cwd=cwd)
        assert (run.code, "needs Huawei's CANN toolkit" in run.output) == (4, True)
    assert kit.run("--device=cpu", EPSILON, cwd=cwd).code == 0


def test_ipex_of_another_release_is_refused_before_it_can_exit(kit):
    files = installed("intel_extension_for_pytorch", "2.1.0")
    files["intel_extension_for_pytorch.py"] = "import os; os._exit(127)"
    run = kit.run("--device=cpu-ipex", cwd=project(kit, files))
    assert (run.code, "2.1.0 needs torch 2.1, and this is torch" in run.output) == (4, True)


def test_rocm_on_an_nvidia_build_is_refused_with_the_right_name(kit):
    profile = "schema: 1\nname: rocm\nextends: rocm\nimports: nvidia_build\n"
    build = "import torch; torch.version.cuda = '13.0'"
    cwd = project(kit, {"rocm.yaml": profile, "nvidia_build.py": build})
    run = kit.run("--device=rocm", "--conformance-profile=rocm.yaml", cwd=cwd)
    assert (run.code, "use --device=cuda\n" in run.output) == (4, True)


@pytest.mark.skipif(sys.platform != "linux", reason="Inductor finds its compiler through CXX")
def test_missing_compiler_gets_one_message_and_the_eager_cases_run(kit, tmp_path):
    env = {"CXX": str(tmp_path / "no-g++"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    run = kit.run("--device=cpu", "-k", "scales and div-float32", env=env)
    assert {r["mode"]: r["status"] for r in run.results} == {
        "eager": "pass",
        "compiled": "skipped",
        "dynamic": "skipped",
    }
    assert run.output.count("needs a C++ compiler") == 1
    assert (run.code, run.certificate["verdict"]) == (1, "incomplete")
