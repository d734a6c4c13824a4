"""A simulated PyTorch device, in pure Python, that runs the CPU's kernels unless told otherwise.

SIM_FAULTS    comma-separated names of faults to plant (`simdevice.faults`)
SIM_VARIANTS  comma-separated names of correct but unusual kernels (`simdevice.variants`)
SIM_TROUBLES  comma-separated crashes, hangs and the like (`simdevice.troubles`)
SIM_COMPILER  `off` leaves the compile backend out
SIM_REACHED   a file to which each fault appends its name when first reached, and
              "NAME raised" if its kernel raises

It runs each kernel at once. `simdevice.runtime` adds streams whose work is deferred.

It takes the process's one PrivateUse1 slot for good, so tests start it in a subprocess.
"""

import os

from simdevice import (
    compiler,
    faults,
    pinning,
    products,
    torch_private,
    training,
    troubles,
    variants,
)
from simdevice.kernels import Call, replace

__all__ = ["Call", "replace", "start"]


def start(name: str = "sim") -> None:
    """Register the device type `name`, and the compile backend `sim`."""
    torch_private.register_device(name)
    pinning.install()
    if os.environ.get("SIM_COMPILER") != "off":
        torch_private.register_backend("sim", compiler.compiler_for)
    training.install(name)
    products.install()
    for variant in _listed("SIM_VARIANTS"):
        variants.VARIANTS[variant]()
    for fault in _listed("SIM_FAULTS"):
        faults.FAULTS[fault].plant()
    for trouble in _listed("SIM_TROUBLES"):
        troubles.plant(trouble)


def _listed(variable: str) -> list[str]:
    return [name for name in os.environ.get(variable, "").split(",") if name]
