"""Stands in for Huawei's package: importing it gives torch a simulated `npu` device."""

import os
from types import SimpleNamespace

from simdevice import vendors

__version__ = os.environ.get("SIM_TORCH_NPU", "2.13.0")
_VERSIONS = {"CANN": "9.1.0", "DRIVER": "25.3.0"}
npu = SimpleNamespace(utils=SimpleNamespace(get_cann_version=_VERSIONS.get))

vendors.npu()
