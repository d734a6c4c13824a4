"""Runs the instruments, and the first trials of the suite's own cases, in supervised workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from conformance.config.capabilities import CAPABILITIES
from conformance.config.errors import ConfigError
from conformance.config.sections import Compile
from conformance.config.selector import matches
from conformance.config.settings import WorkerSettings
from conformance.model import DTYPE_NAMES, FLOAT_NAMES, Case, Environment, Mode, Result
from conformance.numerics.dtypes import DTYPES
from conformance.probe.conventions import WITNESSES
from conformance.runner.pool import DeviceGoneError, WorkerPool
from conformance.runner.process import WorkerProcess
from conformance.runner.supervisor import Supervisor
from conformance.worker.protocol import WorkerLostError

_INSTRUMENTS = "conformance.probe.instruments"
_FINDING = "conformance.probe.capabilities:finding"
_TRAITS = [*(("accumulator", dtype) for dtype in FLOAT_NAMES), ("matmul", "float32")]
# Every kernel costs compile time, so most conventions are compiled in float32 alone.
_ALSO_COMPILED_IN = {
    "max_norm.rows_below_eps": "float16",
    "welford.combine": "float64",
    "arithmetic.form_with_scalar": "float64",
    "arithmetic.form_with_tensor": "float64",
}
_DYNAMIC = Case("totals.every_shape", "sum", "float32", Mode.DYNAMIC)


@dataclass
class Survey:
    environment: Environment
    dtypes: dict[str, str] = field(default_factory=dict)  # the trouble with each; empty if none
    backends: dict[str, str] = field(default_factory=dict)  # likewise, for those that were tried
    traits: dict[str, tuple[str, str]] = field(default_factory=dict)  # a value and its evidence
    # For each capability: works, absent, broken or refused, and the evidence.
    capabilities: dict[str, tuple[str, str]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    @property
    def backend(self) -> str | None:
        return next((name for name, trouble in self.backends.items() if not trouble), None)


def survey(setup: WorkerSettings, backends: Sequence[str], say: Callable[[str], None]) -> Survey:
    """`backends` are tried in turn, until one compiles."""
    laboratory = _Laboratory(setup)
    try:
        found = Survey(laboratory.worker.info.environment)
        cases = [case for case in laboratory.worker.info.cases if not case.configuration]
        say("Trying the dtypes")
        for name in DTYPE_NAMES:
            part = DTYPES[name].real.name
            # Even where it can be stored, a complex type is no use without that of its parts.
            lacks_parts = found.dtypes.get(part) and f"its parts are {part}, which the device lacks"
            found.dtypes[name] = lacks_parts or laboratory.trouble("dtype_trouble", name)
        if found.dtypes["float32"]:
            raise ConfigError(f"the device has no working float32: {found.dtypes['float32']}")
        for instrument, dtype in _TRAITS:
            if not found.dtypes[dtype]:
                found.traits[f"{dtype} {instrument}"] = laboratory.trait(instrument, dtype)
        say("Trying the capabilities")
        for name in CAPABILITIES:
            is_refused = not found.environment.capabilities[name]
            found.capabilities[name] = ("refused", "") if is_refused else laboratory.finding(name)
        say("Trying torch.compile")
        for backend in backends:
            if found.backend is None:
                found.backends[backend] = laboratory.trouble("compile_trouble", backend)
                if found.backends[backend].startswith("InvalidBackend"):
                    raise ConfigError(f"no compile backend {backend!r} is registered")
    finally:
        laboratory.stop()
    say("Measuring conventions and fallbacks")
    found.results = _sampled(setup, found.backend, [c for c in cases if not found.dtypes[c.dtype]])
    return found


def _sampled(setup: WorkerSettings, backend: str | None, cases: Sequence[Case]) -> list[Result]:
    given = setup.profile.compile or Compile()
    settings = given.model_copy(update={"backend": backend}) if backend else None
    profile = setup.profile.model_copy(update={"compile": settings})
    start = partial(WorkerProcess, setup.model_copy(update={"profile": profile}))
    lots = [[case] for case in cases if not case.mode.is_compiled]
    if backend:
        lots += [[case for case in cases if _is_compiled_witness(case)], [_DYNAMIC]]
    supervisor = Supervisor(WorkerPool(None, start))
    try:
        return [result for lot in lots for result in supervisor.survey(lot)]
    except DeviceGoneError as gone:
        raise ConfigError(str(gone)) from None
    finally:
        supervisor.stop()


def _is_compiled_witness(case: Case) -> bool:
    return (
        case.mode is Mode.COMPILED
        and case.dtype in ("float32", _ALSO_COMPILED_IN.get(case.check))
        and matches(case.check, [glob for glob in WITNESSES.values() if glob != _DYNAMIC.check])
    )


class _Laboratory:
    """A worker that is replaced whenever an instrument ends it, or may have spoilt it."""

    def __init__(self, setup: WorkerSettings) -> None:
        # A parent profile's disclaimers are measured afresh.
        profile = setup.profile.model_copy(update={"compile": None, "unsupported_capabilities": {}})
        self._setup = setup.model_copy(update={"profile": profile})
        self._worker: WorkerProcess | None = None

    @property
    def worker(self) -> WorkerProcess:
        self._worker = self._worker or WorkerProcess(self._setup)
        return self._worker

    def trouble(self, instrument: str, subject: str) -> str:
        trouble = str(self._read(f"{_INSTRUMENTS}:{instrument}", subject, lambda cause: cause))
        if trouble:
            self.stop()
        return trouble

    def trait(self, instrument: str, dtype: str) -> tuple[str, str]:
        function, subject = f"{_INSTRUMENTS}:trait", (instrument, dtype)
        value, evidence = self._read(function, subject, lambda cause: ("unknown", cause))
        return value, evidence

    def finding(self, capability: str) -> tuple[str, str]:
        state, evidence = self._read(_FINDING, capability, lambda cause: ("broken", cause))
        if state == "broken":
            self.stop()
        return state, evidence

    def stop(self) -> None:
        if self._worker is not None:
            self._worker.stop()
        self._worker = None

    def _read(self, function: str, subject: Any, if_lost: Callable[[str], Any]) -> Any:
        try:
            return self.worker.call(function, subject)
        except WorkerLostError as lost:
            self.stop()
            return if_lost(str(lost).partition(";")[0])
