"""Works on a recording in workers, once the script has ended and left the device free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from conformance.config.defects import KnownDefects
from conformance.config.script_request import ScriptRequest
from conformance.config.settings import RunSettings
from conformance.model import Case, Environment, Mode, Reason, Result, Status, Symptom
from conformance.model.status import STATUS_FOR
from conformance.runner.pool import DeviceGoneError, Role, WorkerPool
from conformance.runner.process import WorkerProcess
from conformance.runner.witnesses import Witnesses
from conformance.tracing.journal import CHECK, Judgement
from conformance.tracing.signatures import Signature, TensorSignature
from conformance.tracing.summary import Entry, Finding
from conformance.worker.protocol import WorkerLostError

_JOBS = "conformance.tracing.jobs"
_SECONDS_TO_SHRINK = 20  # for one finding
_NOT_ALONE = "it has no reproducer, since it did not fail again when it was made alone"


class FollowUp:
    """Opens the device in a worker. The constructor raises a ConfigError if it is not available."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        start = partial(WorkerProcess, settings.worker, settings.timeout)
        first = start()
        self.environment: Environment = first.info.environment
        self._pool = WorkerPool(first, start)
        self._witnesses = Witnesses(settings, self.environment, self._witness)

    @property
    def known(self) -> KnownDefects:
        return self._witnesses.known

    def release(self) -> None:
        """Stop the worker. The next request starts another."""
        self._pool.stop()

    def confirmed(self, judgement: Judgement) -> Judgement:
        """Return the judgement without its known defects, unless their witnesses show them here."""
        if not (judgement.defects and judgement.case):
            return judgement
        result = Result.because(judgement.case, Reason.WRONG, defects=judgement.defects)
        with suppress(DeviceGoneError):
            self._witnesses.uphold([result])
            if all(met.defect in self.known.on_device for met in judgement.defects):
                return judgement.model_copy(
                    update={"defects": self._witnesses.attach(result).defects}
                )
        return judgement.model_copy(update={"defects": []})

    def write_script(self, finding: Finding) -> None:
        """Give the finding its reproducer, or a remark on why it has none."""
        entry, first = finding.entries[0], finding.first
        saved = next((j for e in finding.entries for j in e.judgements if j.saved), None)
        signature = entry.kind.signature
        if first.script or not (saved or (signature and first.status is Status.CRASH)):
            finding.script = first.script or None
            return
        case = saved.case if saved else Case(CHECK, entry.kind.op, entry.dtype, Mode.EAGER)
        symptom = saved.symptom if saved else Symptom(kind="crash", detail=first.message)
        request = ScriptRequest.model_validate(
            {"case": case, "symptom": symptom, "known": self.known, **self._limits}
        )
        subject = {
            "request": request.plain(),
            "saved": saved and saved.saved,
            "signature": signature and signature.to_json(),
        }
        try:
            finding.script = self._call("write_script", subject)
            finding.remark = "" if finding.script else _NOT_ALONE
        except (WorkerLostError, DeviceGoneError) as error:
            finding.remark = f"it has no reproducer: {str(error).strip().splitlines()[-1]}"

    def find_fallbacks(self, entries: Sequence[Entry]) -> None:
        """Make one call of each group of like signatures, and see whether it runs on the CPU."""
        if not self.environment.fallback_observers:
            return
        groups: dict[Hashable, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.kind.signature and entry.worst.status is not Status.CRASH:
                groups[_likeness(entry.kind.signature)].append(entry)
        for alike in groups.values():
            with suppress(WorkerLostError, DeviceGoneError):
                assert alike[0].kind.signature is not None
                evidence = self._call("find_fallback", alike[0].kind.signature.to_json())
                for entry in alike:
                    entry.fallback = evidence

    def replay(self, signature: Signature) -> Judgement:
        """Judge a call of the signature, with made-up values."""
        subject = {"signature": signature.to_json(), "limits": self._limits}
        while True:
            known = self.known
            try:
                reply = self._call("replay", subject | {"known": known.plain()})
            except WorkerLostError as lost:
                return Judgement(status=STATUS_FOR[lost.reason], message=str(lost))
            judgement = self.confirmed(Judgement.model_validate(reply))
            if judgement.status is Status.FAIL:  # which may have left the device unusable
                self._pool.discard_unless_healthy(Role.MAIN)
            if self.known == known:
                return judgement

    @property
    def _limits(self) -> dict[str, Any]:
        index, timeout = self._settings.worker.index, self._settings.timeout
        seconds = min(_SECONDS_TO_SHRINK, self._settings.shrink_time)
        return {"index": index, "timeout": timeout, "seconds": seconds}

    def _call(self, job: str, subject: Any) -> Any:
        return self._pool.call(Role.MAIN, f"{_JOBS}:{job}", subject, self._settings.timeout)

    def _witness(self, subject: tuple[str, bool]) -> Any:
        job = "conformance.worker.witness:run_witness"
        reply = self._pool.call(Role.MAIN, job, subject, self._settings.timeout)
        if not reply.get("healthy", True):
            self._pool.discard(Role.MAIN)
        return reply


def _likeness(signature: Signature) -> Hashable:
    """Return what a backend may choose a fallback by: dtypes, ranks and options, but no lengths."""

    def like(value: Any) -> Hashable:
        if isinstance(value, TensorSignature):
            return value.dtype, len(value.shape), "strides" in str(value)
        if isinstance(value, list):
            return frozenset(map(like, value))
        return "number" if type(value) in (int, float) else value

    return signature.op, *map(like, signature.arguments.values())
