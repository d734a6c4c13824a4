"""Makes the device behave as the sources of Intel, AMD, Apple and Huawei say that theirs do.

Each has the defects and the fallbacks to the CPU of its release for torch 2.13. All but Huawei's
run under the device type `sim`, since torch keeps their own names for itself.

SIM_FALLBACKS  comma-separated further overloads that the backend lacks, each perhaps with `@dtype`
SIM_RACE       `1` makes the blocks of embedding_renorm_ race, which on a GPU they only may do
SIM_CHIP       the name of the Ascend chip
SIM_A5_PATH    the path that Ascend's Inductor takes for a dynamic reduction
"""

from simdevice.vendors.ascend import npu
from simdevice.vendors.common import rescaled
from simdevice.vendors.gpus import mps, rocm, xpu

__all__ = ["mps", "npu", "rescaled", "rocm", "xpu"]
