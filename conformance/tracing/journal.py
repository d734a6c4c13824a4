"""The files in which a traced process records what it sees, so that a crash loses nothing."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from conformance.model import Case, Record, Status, Symptom
from conformance.model.record import Text
from conformance.model.result import Encounter
from conformance.tracing.signatures import Signature

GRAPH = "torch.compile"  # stands for an operator's name, for a compiled graph
CHECK = "trace.calls"  # as the profile's and the known defects' selectors see a traced call
MOST_KINDS = 2**15

_STATUSES = (Status.SKIPPED, Status.ERROR, Status.PASS, Status.DEVIATION, Status.FAIL, Status.CRASH)
_EVENTS, _COUNTS = "events.jsonl", "counts"
_RUNNING = 4  # the first numbers in the file of counts: kind + 1, site, step and forward pass


class Site(Record):
    """Where a script makes a call. For a call of the backward pass, where it made the forward."""

    module: Text = ""
    line: Text = ""
    phase: str = "forward"


class Place(Record):
    """Where and when a script made a call."""

    site: Site = Site()
    step: int = 1  # of the optimizer
    forward_pass: int = 0  # how often the model had been called

    def __str__(self) -> str:
        when = f"step {self.step}"
        if self.forward_pass not in (0, self.step):
            when += f", call {self.forward_pass} of the model"
        return ", ".join(filter(None, [self.site.module, self.site.phase, self.site.line, when]))


class Kind(Record):
    """The calls that have one signature, or those of one operator that cannot be judged."""

    op: Text
    call: Text = ""
    signature: Signature | None = None
    not_judged: str = ""  # why not


class Judgement(Record):
    """The result of judging one call."""

    kind: int = 0
    place: Place = Place()
    status: Status
    message: Text = ""
    error: float | None = None  # in ULPs, of the element nearest its bound or furthest beyond it
    bound: float | None = None
    in_part: bool = False
    makes: str = ""  # NaN or infinity, if its result has one and its inputs have none
    case: Case | None = None  # under which the profile and the known defects see a failure
    symptom: Symptom | None = None
    defects: list[Encounter] = []  # the known defects that account for all of a failure
    saved: str = ""  # the file of a failure's inputs
    script: Text = ""  # a compiled graph's reproducer

    @property
    def share_of_bound(self) -> float:
        """The error as a share of its bound. It is infinite if an exact result was wrong."""
        if self.error is not None and self.bound:
            return self.error / self.bound
        return math.inf if self.status is Status.FAIL else 0


def gravity(judgement: Judgement) -> tuple[int, bool, float]:
    """Order judgements so that the one to report is the greatest."""
    rank = _STATUSES.index(judgement.status)
    return rank, not judgement.defects, judgement.share_of_bound


class _Event(Record):
    kind: Kind | None = None
    site: Site | None = None
    judgement: Judgement | None = None


class Journal:
    """Writes to an empty folder. Kinds and sites are numbered in the order of their arrival."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = np.memmap(folder / _COUNTS, np.int64, "w+", shape=_RUNNING + MOST_KINDS)
        self._counts = self._numbers.view(np.ndarray)  # which is quicker to index
        self._kinds = self._sites = 0
        self._lock = threading.Lock()

    def add_kind(self, kind: Kind) -> int:
        with self._lock:
            self._write(_Event(kind=kind))
            self._kinds += 1
            return self._kinds - 1

    def add_site(self, site: Site) -> int:
        with self._lock:
            self._write(_Event(site=site))
            self._sites += 1
            return self._sites - 1

    def add(self, judgement: Judgement) -> None:
        with self._lock:
            self._write(_Event(judgement=judgement))

    def count(self, kind: int) -> int:
        """Count one more call of that kind, and return how many there have been."""
        self._counts[_RUNNING + kind] += 1
        return int(self._counts[_RUNNING + kind])

    def begin(self, kind: int, site: int, step: int, forward_pass: int) -> None:
        """Note the call that the device is about to run, in case it ends the process."""
        self._counts[:_RUNNING] = kind + 1, site, step, forward_pass

    def end(self) -> None:
        self._counts[0] = 0

    def _write(self, event: _Event) -> None:
        with (self.folder / _EVENTS).open("ab") as events:
            events.write(f"{event.to_json()}\n".encode())


@dataclass(frozen=True)
class Recording:
    """What a journal holds."""

    kinds: list[Kind]
    counts: list[int]
    judgements: list[Judgement]
    running: tuple[int, Place] | None  # the call that had not returned when the process ended

    @classmethod
    def read(cls, folder: Path) -> Recording:
        if not (folder / _EVENTS).exists():
            return cls([], [], [], None)
        *lines, _ = (folder / _EVENTS).read_bytes().split(b"\n")  # a kill may cut the last short
        events = [*map(_Event.model_validate_json, lines)]
        kinds = [event.kind for event in events if event.kind]
        sites = [event.site for event in events if event.site]
        numbers = np.fromfile(folder / _COUNTS, np.int64).tolist()
        kind, site, step, forward_pass = numbers[:_RUNNING]
        return cls(
            kinds,
            numbers[_RUNNING : _RUNNING + len(kinds)],
            [event.judgement for event in events if event.judgement],
            (kind - 1, Place(site=sites[site], step=step, forward_pass=forward_pass))
            if kind
            else None,
        )
