"""Has a worker find the kernel and the conditions of each failure, within a time budget."""

from __future__ import annotations

import time

from conformance.certificate.grouping import Basis, key_of
from conformance.config.families import family_of
from conformance.config.script_request import ScriptRequest
from conformance.config.settings import RunSettings
from conformance.model import Diagnosis, Result
from conformance.runner.pool import Role
from conformance.runner.supervisor import Supervisor

_SECONDS_FOR_ONE = 15.0
_GRACE = 45.0  # extra seconds, to find the failing call and to finish the last try
# A try of anything else would cost a worker, or shows in a whole case and not in one call.
_SYMPTOMS = ("value", "form", "strides", "view", "damage", "resize", "exception")


class Diagnoses:
    """Keeps the time that is left for diagnosing the run's failures."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._left = settings.shrink_time

    def attach(self, result: Result, supervisor: Supervisor) -> Result:
        """Return the result with its diagnosis, or as it is if it needs or can get none."""
        if self._left <= 0 or result.symptom is None or not _needs_diagnosis(result):
            return result
        request = ScriptRequest(
            case=result.case,
            symptom=result.symptom,
            known=supervisor.known,
            index=self._settings.worker.index,
            timeout=self._settings.timeout,
            seconds=min(_SECONDS_FOR_ONE, self._left),
        )
        start, job = time.monotonic(), "conformance.repro.jobs:diagnose"
        try:
            answer = supervisor.pool.call(
                Role.ASIDE, job, request.plain(), request.seconds + _GRACE
            )
        except Exception:  # whatever became of the worker, the result stands
            return result
        finally:
            self._left -= time.monotonic() - start
        if not answer["healthy"]:
            supervisor.pool.discard(Role.ASIDE)
        found = answer["diagnosis"] and Diagnosis.model_validate(answer["diagnosis"])
        return result.model_copy(update={"diagnosis": found})


def _needs_diagnosis(result: Result) -> bool:
    if result.excused or result.graph_cases or not family_of(result.case).can_shrink:
        return False
    key = key_of(result)
    return key.basis is Basis.KERNEL and key.symptom in _SYMPTOMS
