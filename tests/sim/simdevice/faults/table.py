"""The table of faults, and how one is planted."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

from simdevice import compiler
from simdevice.kernels import Call, replace


@dataclass(frozen=True)
class Fault:
    """A case of this op, dtype and mode must fail. The fault is dormant in other dtypes and modes.

    `kernel` replaces the overloads in `at` or, where there are none, is a hook of the compiler.
    """

    name: str
    op: str
    dtype: str
    mode: str
    at: str | None
    kernel: Callable

    def plant(self) -> None:
        if self.at is None:
            compiler.HOOKS.append(self._run)
        else:
            replace(self.at, self._run, when=self._applies)

    def _applies(self, call: Call) -> bool:
        return call.site.mode == self.mode and str(call.element_type) == f"torch.{self.dtype}"

    def _run(self, argument):
        _record(self.name)
        return self.kernel(argument)


FAULTS: dict[str, Fault] = {}


def fault(op: str, dtype: str, mode: str = "eager", *, at: str | None) -> Callable:
    """Add a row to the table, named after the kernel."""

    def add(kernel: Callable) -> Callable:
        assert kernel.__name__ not in FAULTS
        FAULTS[kernel.__name__] = Fault(kernel.__name__, op, dtype, mode, at, kernel)
        return kernel

    return add


@functools.cache
def _record(name: str) -> None:
    if path := os.environ.get("SIM_REACHED"):
        with open(path, "a") as file:
            print(name, file=file)
