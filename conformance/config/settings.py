"""What a run was asked to do, in a form that can be sent to another process or host."""

from __future__ import annotations

import math
from functools import cached_property
from pathlib import Path

from conformance.config.defects import KnownDefects
from conformance.config.errors import ConfigError
from conformance.config.profile import Profile
from conformance.config.skiplist import LocatedDefect, LocatedEntry
from conformance.model import NO_TESTS, Case, Environment, Record, Result, TestReport

DEFAULT_TIMEOUT = 300.0  # seconds for one case


def parse_seconds(option: str, text: str) -> float:
    """Read the value of an option that takes a positive, finite time."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ConfigError(f"{option} takes a positive number of seconds, not {text!r}")
    return seconds


class WorkerSettings(Record):
    """What a process needs in order to run cases."""

    profile: Profile
    folder: Path | None = None  # where the profile's own modules may lie
    index: int | None = None  # of the device; if None, it follows from `local_rank`
    local_rank: int = 0  # this process's number among the pytest processes on its host
    local_size: int = 1
    level: str = "core"
    configuration: str = ""  # the profile's named configuration that the process runs under
    supervised: bool = True  # whether the process can be replaced
    counts_kernels: bool = False  # whether results list the overloads that they reached
    probing: bool = False  # whether it works for `conformance probe`


class Task(Record):
    """What a worker is to run: one eager case, or compiled ones in one graph."""

    cases: list[Case]
    known: KnownDefects


class RunSettings(Record):
    """The options of a whole run, with the skip-list entries that were read for it."""

    worker: WorkerSettings
    out: Path
    entries: list[LocatedEntry]
    waivers: bool
    nondeterministic: list[LocatedDefect] = []  # known defects that no witness can confirm
    exact: bool
    timeout: float
    shrink_time: float  # for all the reproducers of one process
    shard: tuple[int, int] | None
    resume: bool
    earlier: list[Result] = []  # the results that a resumed run already has
    earlier_tests: TestReport = NO_TESTS  # and those of its supervised tests
    runs_suite: bool = True
    supervises_all: bool = False  # whether files that are not device-generic are supervised too
    only_skipped: bool = False  # whether it runs the supervised tests that skip-lists skip

    def to_json(self, indent: int | None = None) -> str:
        """Leave out the keys that were not given, since a selector refuses an empty one."""
        return self.model_dump_json(by_alias=True, exclude_unset=True, indent=indent)


class WorkerInfo(Record):
    """What a process knows once it has started the device."""

    environment: Environment
    groups: dict[str, str]  # for the id of each case, the group that may share a graph
    left_out: dict[str, str] = {}
    devices: int = 1
    memory: int | None = None  # one device's free bytes, or its total if that is all that is known

    @cached_property
    def cases(self) -> list[Case]:
        return [Case.parse(case_id) for case_id in self.groups]
