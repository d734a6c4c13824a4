"""The table of faults, and how one is planted."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

from simdevice import compiler
from simdevice.kernels import Call, replace

# The kinds of defect that real backends have.
KINDS = (
    "tail",  # tail mask, wrong identity
    "layout",  # stride, offset or layout ignored
    "size",  # size threshold, launch geometry
    "argument",  # argument dropped
    "overflow",  # overflow in an intermediate
    "index_width",  # too few bits for an index or an integer
    "dtype",  # dtype-specific path
    "stale",  # dynamic shape, stale cache
    "formula",  # formula rewritten
    "special",  # special value through a formula
    "epsilon",  # epsilon constant
    "nan_order",  # NaN ordering
    "aliasing",  # in-place aliasing
    "ties",  # tie order
    "flush",  # flush to zero
)
# The sets in which the full level's faults were written, oldest first. Models wrote them without
# seeing the checks. The checks were then extended for what each set showed to be missing, so only
# a set's first score estimates how many unseen faults they catch.
COHORTS = (
    "operators",  # the first set, with faults in each class of operator
    "further",  # this set and the next two avoided the earlier faults
    "reported",  # many are modelled on public bug reports, with triggers about as narrow
    "subtle",
    "independent",  # its writer had not seen the other sets
)


@dataclass(frozen=True)
class Fault:
    """A case of this op, dtype and mode must fail. The fault is dormant in other dtypes and modes.

    `kernel` replaces the overloads in `at`. Where there are none, it is a hook of the compiler,
    and acts on every graph of the mode. `data` names the argument that has the dtype, if the
    first does not. `level` is the level of the kit that must catch the fault. A fault of the
    full level also has one of the `KINDS` and, if it was written blind, one of the `COHORTS`.
    """

    name: str
    op: str
    dtype: str
    mode: str
    at: str | None
    kernel: Callable
    kind: str | None = None
    level: str = "core"
    data: str | None = None
    cohort: str | None = None

    def __post_init__(self) -> None:
        assert self.level in ("core", "full")
        assert self.kind in KINDS or (self.kind, self.level) == (None, "core")
        assert self.cohort in (None, *COHORTS)

    def plant(self) -> None:
        if self.at is None:
            compiler.HOOKS[self.mode].append(self._run_hook)
        else:
            replace(self.at, self._run, when=self._applies)

    def _applies(self, call: Call) -> bool:
        dtype = call.arguments[self.data].dtype if self.data else call.element_type
        here = call.site.mode, str(dtype).removeprefix("torch.")
        return here == (self.mode, self.dtype) and not _running and self.name not in ASLEEP

    def _run_hook(self, inputs: list) -> None:
        if self.name not in ASLEEP:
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
ASLEEP: set[str] = set()  # planted, but for now of no effect
# One fault's kernel must not set off another, as by casting its input to the other's dtype.
_running: list[Fault] = []


def fault(op: str, dtype: str, mode: str = "eager", *, at: str | None, **details: str) -> Callable:
    """Add a row to the table, named after the kernel."""

    def add(kernel: Callable) -> Callable:
        assert kernel.__name__ not in FAULTS
        FAULTS[kernel.__name__] = Fault(kernel.__name__, op, dtype, mode, at, kernel, **details)
        return kernel

    return add


full_fault = functools.partial(fault, level="full")


@functools.cache
def _record(name: str) -> None:
    if path := os.environ.get("SIM_REACHED"):
        with open(path, "a") as file:
            print(name, file=file)
