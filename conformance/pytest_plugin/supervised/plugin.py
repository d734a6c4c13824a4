"""Decides which files are supervised, and gets the results of their tests."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Generator, Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from conformance.config.settings import RunSettings
from conformance.config.supervised_files import (
    FileRequest,
    Listing,
    describe,
    is_device_generic,
    name_in_report,
)
from conformance.model import Record, Status, TestFile, TestId, TestResult
from conformance.pytest_plugin.collection import CaseItem, Suite
from conformance.pytest_plugin.supervised.items import SupervisedFile, SupervisedItem
from conformance.pytest_plugin.supervised.listings import Listings
from conformance.runner.file_runner import FileRunner


class Collected(Record):
    """The supervised files that one pytest process has collected."""

    files: dict[str, TestFile]  # by node id
    open_file: str | None  # the node id of the one that its worker has imported


AnnounceFiles = Callable[[Collected], None]


class SupervisedTests:
    """The plugin that runs supervised files in workers. It tells `announce` what it collected."""

    def __init__(
        self,
        config: pytest.Config,
        settings: RunSettings,
        suite: Suite,
        announce: AnnounceFiles | None,
    ) -> None:
        self._config, self._settings, self._suite = config, settings, suite
        self._announce = announce
        self._paths: dict[str, Path] = {}  # by each file's name in the report
        self._files: dict[str, TestFile] = {}
        self._earlier: dict[str, TestResult] = {}
        self._following: TestId | None = None
        self._runner: FileRunner | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> Any:
        if (request := self._request(module_path)) is None:
            return None
        return SupervisedFile.from_parent(
            parent,
            path=module_path,
            nodeid=self._nodeid(request),
            request=request,
            listing=self._listing,
            run=self._result,
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if runner := self._suite.runner:
            earlier = self._settings.earlier_tests.carried_over(self._files.values())
            self._earlier = {r.id: runner.skiplists.attach_to_test(r) for r in earlier.results}
        items[:] = filter(self._is_in_the_shard, items)
        if self._settings.only_skipped and self._suite.runner:
            self._config.hook.pytest_deselected(items=[x for x in items if not self._is_skipped(x)])
            items[:] = filter(self._is_skipped, items)
        yield
        if self._files:
            items.sort(key=self._turn)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        runner = self._runner
        if runner and any(isinstance(item, CaseItem) for item in session.items):
            runner.stop()  # the cases come first, and the device may allow only one process
        if self._announce:
            open_file = self._nodeid(runner.request) if runner and runner.request else None
            self._announce(Collected(files=self._files, open_file=open_file))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        self._following = nextitem.test if isinstance(nextitem, SupervisedItem) else None
        if self._runner and not isinstance(item, SupervisedItem):
            self._runner.stop()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, SupervisedItem) and report.when == "call" and item.result:
            # These attributes are strings, so that pytest-xdist can serialise the report.
            vars(report)["conformance_test"] = item.result.to_json()
            item.result = None
            if self._runner and self._runner.gone:
                vars(report)["conformance_gone"] = item.session.shouldfail = self._runner.gone
        return report

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        """Leave pytest-timeout's limit to the worker, where importing a file does not count."""
        return True if isinstance(item, SupervisedItem) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._runner:
            self._runner.close()

    def _request(self, path: Path) -> FileRequest | None:
        """Describe the file for a worker, or return None if it runs in this process."""
        is_generic, supervises_all = is_device_generic(path), self._settings.supervises_all
        if not (is_generic or supervises_all):
            return None
        return FileRequest(
            path=path,
            file=name_in_report(path, self._config.rootpath),
            is_generic=is_generic,
            wants_all=supervises_all,
            args=[*map(str, self._config.invocation_params.args)],
        )

    def _nodeid(self, request: FileRequest) -> str:
        path, root = request.path, self._config.rootpath
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else request.file

    def _listing(self, request: FileRequest) -> Listing:
        if self._announce and not self._suite.runner:  # the device did not open, which is reported
            return Listing()
        if (other := self._paths.setdefault(request.file, request.path)) != request.path:
            return Listing(problem=f"the report would not tell it from {other}; run them apart")
        listing = self._listings.of(request)
        self._files[self._nodeid(request)] = describe(request, listing)
        return listing

    @cached_property
    def _listings(self) -> Listings:
        """Start the runner, which a run without supervised files never needs."""
        cases = self._suite.runner
        self._runner = FileRunner(self._settings, cases.give_way() if cases else None)
        # xdist gives each worker on the controller's host a folder within a common one.
        own = self._config.option.basetemp if hasattr(self._config, "workerinput") else None
        listings = Listings(self._runner, Path(own).parent if own else None)
        worker = self._settings.worker
        requests = [*filter(None, map(self._request, dict.fromkeys(self._named_files())))]
        listings.take_a_share(requests, worker.local_rank, worker.local_size)
        return listings

    def _named_files(self) -> Iterator[Path]:
        """Yield the files that the arguments name, and those directly in the named folders."""
        config, patterns = self._config, self._config.getini("python_files")
        for argument in config.args:
            path = Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))
            if path.suffix == ".py":
                yield path
            for file in sorted(path.glob("*.py")):
                is_test = any(fnmatch(file.name, pattern) for pattern in patterns)
                if is_test and not config.hook.pytest_ignore_collect(
                    collection_path=file, config=config
                ):
                    yield file

    def _is_in_the_shard(self, item: pytest.Item) -> bool:
        """Choose by a test's name alone, so that every shard agrees whatever else it is given."""
        if not (self._settings.shard and isinstance(item, SupervisedItem)):
            return True
        number, of = self._settings.shard
        return zlib.crc32(item.test.id.encode()) % of == number - 1

    def _is_skipped(self, item: pytest.Item) -> bool:
        assert self._suite.runner is not None
        skiplists = self._suite.runner.skiplists
        return isinstance(item, SupervisedItem) and bool(skiplists.skip_of_test(item.test))

    def _turn(self, item: pytest.Item) -> tuple[int, bool]:
        """Order the cases first, and last the tests that can end this process."""
        if not isinstance(item, SupervisedItem):
            return (0 if isinstance(item, CaseItem) else 3), False
        # The file whose worker is still there from collecting it saves an import. Under xdist,
        # that is another in each process, and all must have one order.
        is_alone = not hasattr(self._config, "workerinput")
        is_open = is_alone and self._runner and self._runner.request == item.file.request
        # Results from before a resume go last, so that an old failure does not trigger -x.
        return (2 if item.test.id in self._earlier else 1), not is_open

    def _result(self, item: SupervisedItem) -> TestResult:
        cases, test = self._suite.runner, item.test
        assert cases is not None
        assert self._runner is not None
        if test.id in self._earlier:
            return self._earlier[test.id]
        if not self._settings.only_skipped and (skip := cases.skiplists.skip_of_test(test)):
            return TestResult(test=test, status=Status.SKIPPED, message=skip.reason, excuse=skip)
        cases.stop()
        return self._runner.run(item.file.request, test, self._following, cases.skiplists)
