"""A small checkout with test files of our own, written in the style of PyTorch's."""

import json

from helpers.projects import project

CONFTEST = """
import os

from sibling import add_options
from torch.testing._internal import common_utils


def pytest_addoption(parser):
    add_options(parser)


def pytest_configure(config):
    getattr(common_utils, "parse_cmd_line_args", lambda: None)()
    with open("configured.txt", "a") as log:
        print(os.getpid(), file=log)
"""
SIBLING = """
def add_options(parser):
    parser.addoption("--shard-id", type=int)
"""
GENERIC = """
import os
import time
import unittest
import warnings
from types import SimpleNamespace

import torch
from torch.testing._internal.common_device_type import (
    dtypes, instantiate_device_type_tests, onlyCPU,
)
from torch.testing._internal.common_utils import TestCase, parametrize, subtest

OPS = [subtest(SimpleNamespace(full_name=name), name=name) for name in ("neg", "abs")]


def ran(name):
    with open("ran.txt", "a") as log:
        print(name, file=log)


class TestMath(TestCase):
    @dtypes(torch.float32, torch.float64)
    @parametrize("op", OPS)
    def test_agrees(self, device, dtype, op):
        ran(self.id())
        x = torch.arange(-2, 3, dtype=dtype)
        function = getattr(torch, op.full_name)
        self.assertEqual(function(x.to(device)).cpu(), function(x))

    def test_is_on_the_device(self, device):
        self.assertEqual(torch.ones(1).to(device).device.type, os.environ["EXPECTED_DEVICE"])

    @onlyCPU
    def test_only_on_the_cpu(self, device):
        self.fail()

    @unittest.expectedFailure
    def test_known_upstream(self, device):
        self.fail()

    def test_falls_back(self, device):
        warnings.warn("aten::erf will fall back to run on the CPU.")


class TestTrouble(TestCase):
    def test_a_hangs(self, device):
        time.sleep(3600)

    def test_b_crashes(self, device):
        os.abort()

    def test_c_spoils_the_process(self, device):
        torch.is_spoilt = True

    def test_d_needs_a_clean_process(self, device):
        self.assertFalse(hasattr(torch, "is_spoilt"))

    def test_e_says_too_much(self, device):
        raise RuntimeError(f"<script>alert(1)</script> in /home/alice with {os.environ['A_TOKEN']}")


class TestWithoutADevice(TestCase):
    def test_plain(self):
        pass


instantiate_device_type_tests(TestMath, globals())
instantiate_device_type_tests(TestTrouble, globals(), allow_xpu=False)
"""
ONLY_CUDA = """
from torch.testing._internal.common_device_type import instantiate_device_type_tests
from torch.testing._internal.common_utils import TestCase


class TestElsewhere(TestCase):
    def test_x(self, device):
        pass


instantiate_device_type_tests(TestElsewhere, globals(), only_for=("cpu", "cuda"))
"""


def checkout(kit, **more):
    files = {
        "version.txt": "2.5.0a0\n",
        "pytest.ini": "[pytest]\naddopts = -rEfX --tb=native --capture=sys -p no:warnings\n",
        "test/conftest.py": CONFTEST,
        "test/sibling.py": SIBLING,
        "test/nn/test_math.py": GENERIC,
        "test/test_only_cuda.py": ONLY_CUDA,
    }
    return project(kit, files | more)


def recorded_tests(directory):
    """Read a report's supervised tests as a user's script would, by their generated names."""
    _, *lines = map(json.loads, (directory / "tests.jsonl").read_text().splitlines())
    return {line["test"]["name"]: line for line in lines}
