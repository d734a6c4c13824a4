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

    `kernel` replaces the overloads in `at`. Where there are none, it is a hook of the compiler,
    and acts on every graph of the mode.
    """

    name: str
    op: str
    dtype: str
    mode: str
    at: str | None
    kernel: Callable

    def plant(self) -> None:
        if self.at is None:
            compiler.HOOKS[self.mode].append(self._run_hook)
        else:
            replace(self.at, self._run, when=self._applies)

    def _applies(self, call: Call) -> bool:
        here = call.site.mode, str(call.element_type).removeprefix("torch.")
        return here == (self.mode, self.dtype) and not _running

    def _run_hook(self, inputs: list) -> None:
        _record(self.name)
        self.kernel(inputs)

    def _run(self, call: Call):
        _record(self.name)
        _running.append(self)
        try:
            return self.kernel(call)
        except Exception:
            _record(f"{self.name} raised")  # the case fails, but not for its numbers
            raise
        finally:
            _running.pop()


FAULTS: dict[str, Fault] = {}
# One fault's kernel must not set off another, as by casting its input to the other's dtype.
_running: list[Fault] = []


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
