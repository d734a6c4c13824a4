"""Presents the cases to pytest as items whose ids are the same in every directory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from conformance.checks.catalogue import groups
from conformance.checks.levels import no_such_case, open_level
from conformance.config.errors import ConfigError
from conformance.config.families import FAMILIES, area_of
from conformance.config.settings import RunSettings, WorkerInfo
from conformance.model import (
    FAILING,
    LEVELS,
    PASSING,
    Area,
    Case,
    Mode,
    Reason,
    Result,
    Status,
    encodable,
)
from conformance.pytest_plugin.ordering import longest_first, quickest_first
from conformance.pytest_plugin.shards import shard
from conformance.runner.case_runner import CaseRunner
from conformance.runner.pool import DeviceGoneError
from conformance.system.heap import lasting_objects
from conformance.system.shell import python_command, users_shell

# Told what the device is like, or why it is not there, before any case runs.
Announce = Callable[[WorkerInfo | ConfigError], None]


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(encodable(str(error))) from None


@cache
def _marker(name: Mode | Area) -> pytest.MarkDecorator:
    return getattr(pytest.mark, name.value)


class CaseItem(pytest.Item):
    fixturenames = ()  # conftests take it that every item has these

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
    """The plugin that collects and runs the cases. With nobody to announce to, it only collects."""

    def __init__(
        self, config: pytest.Config, settings: RunSettings, announce: Announce | None
    ) -> None:
        self._config = config
        self._settings = settings
        self._announce = announce
        self._runner: CaseRunner | None = None
        self._catalogue: dict[Case, int] = {}
        # Neither `testpaths` nor the working directory belongs to the suite.
        given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
        self._named = [arg for arg in given if _names_cases(arg)]
        config.option.continue_on_collection_errors = True  # of a vendor's own tests
        config.args = [arg for arg in given if not _names_cases(arg)]

    @property
    def runner(self) -> CaseRunner | None:
        """None before collection, and where the run only collects."""
        return self._runner

    def result(self, case: Case) -> Result:
        assert self._runner is not None
        supervised = self._settings.setup.supervised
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
        # Validation escapes lone surrogates, and a worker's results have been through it.
        return result if supervised else Result.model_validate(result.model_dump())

    def advice(self, result: Result) -> str:
        """The command that runs the result's reproducer."""
        if result.repro is None:
            return ""
        script, folder = self._settings.out / result.repro, self._settings.setup.folder
        command = python_command(str(script), str(folder) if folder else None, users_shell())
        return f"\nreproduce: {command}"

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        """Keep pytest-timeout's thread method, the only one on Windows, from supervised cases.

        It would end the whole run, and these cases have a time limit of their own.
        """
        is_supervised = isinstance(item, CaseItem) and self._settings.setup.supervised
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
                self._catalogue = {case: place for place, case in enumerate(chosen)}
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
        def place(item: pytest.Item) -> tuple[int, int]:
            if not isinstance(item, CaseItem):
                return 2, 0
            # What a resumed run already has is only replayed, and must not stop a run with -x.
            is_replay = self._runner is not None and self._runner.has(item.case)
            return is_replay, self._catalogue[item.case]

        items.sort(key=place)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._runner:
            self._runner.plan(item.case for item in session.items if isinstance(item, CaseItem))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and report.when == "call" and item.result and self._runner:
            # Plain text, which pytest-xdist can send.
            vars(report)["conformance"] = item.result.to_json()
            vars(report)["conformance_script"] = self._runner.reproducers.script(item.result)
            item.result = None
            if self._runner.gone:
                vars(report)["conformance_gone"] = item.session.shouldfail = self._runner.gone
        return report

    def _start(self) -> dict[str, str]:
        """Give the id of every case of the level, with the group that may share its graph."""
        setup = self._settings.setup
        for name in self._named:
            _require_level(name, setup.level)
        if self._announce is None:
            cases = open_level(setup.level, setup.profile.device_type)
            plain = groups(setup.level, setup.profile.device_type)
            return plain | {
                replace(case, configuration=name).id: f"{plain[case.id]} {name}"
                for case in cases
                for name, configuration in setup.profile.configurations.items()
                if configuration.selects(case)
            }
        self._runner = CaseRunner(self._settings)
        self._config.add_cleanup(self._runner.stop)
        return self._runner.info.groups

    def _chosen(self, listed: dict[str, str]) -> list[Case]:
        """In the order in which they start."""
        cases = self._runner.info.cases if self._runner else [*map(Case.parse, listed)]
        named = set(self._named)
        if unknown := named and named.difference(*map(_names_of, cases)):
            raise ConfigError(no_such_case(min(unknown, key=self._named.index), cases))
        ours = shard(listed, *self._settings.shard) if self._settings.shard else set(cases)
        chosen = [c for c in cases if c in ours and (not named or named & _names_of(c))]
        return (longest_first if hasattr(self._config, "workerinput") else quickest_first)(chosen)


def _names_cases(argument: str) -> bool:
    family = argument.partition("::")[0]
    return family in FAMILIES and not Path(family).exists()


def _names_of(case: Case) -> set[str]:
    return {case.id, case.id.partition("[")[0], case.family}


def _require_level(name: str, level: str) -> None:
    needed = FAMILIES[name.partition("::")[0]].level
    if LEVELS.index(needed) > LEVELS.index(level):
        raise ConfigError(
            f"{name!r} belongs to the {needed} level; add --conformance-level={needed}"
        )
