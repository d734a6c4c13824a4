"""Collects the cases as pytest items, whose ids do not depend on the working directory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from conformance.checks.catalogue import groups
from conformance.checks.levels import no_such_case, open_level
from conformance.checks.vendor_modules import custom_groups
from conformance.config.errors import ConfigError
from conformance.config.families import CUSTOM, FAMILIES, area_of
from conformance.config.settings import RunSettings, WorkerInfo
from conformance.model import (
    FAILING,
    PASSING,
    Area,
    Case,
    Mode,
    Reason,
    Result,
    Status,
    encodable,
    levels_within,
)
from conformance.pytest_plugin.ordering import longest_first, quickest_first
from conformance.pytest_plugin.shards import shard
from conformance.runner.case_runner import CaseRunner
from conformance.runner.pool import DeviceGoneError
from conformance.system.heap import lasting_objects
from conformance.system.shell import python_command, users_shell

# Called before any case runs, with a description of the device or the error that opening it gave.
Announce = Callable[[WorkerInfo | ConfigError], None]


@contextmanager
def usage_errors() -> Iterator[None]:
    """Turn a ConfigError into pytest's usage error, which prints no traceback."""
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(encodable(str(error))) from None


@cache
def _marker(name: Mode | Area) -> pytest.MarkDecorator:
    return getattr(pytest.mark, name.value)


class CaseItem(pytest.Item):
    """The pytest item of one case. It reports the case's result as a pytest outcome."""

    fixturenames = ()  # many conftests assume that every item has this attribute

    def __init__(self, *, case: Case, suite: Suite, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case = case
        self.result: Result | None = None
        self._suite = suite
        self.add_marker(_marker(case.mode))
        self.add_marker(_marker(area_of(case)))

    def runtest(self) -> None:
        self.result = result = self._suite.result(self.case)
        excuse = result.excuse
        if result.status in PASSING and excuse and result.unexpected:
            message = f"this case now passes: remove it from {excuse.source} ({excuse.reason})"
            pytest.fail(message, pytrace=False)
        if result.status in FAILING and excuse and not result.unexpected:
            pytest.xfail(excuse.reason)
        if result.status in (Status.UNSUPPORTED, Status.SKIPPED):
            pytest.skip(result.message)
        if result.unexpected:
            pytest.fail(result.failure_text + self._suite.advice(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / self.case.family, 0, self.nodeid


class FamilyCollector(pytest.Collector):
    """The parent of one family's items, as a module is of its test functions."""

    def __init__(self, *, cases: list[Case], suite: Suite, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._cases = cases
        self._suite = suite

    def collect(self) -> Iterator[CaseItem]:
        for case in self._cases:
            name = case.id.partition("::")[2]
            yield CaseItem.from_parent(
                self, name=name, nodeid=case.id, case=case, suite=self._suite
            )


class Suite:
    """The plugin that collects and runs the cases.

    If `announce` is None, as under --collect-only, it lists the cases and opens no device.
    """

    def __init__(
        self, config: pytest.Config, settings: RunSettings, announce: Announce | None
    ) -> None:
        self._config = config
        self._settings = settings
        self._announce = announce
        self._runner: CaseRunner | None = None
        self._catalogue: dict[Case, int] = {}
        # Collect the user's own tests only from explicit arguments, and not from `testpaths` or
        # the working directory.
        given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
        self._named = [arg for arg in given if _names_cases(arg)]
        config.option.continue_on_collection_errors = True  # errors in the user's own tests
        config.args = [arg for arg in given if not _names_cases(arg)]

    @property
    def runner(self) -> CaseRunner | None:
        """The runner of the cases. It is None before collection, and in a collect-only run."""
        return self._runner

    def result(self, case: Case) -> Result:
        """Return the case's result, also if the device is gone or pytest interrupts the case."""
        assert self._runner is not None
        supervised = self._settings.worker.supervised
        try:
            result = self._runner.result(case)
        except DeviceGoneError as gone:
            return Result.because(case, Reason.DEVICE_GONE, str(gone))
        except pytest.fail.Exception as interruption:  # as pytest-timeout raises from its alarm
            if supervised:
                self._runner.restart(case)
            return Result.because(
                case, Reason.INTERRUPTED, f"the case was interrupted: {interruption}"
            )
        # Validation escapes lone surrogates. Results from a worker process are already validated.
        return result if supervised else Result.model_validate(result.model_dump())

    def advice(self, result: Result) -> str:
        """Return a line with the command that runs the result's reproducer, if it has one."""
        if result.repro is None:
            return ""
        script, folder = self._settings.out / result.repro, self._settings.worker.folder
        command = python_command(str(script), str(folder) if folder else None, users_shell())
        return f"\nreproduce: {command}"

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        """Disable pytest-timeout's thread method for cases that run in a worker process.

        That method, the only one on Windows, would end the whole run. These cases have a time limit
        of their own.
        """
        is_supervised = isinstance(item, CaseItem) and self._settings.worker.supervised
        return True if is_supervised and settings.method == "thread" else None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        with lasting_objects():
            self._list_cases()
            return (yield)

    def _list_cases(self) -> None:
        with usage_errors():
            try:
                chosen = self._chosen(self._start())
                self._catalogue = {case: position for position, case in enumerate(chosen)}
            except ConfigError as error:
                if self._announce is None:
                    raise
                self._announce(error)
            else:
                if self._announce and self._runner:
                    self._announce(self._runner.info)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            families = defaultdict(list)
            for case in self._catalogue:
                families[case.family].append(case)
            report.result[:0] = [
                FamilyCollector.from_parent(
                    collector, name=name, nodeid=name, cases=cases, suite=self
                )
                for name, cases in families.items()
            ]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        def sort_key(item: pytest.Item) -> tuple[int, int]:
            if not isinstance(item, CaseItem):
                return 2, 0
            # Results from before a resume go last, so that an old failure does not trigger -x.
            is_replay = self._runner is not None and self._runner.has(item.case)
            return is_replay, self._catalogue[item.case]

        items.sort(key=sort_key)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._runner:
            self._runner.plan(item.case for item in session.items if isinstance(item, CaseItem))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and report.when == "call" and item.result and self._runner:
            # These attributes are strings, so that pytest-xdist can serialise the report.
            vars(report)["conformance"] = item.result.to_json()
            vars(report)["conformance_script"] = self._runner.reproducers.script(item.result)
            item.result = None
            if self._runner.gone:
                vars(report)["conformance_gone"] = item.session.shouldfail = self._runner.gone
        return report

    def _start(self) -> dict[str, str]:
        """Open the device, unless only collecting, and map each case's id to its graph group."""
        worker_settings = self._settings.worker
        for name in self._named:
            if name.partition("::")[0] != CUSTOM.name:
                _require_level(name, worker_settings.level)
            elif not worker_settings.profile.checks:
                raise ConfigError(f"{name!r} needs a profile that names modules under `checks`")
        if self._announce is None:
            open_level(worker_settings.level, worker_settings.profile.device_type)
            plain = groups(worker_settings.level, worker_settings.profile.device_type)
            plain |= custom_groups(worker_settings.profile, worker_settings.folder)
            return plain | {
                replace(case, configuration=name).id: f"{plain[case.id]} {name}"
                for case in map(Case.parse, plain)
                for name, configuration in worker_settings.profile.configurations.items()
                if configuration.selects(case)
            }
        self._runner = CaseRunner(self._settings)
        self._config.add_cleanup(self._runner.stop)
        return self._runner.info.groups

    def _chosen(self, listed: dict[str, str]) -> list[Case]:
        """Return the cases that the arguments and the shard select, in the order to run them."""
        if not self._settings.runs_suite:
            return []
        cases = self._runner.info.cases if self._runner else [*map(Case.parse, listed)]
        if self._config.args_source is not pytest.Config.ArgsSource.ARGS:  # files have markers too
            _require_area(self._config.option.markexpr, cases, self._settings.worker.level)
        named = set(self._named)
        if unknown := named and named.difference(*map(_names_of, cases)):
            raise ConfigError(no_such_case(min(unknown, key=self._named.index), cases))
        ours = shard(listed, *self._settings.shard) if self._settings.shard else set(cases)
        chosen = [c for c in cases if c in ours and (not named or named & _names_of(c))]
        return (longest_first if hasattr(self._config, "workerinput") else quickest_first)(chosen)


def require_files(config: pytest.Config, settings: RunSettings) -> None:
    """Raise a ConfigError if a run without the suite has no files to run, or names cases."""
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    named = next(filter(_names_cases, given), None)
    if not settings.runs_suite and (named or not given):
        problem = f"{named!r} is part of the suite" if named else "none was given"
        raise ConfigError(f"a run without the suite takes files of tests, and {problem}")


def _names_cases(argument: str) -> bool:
    """Return whether a command-line argument selects cases, and is not a path."""
    family = argument.partition("::")[0]
    return family in (*FAMILIES, CUSTOM.name) and not Path(family).exists()


def _names_of(case: Case) -> set[str]:
    """Return the arguments that select the case: its id, its check and its family."""
    return {case.id, case.id.partition("[")[0], case.family}


def _require_area(marker: str, cases: Sequence[Case], level: str) -> None:
    """Raise a ConfigError if `-m` names an area in which the level has no case."""
    if marker in {*Area} - {Area.CUSTOM} and marker not in {area_of(case) for case in cases}:
        raise ConfigError(
            f"the {level} level has no case in the area {marker!r}; add --conformance-level=full"
        )


def _require_level(name: str, level: str) -> None:
    needed = FAMILIES[name.partition("::")[0]].level
    if needed not in levels_within(level):
        raise ConfigError(
            f"{name!r} belongs to the {needed} level; add --conformance-level={needed}"
        )
