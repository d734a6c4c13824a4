"""Runs cases through their checks, and detects CPU fallbacks and a device left unusable."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from conformance.config.defects import KnownDefects
from conformance.config.families import family_of
from conformance.config.settings import WorkerSettings
from conformance.devices import census, torch_private
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.devices.fallback_detector import FallbackDetector, FallbackEvidence
from conformance.devices.graph import warm_up
from conformance.execution.check import check_of
from conformance.execution.context import Context
from conformance.judging.judge import Judge
from conformance.model import FAILING, Case, Reason, Result, Status
from conformance.worker.protocol import NeedsFreshWorkerError, WorkerLostError


class Executor:
    """Runs cases on a device that is open in this process."""

    def __init__(
        self, device: Device, settings: WorkerSettings, heartbeat: Callable[[], None]
    ) -> None:
        self._heartbeat = heartbeat
        self._device = device
        self._probing = settings.probing
        self._counts_kernels = settings.counts_kernels
        self._can_restart = settings.supervised
        self._detector = FallbackDetector(device)
        self._no_compiler: tuple[Reason, str] | None = None  # why no compiled case can run, if so

    def warm_up(self) -> None:
        """Start the compiler, whose first use takes longer than a case should."""
        # Errors are ignored here, since the compiled cases will report them.
        with self._watching_fallbacks(()), suppress(DeviceError, torch_private.PrivateApiError):
            warm_up(self._device)

    def run(self, cases: Sequence[Case], known: KnownDefects) -> list[Result]:
        """Run one eager case, or compiled ones in one graph. A failure of the graph fails all.

        Raises NeedsFreshWorkerError if this process can no longer tell whether they fell back, and
        WorkerLostError if a shared graph left the device unusable.
        """
        torch_private.keep_pytest_out_of_the_trace_log()
        context = Context(
            self._device, known, self._probing, self._watching_fallbacks, self._heartbeat
        )
        is_counted = self._counts_kernels and not cases[0].mode.is_compiled
        with np.errstate(all="ignore"):  # references meet infinities on purpose
            with (
                census.taking(is_counted, self._device.torch_device.type) as kernels,
                self._watching_fallbacks(case.dtype for case in cases) as evidence,
            ):
                judges = self._judged(cases, context)
            if not judges:
                assert self._no_compiler is not None
                return [Result.because(case, *self._no_compiler) for case in cases]
            for judge in judges:
                if evidence.certain or not self._can_restart:  # or else a new worker starts over
                    check_of(judge.case).follow_up(judge, context)
                if evidence.notice:
                    judge.tally.places = {"cpu": evidence.notice} | judge.tally.places
                judge.tally.was_watched &= evidence.certain
        results = [judge.result() for judge in judges]
        if kernels:
            results = [result.model_copy(update={"kernels": kernels}) for result in results]
        failed = [result for result in results if result.status in (*FAILING, Status.ERROR)]
        if failed and not self._device.is_healthy():
            return _report_unusable_device(results, failed[0])
        # A warning remembered from an earlier case is not enough to fail this one.
        needs_fresh_evidence = evidence.recalled and any(map(_has_undeclared_fallback, results))
        if self._can_restart and (needs_fresh_evidence or not evidence.certain):
            raise NeedsFreshWorkerError
        return results

    @contextmanager
    def _watching_fallbacks(self, dtypes: Iterable[str]) -> Iterator[FallbackEvidence]:
        """Collect evidence of CPU fallbacks. Swallow all warnings, so -W error fails no device."""
        if self._device.torch_device.type == "cpu":
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield FallbackEvidence()
        else:
            with self._detector.watching_fallbacks(frozenset(dtypes)) as evidence:
                yield evidence

    def _judged(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        """Run the cases. Return [] if the host has no compiler, or the kit cannot observe it."""
        check = check_of(cases[0])
        if not cases[0].mode.is_compiled:
            return check.run(cases, context)
        try:
            return [] if self._no_compiler else check.run(cases, context)
        except DeviceError as error:
            needs = f"torch.compile needs {torch_private.missing_tool(error)}"
            self._no_compiler = Reason.NO_COMPILER, f"the compiled cases cannot run: {needs}"
        except torch_private.PrivateApiError as error:
            self._no_compiler = Reason.KIT_FAULT, str(error)
        return []


def _has_undeclared_fallback(result: Result) -> bool:
    has_one = any(each.to == "cpu" and each.reason is None for each in result.fallbacks)
    return has_one and family_of(result.case).judges_fallbacks


def _report_unusable_device(results: list[Result], cause: Result) -> list[Result]:
    """Report that the device became unusable.

    A single case keeps its result. In a shared graph no result can be trusted, so this raises.
    """
    message = f"{cause.message}\nafter that, the device was unusable in this process"
    if len(results) > 1:
        raise WorkerLostError(cause.status_reason or Reason.WRONG, message)
    return [cause.model_copy(update={"message": message})]
