"""Judges the calls that the tracer has chosen, records the results, and keeps failures' inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from conformance.config.defects import KnownDefects
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.model import Status
from conformance.tracing.accuracy import Settings, current_settings, has_products
from conformance.tracing.arguments import signature_of
from conformance.tracing.journal import Journal, Judgement, gravity
from conformance.tracing.judge import CallJudge
from conformance.tracing.observation import Snapshot, most_extreme
from conformance.tracing.parts import Observed, Spot, parts_of
from conformance.tracing.sampling import LIGHT
from conformance.tracing.saved import SavedCall

TOO_LARGE = "it is too large, and has no part that can be judged alone"

_LARGEST = 2**26  # elements in one tensor
_LARGEST_FOR_A_SAMPLE = 2**20
_MOST_SAVED = 64
_MOST_THREADS = 4


def _started_thread() -> ThreadPoolExecutor:
    """Start a thread whose operators use few others, and leave the script's number as it is.

    A reference is many small operators. Each would wait for the slowest of all the host's cores.
    """
    thread, scripts = ThreadPoolExecutor(1, "conformance-trace"), torch.get_num_threads()
    thread.submit(torch.get_num_threads).result()  # or its first operator would reset the number
    if scripts > _MOST_THREADS:
        thread.submit(torch.set_num_threads, _MOST_THREADS).result()
        torch.set_num_threads(scripts)  # which is what a new thread starts with
    return thread


class Examiner:
    """Does its work in a thread of its own, while the script's thread waits.

    Torch keeps autocast, the gradient mode, the default device and the dispatch modes for each
    thread. So none of the script's settings reaches a reference, and none is changed by one.
    """

    def __init__(self, device: Device, known: KnownDefects, journal: Journal) -> None:
        self.failures = 0
        self._device, self._known, self._journal = device, known, journal
        self._thread = _started_thread()  # now, since later threads are traced
        self._rng = np.random.default_rng(0)
        self._saved: set[tuple[str, str, bool]] = set()

    def close(self) -> None:
        self._thread.shutdown()

    def examine(
        self, snapshots: Sequence[Snapshot], returned: Any, limit: int, **facts: Any
    ) -> Judgement | None:
        """Judge a call, or some items of a foreach call. Return None if it is too large for now."""
        calls = [snapshot.observe(returned) for snapshot in snapshots]
        settings = self._settings(snapshots[0])
        is_nan = bool(facts.get("makes"))

        def work() -> Judgement | None:
            pairs = zip(snapshots, calls, strict=True)
            judged = filter(None, (self._judge(*pair, settings, limit, is_nan) for pair in pairs))
            # Of equally grave failures, the one with the saved inputs is reported.
            return max(judged, key=lambda j: (gravity(j)[:2], j.saved, gravity(j)), default=None)

        return self._record(work, facts)

    def examine_exception(self, snapshot: Snapshot, error: DeviceError, **facts: Any) -> None:
        call = Observed(snapshot.kernel.without_out or snapshot.kernel, snapshot.before, [])

        def work() -> Judgement:
            judge = self._judge_for(snapshot, call, {})
            judgement = judge.judge_exception(call.arguments, error)
            return self._with_inputs(judgement, snapshot, call, {}, None)

        self._record(work, facts)

    def _record(self, work: Callable[[], Judgement | None], facts: Any) -> Judgement | None:
        try:
            judgement = self._thread.submit(work).result()
        except Exception as error:  # the kit's own trouble must not end the script
            message = f"the kit failed with {type(error).__name__}: {error}".partition("\n")[0]
            judgement = Judgement(status=Status.ERROR, message=message)
        if judgement:
            facts["in_part"] = judgement.in_part or facts.get("in_part", False)
            self.failures += judgement.status is Status.FAIL
            self._journal.add(judgement.model_copy(update=facts))
        return judgement

    def _settings(self, snapshot: Snapshot) -> Settings:
        return current_settings(self._device.profile) if has_products(snapshot.kernel) else {}

    def _judge_for(self, snapshot: Snapshot, call: Observed, settings: Settings) -> CallJudge:
        live = {name: snapshot.live[name] for name in call.arguments}
        signature = signature_of(call.kernel, live, self._device.profile.device_type)
        return CallJudge(self._device, self._known, call.kernel, signature, settings)

    def _judge(
        self, snapshot: Snapshot, call: Observed, settings: Settings, limit: int, is_nan: bool
    ) -> Judgement | None:
        is_searched = call.size > limit > LIGHT
        parts = [
            *parts_of(call, limit, self._rng, most_extreme(call, is_nan) if is_searched else None)
        ]
        largest = _LARGEST if limit > LIGHT else _LARGEST_FOR_A_SAMPLE
        fitting = [part for part in parts if part.call.size <= largest]
        if not fitting:
            return Judgement(status=Status.SKIPPED, message=TOO_LARGE) if limit > LIGHT else None
        judgement, spot = self._judge_for(snapshot, call, settings).judge(fitting)
        if snapshot.kernel.schema.outs and judgement.symptom and judgement.symptom.kind == "form":
            return Judgement(status=Status.SKIPPED, message="its out= tensor has another dtype")
        return self._with_inputs(judgement, snapshot, call, settings, spot)

    def _with_inputs(
        self,
        judgement: Judgement,
        snapshot: Snapshot,
        call: Observed,
        settings: Settings,
        spot: Spot | None,
    ) -> Judgement:
        """Save the inputs of an operator's first failure in each dtype, for its reproducer."""
        if judgement.case is None or len(self._saved) >= _MOST_SAVED:
            return judgement
        group = call.kernel.name, judgement.case.dtype, bool(judgement.defects)
        if group in self._saved:
            return judgement
        self._saved.add(group)
        path = self._journal.folder / f"{len(self._saved)}.pt"
        try:
            SavedCall(
                call, self._judge_for(snapshot, call, settings).signature, settings, spot
            ).save(path)
        except (OSError, RuntimeError):  # a full disk costs the reproducer, and not the finding
            return judgement
        return judgement.model_copy(update={"saved": str(path)})
