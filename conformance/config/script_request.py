"""What a worker is told in order to write a script. Importing this does not load torch."""

from __future__ import annotations

from pathlib import Path

from conformance.config.defects import Known
from conformance.model import Case, Record, Symptom


class ScriptRequest(Record):
    case: Case
    symptom: Symptom
    known: Known  # the defects that the script must not be about
    company: list[Case] = []  # the cases of the one graph that shows it, if none alone does
    index: int | None  # of the device, if the user chose one
    timeout: float  # of a case
    seconds: float = 0  # for shrinking
    trail: Path | None = None  # gets the number of each call before it is made, in case it is fatal
