"""Runs the probe's measurements, and the first samples of some cases, in worker processes."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from conformance import __version__
from conformance.certificate.minimum import minimum_cases
from conformance.config.capabilities import CAPABILITIES
from conformance.config.errors import ConfigError
from conformance.config.sections import Compile
from conformance.config.selector import matches
from conformance.config.settings import WorkerSettings
from conformance.model import (
    COMMON_DTYPE_NAMES,
    FLOAT8_NAMES,
    FLOAT_NAMES,
    Case,
    Environment,
    Mode,
    Result,
)
from conformance.numerics.dtypes import DTYPES
from conformance.probe.conventions import MEASURING_CHECKS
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
# A check with one of these in its name reaches other kernels than its operator's usual one.
_OTHER_KERNELS = ("gradient", "foreach", "fused")
_NOT_PROBED = ("ground.*", "*.layouts")
_SECONDS_BETWEEN_PROGRESS = 5
_DYNAMIC = Case("totals.every_shape", "sum", "float32", Mode.DYNAMIC)
# Not every compiler has the other formats, and one that is missing would spoil the shared graph.
_OVERFLOWS = [
    *([Case("casts.overflow", "to", dtype, Mode.EAGER)] for dtype in FLOAT8_NAMES),
    [Case("casts.overflow", "to", dtype, Mode.COMPILED) for dtype in FLOAT8_NAMES[:2]],
]
_FLOAT8_SUMS = [
    [Case("scaled_products.accumulator", "_scaled_mm", dtype, Mode.EAGER)]
    for dtype in ("float8_e4m3fn", "float8_e4m3fnuz")
]


@dataclass
class Survey:
    """Holds everything that the probe measured on a device."""

    environment: Environment
    dtypes: dict[str, str] = field(default_factory=dict)  # why each is unusable, or "" if it works
    backends: dict[str, str] = field(
        default_factory=dict
    )  # the same for each compile backend tried
    traits: dict[str, tuple[str, str]] = field(default_factory=dict)  # a value and its evidence
    # For each capability: works, absent, broken or refused, and the evidence.
    capabilities: dict[str, tuple[str, str]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    unmeasured: list[str] = field(default_factory=list)  # the steps that an interruption cut short

    @property
    def backend(self) -> str | None:
        """The first compile backend that worked, if any."""
        return next((name for name, trouble in self.backends.items() if not trouble), None)


def survey(settings: WorkerSettings, backends: Sequence[str], say: Callable[[str], None]) -> Survey:
    """Measure the device, and report progress to `say`. `backends` are tried until one works.

    After Ctrl-C, this returns what it has measured, if the device was open by then.
    """
    prober = _ProbeWorker(settings)
    say("Opening the device")
    with closing(prober):
        info = prober.worker.info
        found = Survey(info.environment)
        steps: dict[str, Callable[[], None]] = {
            "the dtypes": partial(_try_dtypes, prober, found),
            "the capabilities": partial(_try_capabilities, prober, found),
            "torch.compile": partial(_try_backends, prober, found, backends),
            "conventions and fallbacks": partial(_sample, settings, info.cases, found, say),
        }
        found.unmeasured = [*steps]
        with suppress(KeyboardInterrupt):
            for name, step in steps.items():
                say(f"Trying {name}")
                step()
                found.unmeasured.remove(name)
    return found


def _try_dtypes(prober: _ProbeWorker, found: Survey) -> None:
    for name in COMMON_DTYPE_NAMES:
        part = DTYPES[name].real.name
        # Even where it can be stored, a complex dtype is useless without its real dtype.
        lacks_parts = found.dtypes.get(part) and f"its parts are {part}, which the device lacks"
        found.dtypes[name] = lacks_parts or prober.trouble("dtype_error", name)
    if found.dtypes["float32"]:
        raise ConfigError(f"the device has no working float32: {found.dtypes['float32']}")
    for instrument, dtype in _TRAITS:
        if not found.dtypes[dtype]:
            found.traits[f"{dtype} {instrument}"] = prober.trait(instrument, dtype)


def _try_capabilities(prober: _ProbeWorker, found: Survey) -> None:
    for name in CAPABILITIES:
        is_refused = not found.environment.capabilities[name]
        found.capabilities[name] = ("refused", "") if is_refused else prober.finding(name)


def _try_backends(prober: _ProbeWorker, found: Survey, backends: Sequence[str]) -> None:
    for backend in backends:
        if found.backend is None:
            found.backends[backend] = prober.trouble("compile_error", backend)
            if found.backends[backend].startswith("InvalidBackend"):
                raise ConfigError(f"no compile backend {backend!r} is registered")
    prober.close()  # the device may admit only one process, and the next step starts its own


def _sample(
    settings: WorkerSettings, core: Sequence[Case], found: Survey, say: Callable[[str], None]
) -> None:
    """Run the first calls of the cases that reveal a convention or a fallback."""
    given = settings.profile.compile or Compile()
    compiler = given.model_copy(update={"backend": found.backend}) if found.backend else None
    profile = settings.profile.model_copy(update={"compile": compiler})
    start = partial(WorkerProcess, settings.model_copy(update={"profile": profile}))
    cases = [*core, *minimum_cases(__version__, "smoke", profile.device_type)]
    batches = _batches([c for c in cases if not (c.configuration or found.dtypes[c.dtype])], found)
    batches += _FLOAT8_SUMS
    supervisor, said_at = Supervisor(WorkerPool(None, start)), time.monotonic()
    try:
        for batch in batches:
            if time.monotonic() - said_at > _SECONDS_BETWEEN_PROGRESS:
                said_at = time.monotonic()
                say(f"  {len(found.results)} of {sum(map(len, batches))} cases, now {batch[0].id}")
            found.results += supervisor.survey(batch)
    except DeviceGoneError as gone:
        raise ConfigError(str(gone)) from None
    finally:
        supervisor.stop()


def _batches(cases: Sequence[Case], found: Survey) -> list[list[Case]]:
    """Choose the cases that measure a convention, and then one for each other kernel."""
    eager = [c for c in cases if not (c.mode.is_compiled or matches(c.check, _NOT_PROBED))]
    measuring = [case for case in eager if matches(case.check, [*MEASURING_CHECKS.values()])]
    batches = [[case] for case in measuring]
    if found.backend:
        batches += [[case for case in cases if _is_worth_compiling(case)], [_DYNAMIC]]
    batches += _overflow_batches(found)
    firsts: dict[tuple[str, str, str], Case] = {}
    for case in (*measuring, *eager):
        form = next((word for word in _OTHER_KERNELS if word in case.check), "")
        if not form or case.dtype == "float32":
            firsts.setdefault((case.op, case.dtype, form), case)
    return batches + [[case] for case in firsts.values() if case not in measuring]


def _overflow_batches(found: Survey) -> list[list[Case]]:
    def can_run(case: Case) -> bool:
        is_stored = found.capabilities[case.dtype][0] == "works"
        return is_stored and bool(found.backend or not case.mode.is_compiled)

    return [kept for batch in _OVERFLOWS if (kept := [*filter(can_run, batch)])]


def _is_worth_compiling(case: Case) -> bool:
    return (
        case.mode is Mode.COMPILED
        and case.dtype in ("float32", _ALSO_COMPILED_IN.get(case.check))
        and matches(
            case.check, [glob for glob in MEASURING_CHECKS.values() if glob != _DYNAMIC.check]
        )
    )


class _ProbeWorker:
    """Runs measurements in a worker, which it replaces after a crash or a device error."""

    def __init__(self, settings: WorkerSettings) -> None:
        # What a parent profile declares unsupported is measured again.
        profile = settings.profile.model_copy(
            update={"compile": None, "unsupported_capabilities": {}}
        )
        self._settings = settings.model_copy(update={"profile": profile})
        self._worker: WorkerProcess | None = None

    @property
    def worker(self) -> WorkerProcess:
        self._worker = self._worker or WorkerProcess(self._settings)
        return self._worker

    def trouble(self, instrument: str, subject: str) -> str:
        trouble = str(self._call(f"{_INSTRUMENTS}:{instrument}", subject, lambda cause: cause))
        if trouble:
            self.close()
        return trouble

    def trait(self, instrument: str, dtype: str) -> tuple[str, str]:
        function, subject = f"{_INSTRUMENTS}:trait", (instrument, dtype)
        value, evidence = self._call(function, subject, lambda cause: ("unknown", cause))
        return value, evidence

    def finding(self, capability: str) -> tuple[str, str]:
        state, evidence = self._call(_FINDING, capability, lambda cause: ("broken", cause))
        if state == "broken":
            self.close()
        return state, evidence

    def close(self) -> None:
        if self._worker is not None:
            self._worker.stop()
        self._worker = None

    def _call(self, function: str, subject: Any, if_lost: Callable[[str], Any]) -> Any:
        """Call a function in the worker. If the worker dies, return `if_lost(cause)` instead."""
        try:
            return self.worker.call(function, subject)
        except WorkerLostError as lost:
            self.close()
            return if_lost(str(lost).partition(";")[0])
