"""Runs the tests of files in supervised workers.

Each worker imports one file only, since many files change global state as they are imported.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from conformance.config.settings import RunSettings
from conformance.config.skiplist import SkipLists
from conformance.config.supervised_files import FileRequest, Listing
from conformance.model import FAILING, STATUS_FOR, Status, TestId, TestResult
from conformance.runner.capacity import has_room_for_spares
from conformance.runner.pool import DeviceGoneError, Role, WorkerPool
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import WorkerLostError

_SERVE = "conformance.pytest_worker.session:serve"
_LEAST_IMPORT_TIME = 600.0  # PyTorch's largest files generate tests for minutes
_SECONDS_TO_FINISH = 20.0
# With this many tests, one is likely to need a second process, so that is started ahead of time.
_TESTS_THAT_MERIT_A_SPARE = 50


class FileRunner:
    """Keeps the workers of one file at a time.

    `first` is a worker that has opened the device and run nothing, if there is one to spare.
    """

    def __init__(self, settings: RunSettings, first: WorkerProcess | None = None) -> None:
        self._settings = settings
        self._unused = first
        self._pool = WorkerPool(None, self._start)
        self._coming: WorkerProcess | None = None  # it is importing the file, unless it has done so
        self._listing = Listing()
        self._has_room = False
        self.request: FileRequest | None = None  # the file that is open
        self.gone: str | None = None  # why no more tests can run

    def open(self, request: FileRequest) -> None:
        """Have a worker import that file, without waiting for it."""
        if request != self.request:
            self.stop()
            self.request, self._listing = request, Listing()
            self._coming = self._launch()

    def collect(self, request: FileRequest) -> Listing:
        """List a file's tests. Its worker stays, to run them."""
        self.open(request)
        try:
            self._call(Role.MAIN, "check", None, _LEAST_IMPORT_TIME)
        except _NotImportedError as error:
            return Listing(problem=str(error))
        except (WorkerLostError, DeviceGoneError) as error:
            return Listing(problem=f"as it was imported, {error}")
        return self._listing

    def run(
        self, request: FileRequest, test: TestId, following: TestId | None, skiplists: SkipLists
    ) -> TestResult:
        """Run a test, and give an unexpected failure a second try in another process."""
        self.open(request)
        first = skiplists.attach_to_test(self._attempt(Role.MAIN, test, following))
        if first.status not in FAILING or not first.unexpected:
            return first
        # If the first try cost the main worker, its successor is as fresh as any.
        role = Role.RETRY if self._pool.has(Role.MAIN) else Role.MAIN
        second = self._attempt(role, test, following if role is Role.MAIN else None)
        if second.status in (Status.ERROR, Status.SKIPPED):  # they say nothing of the test
            return first
        # The first process may be to blame, or may have made way on a device that allows only one.
        if role is Role.RETRY and (second.status is Status.PASS or not self._pool.has(Role.MAIN)):
            self._pool.promote(Role.RETRY)
        return first.retried(second)

    def stop(self) -> None:
        """Let pytest tear down the file's fixtures, and end the workers."""
        for role in filter(self._pool.has, (Role.MAIN, Role.RETRY)):
            with suppress(WorkerLostError):
                self._pool.call(role, "finish", None, _SECONDS_TO_FINISH)
            self._pool.discard(role)
        if self._coming:
            self._coming.stop()
        self.request = self._coming = None

    def close(self) -> None:
        self.stop()
        if self._unused:
            self._unused.stop()

    def _attempt(self, role: Role, test: TestId, following: TestId | None) -> TestResult:
        if self.gone:
            return TestResult(test=test, status=Status.SKIPPED, message=self.gone)
        self._keep_a_spare()
        subject = asdict(test), following and following.id
        try:
            answer = self._call(role, "test", subject, self._settings.timeout)
        except WorkerLostError as lost:
            output = str(lost).removeprefix(lost.what_happened).removeprefix("; ")
            status = STATUS_FOR[lost.reason]
            return TestResult(test=test, status=status, message=lost.what_happened, detail=output)
        except _NotImportedError as error:
            message = f"the file was imported again, and {error}"
            return TestResult(test=test, status=Status.ERROR, message=message)
        except DeviceGoneError as gone:
            self.gone = str(gone)
            return TestResult(test=test, status=Status.SKIPPED, message=self.gone)
        result = TestResult.model_validate(answer)
        if result.status is Status.FAIL or result.by_file == "xfail":
            self._pool.discard_unless_healthy(role)
        return result

    def _call(self, role: Role, job: str, subject: Any, seconds: float) -> Any:
        try:
            return self._pool.call(role, job, subject, seconds)
        except KeyboardInterrupt:  # that worker has been stopped, and cannot be asked to finish
            self._pool.stop()
            raise

    def _keep_a_spare(self) -> None:
        is_merited = len(self._listing.tests) >= _TESTS_THAT_MERIT_A_SPARE
        if self._has_room and is_merited and not (self._coming or self._pool.has(Role.RETRY)):
            self._coming = self._launch()

    def _launch(self) -> WorkerProcess:
        assert self.request is not None
        changes = {"supervised": True, "level": "core"}
        settings = self._settings.worker.model_copy(update=changes)
        worker = self._unused or WorkerProcess(settings, self._settings.timeout, background=True)
        self._unused = None
        worker.hand_over(_SERVE, self.request.plain())
        return worker

    def _start(self) -> WorkerProcess:
        """Return a worker that has collected the file."""
        worker, self._coming = self._coming or self._launch(), None
        worker.join()
        seconds = max(self._settings.timeout, _LEAST_IMPORT_TIME)
        try:
            listing = Listing.model_validate(worker.first_answer(seconds))
        except WorkerLostError as lost:
            raise _NotImportedError(f"as it was imported, {lost}") from None
        if listing.problem:
            worker.stop()
            raise _NotImportedError(listing.problem)
        self._listing = listing
        self._has_room = has_room_for_spares(self._settings.worker, worker.info)
        return worker


class _NotImportedError(Exception):
    """A worker opened the device, and got no tests from the file."""
