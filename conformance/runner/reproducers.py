"""Has a worker write a reproducer for each failure, within a time budget for the run."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.certificate.scripts import script_name
from conformance.config.defects import NOTHING_KNOWN
from conformance.config.families import family_of
from conformance.config.script_request import ScriptRequest
from conformance.config.settings import RunSettings
from conformance.model import Case, Result, Status, Symptom
from conformance.runner.pool import Role
from conformance.runner.supervisor import Supervisor

_SECONDS_TO_SHRINK = 15.0  # for one failure
_SECONDS_TO_SHRINK_A_CRASH = 240.0  # each step of progress costs a new worker
_GRACE = 45.0  # extra seconds, to find the failing call and to finish the last attempt
_SECONDS_TO_TRANSCRIBE = 120.0  # for the whole run; one script takes a fraction of a second
# Shrinking makes calls on the device, so it gets a process in which no case runs. Transcribing
# only writes the failing call down as it is.
_ROLES = {"shrink": Role.ASIDE, "transcribe": Role.MAIN}

Answer = dict[str, str]  # has either the "script" or the "problem"

_INCONSISTENT = (
    "no single call is wrong. Each call follows an allowed convention, but not all the same one, "
    "and a case must keep to one. Make all the operator's kernels follow the same value of the "
    "convention named above"
)


class Reproducers:
    """Keeps the run's reproducers, and the time that is left for writing more."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._left = {"shrink": settings.shrink_time, "transcribe": _SECONDS_TO_TRANSCRIBE}
        self._names = {_cause(result): result.repro for result in settings.earlier if result.repro}
        self._scripts: dict[str | None, str] = {}

    def script(self, result: Result) -> str | None:
        """Return the text of the result's script, or None if it was written before a resume."""
        return self._scripts.get(result.repro)

    def attach(self, result: Result, supervisor: Supervisor) -> Result:
        """Return the result with its reproducer's name, or with a note of why it has none.

        Failures with the same cause share the script of the first.
        """
        cause = _cause(result)
        if cause not in self._names:
            try:
                answer = self._write(result, supervisor)
            except OSError as error:  # such as a full disk
                answer = {"problem": str(error)}
            if "script" not in answer:
                note = f"{result.note}\nno reproducer: {answer['problem']}".strip()
                return result.model_copy(update={"note": note})
            name = self._names[cause] = script_name(result.case, answer["script"])
            self._scripts[name] = answer["script"]
        return result.model_copy(update={"repro": self._names[cause]})

    def _write(self, result: Result, supervisor: Supervisor) -> Answer:
        """Get a shrunk script where that is possible and worthwhile, or else a transcribed one."""
        settings = self._settings
        request = ScriptRequest(
            case=result.case,
            symptom=_symptom(result),
            known=NOTHING_KNOWN.model_copy(update={"exact": settings.exact})
            if result.waived
            else supervisor.known,
            graph_cases=[*map(Case.parse, result.graph_cases)],
            index=settings.worker.index,
            timeout=settings.timeout,
        )
        if request.symptom.kind == "inconsistency":
            return {"problem": _INCONSISTENT}
        if request.graph_cases:  # it fails only in a graph with those cases
            # Each try at a crash or a hang would cost a worker, so its graph is written as it is.
            is_fatal = request.symptom.kind in ("crash", "timeout")
            answer = {} if is_fatal else self._ask("shrink", request, supervisor, request.timeout)
            return answer if "script" in answer else self._ask("transcribe", request, supervisor)
        family = family_of(result.case)
        if not family.can_shrink:
            is_new_crash = request.symptom.kind == "crash" and not result.excused
            if is_new_crash and family.can_shrink_crashes:
                return self._shrink_crash(request, supervisor)
            return self._ask("transcribe", request, supervisor)
        # A failure that a skip-list expects is not worth shrinking, if its call is known.
        if result.excused and request.symptom.call is not None:
            answer = self._ask("transcribe", request, supervisor)
            if "script" in answer:
                return answer
        answer, last_call = self._shrink(request, supervisor)
        if "script" in answer:
            return answer
        symptom = request.symptom.model_copy(update={"call": last_call})
        return self._ask("transcribe", request.model_copy(update={"symptom": symptom}), supervisor)

    def _shrink(self, request: ScriptRequest, supervisor: Supervisor) -> tuple[Answer, int | None]:
        """Return the worker's answer, and the number of the call that failed, crashed or hung."""
        seconds = min(_SECONDS_TO_SHRINK, self._left["shrink"])
        hangs = request.symptom.kind == "timeout" and not request.case.mode.is_compiled
        limit = min(request.timeout, _GRACE) if hangs else seconds + _GRACE
        with _progress_file() as progress_file:
            request = request.model_copy(
                update={"seconds": seconds, "progress_file": progress_file}
            )
            answer = self._ask("shrink", request, supervisor, limit)
            last_call = progress_file.read_text()
        if "script" not in answer:
            supervisor.pool.discard(_ROLES["shrink"])  # its device may no longer work
        return answer, int(last_call) if last_call else request.symptom.call

    def _shrink_crash(self, request: ScriptRequest, supervisor: Supervisor) -> Answer:
        """Ask again after each crash. Each worker goes on from where the last one ended."""
        deadline = time.monotonic() + min(_SECONDS_TO_SHRINK_A_CRASH, self._left["shrink"] / 2)
        with _progress_file() as progress_file:
            while True:
                before = progress_file.read_text()
                seconds = max(deadline - time.monotonic(), 0)
                resumed = {"seconds": seconds, "progress_file": progress_file}
                answer = self._ask(
                    "shrink", request.model_copy(update=resumed), supervisor, seconds + _GRACE
                )
                if "script" in answer:
                    return answer
                if progress_file.read_text() == before:
                    return self._ask("transcribe", request, supervisor)

    def _ask(
        self, job: str, request: ScriptRequest, supervisor: Supervisor, limit: float = _GRACE
    ) -> Answer:
        if self._left[job] <= 0:
            return {"problem": "the run's time for reproducers is used up"}
        start = time.monotonic()
        try:
            function = f"conformance.repro.jobs:{job}"
            return supervisor.pool.call(_ROLES[job], function, request.plain(), limit)
        except Exception as error:  # whatever became of the worker, the result stands
            return {"problem": str(error).partition("\n")[0]}
        finally:
            self._left[job] -= time.monotonic() - start


@contextmanager
def _progress_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "progress_file")
        path.touch()
        yield path


def _cause(result: Result) -> Hashable:
    """Return a key that is equal for failures that can share a reproducer.

    These are one kernel that goes wrong in one way, or one operator that raises one exception.
    """
    symptom = _symptom(result)
    if result.graph_cases:
        return *result.graph_cases, symptom.kind
    common = result.op, result.mode, result.configuration, result.excused, symptom.kind
    if not family_of(result.case).can_shrink:
        return *common, result.id  # its script is the whole case, and shows no other
    if symptom.kind == "exception":
        return *common, symptom.detail_without_numbers
    diagnosis = result.diagnosis and (result.diagnosis.kernel, *result.diagnosis.conditions)
    return *common, result.dtype, symptom.manner, diagnosis


def _symptom(result: Result) -> Symptom:
    """Return the result's symptom, or make one from its message if it has none.

    A shared graph that left the device unusable has none, nor has a crash in an older report.
    """
    kind = "exception" if result.status is Status.FAIL else str(result.status)
    return result.symptom or Symptom(kind=kind, detail=re.split("[;\n]", result.message)[0])
