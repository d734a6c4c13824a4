"""Reruns a failed case on stock PyTorch on the CPU, which is called the control.

If the control gives the same wrong answer, the device has only inherited a defect of PyTorch.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from conformance.config.defects import KnownDefects
from conformance.config.errors import ConfigError
from conformance.config.families import family_of
from conformance.config.profile import load_profile
from conformance.config.settings import RunSettings, WorkerSettings
from conformance.config.skiplist import SkipLists, read_waivers
from conformance.devices.launch import AUTOLOAD
from conformance.model import Case, Result, Status
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import WorkerLostError

_COMPILER_SETTINGS = ("TORCHINDUCTOR_", "TORCHDYNAMO_", "TORCH_COMPILE_")
_HARMLESS = ("TORCHINDUCTOR_CACHE_DIR", "TORCHINDUCTOR_COMPILE_THREADS")
# The control cannot show these, which depend on the profile and on the backend's own kernels.
_NEVER_INHERITED = ("fallback", "no-fallback", "graphs", "inconsistency")


def may_be_inherited(result: Result) -> bool:
    """Return whether the control should try this failure.

    Some families cannot be repeated on the CPU, such as float32 sweeps and huge tensors.
    """
    if result.status is not Status.FAIL or result.waived or result.flaky or not result.symptom:
        return False
    return (
        result.symptom.kind not in _NEVER_INHERITED and family_of(result.case).can_inherit_defects
    )


def explains(second: Result, first: Result) -> bool:
    """Return whether the rerun with the control's answers found the first failure inherited."""
    call = first.symptom.call if first.symptom else None
    inherited = [met.symptom for met in second.defects if met.inherited and met.symptom]
    return any(call in (None, symptom.call) for symptom in inherited)


class CpuControl:
    """Runs the control in its own process, without the profile's imports, variables or backend."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._worker: WorkerProcess | None = None
        self._cpu = load_profile("cpu").model_copy(update={"environment": {AUTOLOAD: "0"}})
        self._is_broken = False

    @contextmanager
    def wrong_answers(self, cases: Sequence[Case]) -> Iterator[Path | None]:
        """Yield a file of the CPU's wrong answers to the cases, or None if it has none."""
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "answers")
            log.touch()
            if not self._is_broken:
                with suppress(WorkerLostError):  # what it logged before a crash still counts
                    self._run([case.plain for case in cases], log)
            yield log if log.stat().st_size else None

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def _run(self, cases: Sequence[Case], log: Path) -> None:
        try:
            worker, self._worker = self._worker or self._start(), None
        except ConfigError:  # this torch does not start without the vendor's extension
            self._is_broken = True
            return
        skiplists = SkipLists(read_waivers(self._cpu), worker.info.environment)
        if not any(map(skiplists.skip, cases)):  # a skipped case may corrupt the CPU's heap
            device_type = self._settings.worker.profile.device_type
            worker.run(cases, known=KnownDefects(control_log=log, inputs_for=device_type))
        self._worker = worker
        if worker.has_grown:
            self.stop()

    def _start(self) -> WorkerProcess:
        worker_settings = self._settings.worker
        own = {
            name
            for each in ("", *worker_settings.profile.configurations)
            for name in worker_settings.profile.variables(each)
        }
        tuning = {name for name in os.environ if name.startswith(_COMPILER_SETTINGS)}
        without = sorted((own | tuning) - {AUTOLOAD, *_HARMLESS})
        stock = WorkerSettings(
            profile=self._cpu,
            local_rank=worker_settings.local_rank,
            local_size=worker_settings.local_size,
        )
        return WorkerProcess(stock, self._settings.timeout, without=without)
