"""Gets a script for each failure, once its status is settled, and within a budget of time."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Hashable
from pathlib import Path

from conformance.certificate.scripts import script_name
from conformance.config.defects import NOTHING_KNOWN
from conformance.model import Case, Result, Status, Symptom
from conformance.repro.order import Order
from conformance.runner.settings import Settings
from conformance.runner.supervisor import Supervisor

_SECONDS_TO_SHRINK = 15.0  # one failure
_GRACE = 45.0  # to find the failing call, and for the attempt that is under way at the end
_SECONDS_TO_TRANSCRIBE = 120.0  # in a run; a script takes a fraction of a second
# Only shrinking touches the device, so it has a process in which no case runs.
_ROLES = {"shrink": "aside", "transcribe": "main"}

Answer = dict[str, str]  # has either the "script" or the "problem"


class Reproducers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._left = {"shrink": settings.shrink_time, "transcribe": _SECONDS_TO_TRANSCRIBE}
        self._names = {_cause(result): result.repro for result in settings.earlier if result.repro}
        self._scripts: dict[str | None, str] = {}

    def script(self, result: Result) -> str | None:
        """Its text, unless it is in the report directory already, from before a resume."""
        return self._scripts.get(result.repro)

    def attach(self, result: Result, supervisor: Supervisor) -> Result:
        """Failures with one cause share the script of the first."""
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
        settings = self._settings
        order = Order(
            case=result.case,
            symptom=_symptom(result),
            known=NOTHING_KNOWN.model_copy(update={"exact": settings.exact})
            if result.waived
            else supervisor.known,
            company=[*map(Case.parse, result.company)],
            index=settings.setup.index,
            timeout=settings.timeout,
        )
        if order.symptom.kind == "inconsistency":
            return {"problem": "each call follows an allowed convention, but not all the same one"}
        if order.company:
            is_fatal = order.symptom.kind in ("crash", "timeout")
            answer = (
                {} if is_fatal else self._ask("shrink_shared", order, supervisor, order.timeout)
            )
            return (
                answer if "script" in answer else self._ask("transcribe_shared", order, supervisor)
            )
        if result.case.is_huge:  # where the size is the point
            return self._ask("transcribe", order, supervisor)
        # A failure that a skip-list expects is no news, and gets no time on the device if the
        # call to blame is known.
        if result.excused and order.symptom.call is not None:
            answer = self._ask("transcribe", order, supervisor)
            if "script" in answer:
                return answer
        answer, last_call = self._shrink(order, supervisor)
        if "script" in answer:
            return answer
        symptom = order.symptom.model_copy(update={"call": last_call})
        return self._ask("transcribe", order.model_copy(update={"symptom": symptom}), supervisor)

    def _shrink(self, order: Order, supervisor: Supervisor) -> tuple[Answer, int | None]:
        """The answer, and the number of the call that failed, crashed or hung."""
        seconds = min(_SECONDS_TO_SHRINK, self._left["shrink"])
        hangs = order.symptom.kind == "timeout" and order.case.mode == "eager"
        limit = min(order.timeout, _GRACE) if hangs else seconds + _GRACE
        with tempfile.TemporaryDirectory() as folder:
            trail = Path(folder, "trail")
            trail.touch()
            order = order.model_copy(update={"seconds": seconds, "trail": trail})
            answer = self._ask("shrink", order, supervisor, limit)
            last_call = trail.read_text()
        if "script" not in answer:
            supervisor.discard(_ROLES["shrink"])  # it may be in no state for the next failure
        return answer, int(last_call) if last_call else order.symptom.call

    def _ask(self, job: str, order: Order, supervisor: Supervisor, limit: float = _GRACE) -> Answer:
        kind = job.removesuffix("_shared")
        if self._left[kind] <= 0:
            return {"problem": "the run's time for reproducers is used up"}
        start = time.monotonic()
        try:
            function = f"conformance.repro.jobs:{job}"
            return supervisor.call(_ROLES[kind], function, order.plain(), limit)
        except Exception as error:  # whatever became of the worker, the result stands
            return {"problem": str(error).partition("\n")[0]}
        finally:
            self._left[kind] -= time.monotonic() - start


def _cause(result: Result) -> Hashable:
    """One kernel that goes wrong in one way, or one operator that raises one exception."""
    symptom = _symptom(result)
    if result.company:
        return *result.company, symptom.kind
    common = result.op, result.mode, result.configuration, result.excused, symptom.kind
    if symptom.kind == "exception":
        return *common, symptom.gist
    return *common, result.dtype, symptom.manner


def _symptom(result: Result) -> Symptom:
    """A case that took its process with it has left only a message."""
    kind = "exception" if result.status is Status.FAIL else str(result.status)
    return result.symptom or Symptom(kind=kind, detail=re.split("[;\n]", result.message)[0])
