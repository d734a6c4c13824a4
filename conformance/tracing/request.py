"""What the process that runs a traced script is told. Importing this does not load torch."""

from __future__ import annotations

from pathlib import Path

from conformance.config.defects import KnownDefects
from conformance.config.settings import WorkerSettings
from conformance.model import Environment, Record


class TraceRequest(Record):
    """The device as a worker has found it, and where to record."""

    worker: WorkerSettings
    environment: Environment
    known: KnownDefects
    folder: Path
