"""The pytest nodes that stand for a supervised file, which this process never imports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from conformance.certificate.text import without_control_codes
from conformance.config.supervised_files import FileRequest, ListedTest, Listing
from conformance.model import FAILING, Status, TestResult

# These act in the worker. Here they would act again, and without their arguments.
_ACTING_MARKERS = {
    *("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"),
    *("timeout", "flaky", "xdist_group"),
}

Run = Callable[["SupervisedItem"], TestResult]


class SupervisedFile(pytest.File):
    """Gets its tests from a worker, as a module does by importing its file."""

    def __init__(
        self,
        *,
        request: FileRequest,
        listing: Callable[[FileRequest], Listing],
        run: Run,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.request, self.run = request, run
        self._listing = listing

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        listing = self._listing(self.request)
        if listing.problem:
            raise self.CollectError(without_control_codes(f"{self.nodeid}: {listing.problem}"))
        if listing.skipped:
            pytest.skip(listing.skipped, allow_module_level=True)
        markers = {name for listed in listing.tests for name in listed.markers}
        for name in sorted(markers - _ACTING_MARKERS):
            self.config.addinivalue_line("markers", name)
        return _children(self, self, listing.tests, depth=0)


class SupervisedClass(pytest.Collector):
    """The parent of one class's tests, so that `FILE::CLASS` selects them."""

    def __init__(
        self, *, file: SupervisedFile, tests: list[ListedTest], depth: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._file, self._tests, self._depth = file, tests, depth

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        return _children(self, self._file, self._tests, self._depth)


class SupervisedItem(pytest.Item):
    """The pytest item of one supervised test. It reports the test's result as a pytest outcome."""

    fixturenames = ()  # many conftests assume that every item has this attribute

    def __init__(self, *, file: SupervisedFile, listed: ListedTest, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.file, self.test = file, listed.test
        self.result: TestResult | None = None
        for name in listed.markers:
            if name not in _ACTING_MARKERS:
                self.add_marker(name)

    def runtest(self) -> None:
        self.result = result = self.file.run(self)
        excuse = result.excuse
        if result.status is Status.PASS and excuse and result.unexpected:
            message = f"this test now passes: remove it from {excuse.source} ({excuse.reason})"
            pytest.fail(message, pytrace=False)
        if result.status in FAILING and excuse and not result.unexpected:
            pytest.xfail(excuse.reason)
        if result.by_file == "xfail":
            pytest.xfail(without_control_codes(result.message))
        if result.status in (Status.UNSUPPORTED, Status.SKIPPED):
            pytest.skip(without_control_codes(result.message))
        if result.unexpected:
            pytest.fail(without_control_codes(result.failure_text), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, ".".join(filter(None, (self.test.generated_class, self.name)))


def _children(
    parent: pytest.Collector, file: SupervisedFile, tests: list[ListedTest], depth: int
) -> Iterator[pytest.Item | pytest.Collector]:
    """Yield the tests that lie `depth` classes deep, and a node for each class of the others."""
    by_name = defaultdict(list)
    for listed in tests:
        names = [*filter(None, listed.test.generated_class.split("::")), listed.test.name]
        by_name[names[depth], depth + 1 < len(names)].append(listed)
    for (name, is_class), members in by_name.items():
        if is_class:
            yield SupervisedClass.from_parent(
                parent, name=name, file=file, tests=members, depth=depth + 1
            )
        else:
            yield SupervisedItem.from_parent(parent, name=name, file=file, listed=members[0])
