"""The request that asks a worker to write a reproducer. Importing this does not load torch."""

from __future__ import annotations

from pathlib import Path

from conformance.config.defects import KnownDefects
from conformance.model import Case, Record, Symptom


class ScriptRequest(Record):
    """Describes the failure that a reproducer has to show, and the limits on writing it."""

    case: Case
    symptom: Symptom
    known: (
        KnownDefects  # the known defects, which the script must not show in place of this failure
    )
    graph_cases: list[
        Case
    ] = []  # the cases to compile together, if it fails only in a shared graph
    index: int | None  # of the device, if the user chose one
    timeout: float  # for one case, in seconds
    seconds: float = 0  # the time that may be spent on shrinking the inputs
    # A file that is written before each call or trial, to show which one killed the worker.
    progress_file: Path | None = None
