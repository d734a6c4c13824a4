"""What a run records of its device, and what the certificate may claim from that."""

import base64
import hashlib
import importlib
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers.paths import SIM

from conformance.config.capabilities import CAPABILITIES, OF_DISTRIBUTED
from conformance.config.errors import ConfigError
from conformance.config.profile import Profile, load_profile
from conformance.devices import fingerprint
from conformance.devices.builds import builds
from conformance.devices.device import open_device
from conformance.devices.torch_version import torch_is_at_least

ONE_CASE = "-k", "max_norm and epsilon and renorm and float32 and eager"
LAZY = "imports: torch._lazy.ts_backend\nsetup: torch._lazy.ts_backend:init\n"
BROKEN_FUSED = """
import simdevice

def start():
    simdevice.start()
    simdevice.replace("_fused_adam_ _fused_sgd_", lambda call: 1 / 0)
"""


def profile_in(folder, text, name="acme"):
    (folder / "acme.yaml").write_text(f"schema: 1\nname: {name}\n{text}\n")
    return folder / "acme.yaml"


def run_acme(kit, cwd, *args):
    env = {"PYTHONPATH": str(SIM), "SIM_COMPILER": "off"}
    options = "--device=acme", "--conformance-profile=acme.yaml", *ONE_CASE
    return kit.run(*options, *args, cwd=cwd, env=env)


def test_a_run_records_its_capabilities_and_is_not_resumed_on_another_build(kit):
    cwd = kit.folder()
    (cwd / "acme.py").write_text(BROKEN_FUSED)
    start = "extends: cpu\ndevice_type: sim\nsetup: acme:start\ncompile: false\n"
    profile_in(cwd, f"{start}unsupported_capabilities: {{Pinned-Memory: No DMA.}}")
    environment = run_acme(kit, cwd).certificate["environment"]
    refused = "streams events event_timing memory_statistics graph_capture generators dlpack"
    lacking = {"pinned_memory", "sparse", "sparse_compressed", *refused.split(), *OF_DISTRIBUTED}
    lacking |= {name for name in CAPABILITIES if "attention" in name}
    if torch_is_at_least(2, 16):  # which lets flex_attention run on any PrivateUse1 device
        lacking -= {"flex_attention", "flex_attention_backward"}
    assert environment["capabilities"] == {name: name not in lacking for name in CAPABILITIES}
    assert list(environment["builds"]) == ["acme", "simdevice", "torch"]
    assert (environment["devices"], environment["torch_commit"]) == (1, torch.version.git_version)

    (cwd / "acme.py").write_text(BROKEN_FUSED.replace("1 / 0", "call()"))
    resumed = run_acme(kit, cwd, "--conformance-resume")
    assert resumed.code == 4
    assert "the runs differ in the build of acme ('unversioned sha256:" in resumed.output


def test_what_pytorch_refuses_needs_no_word_in_the_profile(kit):
    cwd = kit.folder()
    profile_in(cwd, f"extends: cpu\ndevice_type: lazy\ncompile: false\n{LAZY}")
    capabilities = run_acme(kit, cwd).certificate["environment"]["capabilities"]
    assert (capabilities["fused_optimizers"], capabilities["backward"]) == (False, True)


@pytest.mark.parametrize(("start", "kind"), [("setup: simdevice:start", "sim"), (LAZY, "lazy")])
def test_a_forgotten_device_type_is_refused(kit, start, kind):
    cwd = kit.folder()
    profile_in(cwd, f"extends: cpu\n{start}")
    run = run_acme(kit, cwd)
    assert (run.code, f"write `device_type: {kind}`" in run.output) == (4, True)


@pytest.mark.parametrize(("name", "kind"), [("xla", "xla"), ("rocm", "cuda"), ("npu", "npu")])
def test_the_cpu_takes_another_devices_name_only_on_purpose(tmp_path, name, kind):
    with pytest.raises(ConfigError, match=f"write `device_type: {kind}`"):
        open_device(load_profile(name, profile_in(tmp_path, "extends: cpu", name)))
    (tmp_path / "base.yaml").write_text("schema: 1\nname: base\nextends: cpu\ndevice_type: cpu")
    meant = load_profile(name, profile_in(tmp_path, "extends: base.yaml", name))
    assert open_device(meant).torch_device.type == "cpu"


def test_an_honest_profile_of_the_cpu_still_opens(tmp_path):
    text = "extends: cpu\nimports: json\ncompile: false\nenvironment: {A: b}"
    environment = open_device(load_profile("acme", profile_in(tmp_path, text))).environment
    assert (environment.device_type, list(environment.builds)) == ("cpu", ["torch"])


def test_workers_keep_to_the_devices_that_are_like_the_first(monkeypatch):
    chips = ["Arc B580", "UHD Graphics", "Arc B580"]
    module = SimpleNamespace(device_count=lambda: len(chips), get_device_name=chips.__getitem__)
    monkeypatch.setattr(torch, "meta", module, raising=False)
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: tensor)  # a meta tensor has no data
    profile = Profile(schema="1", name="meta", device_type="meta")
    devices = [open_device(profile, local_rank=local_rank) for local_rank in range(3)]
    assert [device.torch_device.index for device in devices] == [0, 2, 0]
    assert devices[0].environment.devices == 3
    assert open_device(profile, index=1).environment.chip == "UHD Graphics"


def install(site, library):
    """Lay out a wheel whose native library lies outside its package, as torch-xla's does."""
    checksum = base64.urlsafe_b64encode(hashlib.sha256(library).digest()).decode().rstrip("=")
    files = {
        "torch_acme/__init__.py": b"",
        "_acme.so": library,
        "acme_sdk-1.5.dist-info/METADATA": b"Name: acme-sdk\nVersion: 1.5\n",
        "acme_sdk-1.5.dist-info/entry_points.txt": b"[torch.backends]\nx = torch_acme:load\n",
        "acme_sdk-1.5.dist-info/RECORD": (
            f"torch_acme/__init__.py,,\n_acme.so,sha256={checksum},{len(library)}\n"
            "acme_sdk-1.5.dist-info/RECORD,,\n"
        ).encode(),
    }
    for name, content in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(content)
    return site


@pytest.fixture
def build_in(monkeypatch, tmp_path):
    """Loads torch_acme from a folder, as torch does through its entry point, and describes it."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def build(site):
        with monkeypatch.context() as patch:
            patch.syspath_prepend(site)
            importlib.import_module("torch_acme")
            try:
                return builds(load_profile("cpu"))["torch_acme"]
            finally:
                del sys.modules["torch_acme"]

    return build


def test_a_digest_follows_the_code_and_nothing_else(tmp_path, build_in, monkeypatch):
    library = bytes(5 * 2**20)
    here = install(tmp_path / "here", library)
    first = build_in(here)
    assert first.startswith("1.5 sha256:")

    there = Path(shutil.copytree(here, tmp_path / "there"))
    (there / "torch_acme" / "run.log").write_text("a log is not code")
    os.utime(there / "_acme.so")
    assert build_in(there) == first
    with monkeypatch.context() as patch:
        patch.delattr(fingerprint, "_checksum")  # a later worker reads no file again
        assert build_in(there) == first

    times = (here / "_acme.so").stat()
    (here / "_acme.so").write_bytes(library[:-1] + b"\x01")
    os.utime(here / "_acme.so", ns=(times.st_atime_ns, times.st_mtime_ns))
    (there / "torch_acme" / "kernels.py").write_text("")
    assert len({first, build_in(here), build_in(there)}) == 3
