"""A worker's thread counts are set before torch loads."""

import os
import sys

import pytest

from conformance.config.profile import load_profile
from conformance.devices import launch


@pytest.mark.parametrize(("platform", "is_set"), [("linux", True), ("win32", False)])
def test_compile_threads_are_left_alone_on_windows(platform, is_set, monkeypatch):
    profile = load_profile("xpu")
    with monkeypatch.context() as patch:
        patch.setattr(launch, "processors", lambda: 24)
        patch.setattr(os, "environ", variables := {})
        patch.setattr(sys, "platform", platform)
        launch.prepare(profile, local_size=4)
    assert variables["OMP_NUM_THREADS"] == "6"
    assert ("TORCHINDUCTOR_COMPILE_THREADS" in variables) is is_set
