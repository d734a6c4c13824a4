"""The pytest session of a worker. It collects one file, and runs each test that it is asked for."""

from __future__ import annotations

import faulthandler
import gc
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext, suppress
from typing import Any

import pytest
import torch

from conformance.config.supervised_files import FileRequest, ListedTest, Listing
from conformance.devices.device import Device
from conformance.devices.fallback_detector import FallbackEvidence, detector_of
from conformance.devices.launch import brief
from conformance.devices.torch_private import PrivateApiError
from conformance.model import Status, TestId, TestResult
from conformance.pytest_worker.generic import GenericTests, operator_and_dtype
from conformance.pytest_worker.outcomes import exception_text, reason_for_skip, result_from

# The options of pytest and its plugins that say how a test runs. The others select tests or write
# reports, which is the job of the process that the user started.
_SHARED_OPTIONS = frozenset(
    {
        *("assertmode", "importmode", "plugins", "override_ini", "inifilename", "rootdir"),
        *("confcutdir", "noconftest", "pythonwarnings", "runxfail", "strict", "strict_markers"),
        *("tbstyle", "showlocals", "fulltrace", "log_level", "timeout", "timeout_method"),
    }
)


def serve(
    device: Device, subject: Any, requests: Iterator[Any], send: Callable[[dict[str, Any]], None]
) -> None:
    """Reply with the file's listing, and then answer requests until one says to finish."""
    request = FileRequest.model_validate(subject)
    # PyTorch would append a command to each exception, which runs the test without the profile.
    os.environ.setdefault("PYTORCH_PRINT_REPRO_ON_FAILURE", "0")
    gc.disable()  # what is made while the file is collected lasts as long as the process
    try:
        generic = GenericTests(device.torch_device) if request.is_generic else None
    except PrivateApiError as error:
        problem = str(error)
    except Exception as error:  # it asks the backend many questions as it is imported
        problem = f"PyTorch's test framework does not load with this backend: {brief(error)}"
    else:
        session = FileSession(device, request, generic, requests, lambda a: send({"answer": a}))
        code = pytest.main([*request.args, "--capture=sys", "-q"], [session])
        if session.has_listed:
            send({"answer": None})
            return
        raise RuntimeError(f"pytest ended with exit code {code} before it had collected the file")
    send({"answer": Listing(problem=problem).plain()})


class FileSession:
    """The plugin that puts the supervisor's requests in place of pytest's own loop."""

    __name__ = "conformance-file-session"  # the kit's entry point looks for it

    def __init__(
        self,
        device: Device,
        request: FileRequest,
        generic: GenericTests | None,
        requests: Iterator[Any],
        answer: Callable[[Any], None],
    ) -> None:
        self.has_listed = False
        self._device, self._request, self._generic = device, request, generic
        self._requests, self._answer = requests, answer
        self._defaults: dict[str, Any] = {}
        self._items: dict[str, tuple[pytest.Item, TestId]] = {}
        self._not_collected: list[pytest.CollectReport] = []
        self._reports: list[pytest.TestReport] = []
        self._evidence = FallbackEvidence()

    @pytest.fixture(scope="session")
    def conformance_device(self) -> torch.device:
        """The device under test, with the profile's imports, set-up and switches applied."""
        return self._device.torch_device

    @pytest.fixture(scope="session")
    def device(self, conformance_device: torch.device) -> torch.device:
        """An alias of `conformance_device`."""
        return conformance_device

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser) -> None:
        """Note the options that exist before any conftest has added its own."""
        self._defaults = vars(parser.parse_known_args([]))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        for name in self._defaults.keys() - _SHARED_OPTIONS:
            setattr(config.option, name, self._defaults[name])
        if config.option.tbstyle in ("no", "line"):  # the report needs a traceback all the same
            config.option.tbstyle = "short"
        config.args = [str(self._request.path)]
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._not_collected.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        # pytest's handler prints every thread, and the test's would come last.
        faulthandler.enable(2, all_threads=False)
        self._answer(self._listing(session.items).plain())
        self.has_listed = True
        gc.freeze()
        gc.enable()
        for request in self._requests:
            if request["job"] == "finish":
                break
            if request["job"] == "check":
                self._answer(self._device.is_healthy())
            else:
                self._answer(self._run(*request["subject"]).plain())
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        is_cpu = self._device.torch_device.type == "cpu"
        watch = nullcontext(self._evidence) if is_cpu else detector_of(self._device).overhearing()
        failure = None
        with watch as self._evidence:
            try:
                yield
            except BaseException as error:  # held back, so that the evidence is completed
                failure = error
        if failure is not None:
            raise failure

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo:
            vars(report)["conformance_raised"] = exception_text(call.excinfo.value)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def _listing(self, items: list[pytest.Item]) -> Listing:
        if failed := next((report for report in self._not_collected if report.failed), None):
            return Listing(problem=f"it cannot be collected:\n{failed.longreprtext[-4000:]}")
        listed, has_generic = [], False
        for item in items:
            test, is_generic = self._identify(item)
            has_generic |= is_generic
            if is_generic or self._request.wants_all:
                self._items[test.id] = item, test
                markers = sorted({marker.name for marker in item.iter_markers()})
                listed.append(ListedTest(test=test, markers=markers))
        skipped = next(map(reason_for_skip, self._not_collected), "") if not items else ""
        if self._generic and not has_generic:
            why = f"it skips itself: {skipped}" if skipped else self._generic.why_none()
            return Listing(problem=f"it has no test for {self._device.torch_device.type}: {why}")
        return Listing(tests=listed, left_out=len(items) - len(listed), skipped=skipped)

    def _identify(self, item: pytest.Item) -> tuple[TestId, bool]:
        """Name a test by its fields, and say whether it was generated for the device."""
        cls = "::".join(node.name for node in item.listchain() if isinstance(node, pytest.Class))
        origin = self._generic and self._generic.origin(getattr(item, "cls", None), item.name)
        written_class, method, parameters = origin or (
            cls,
            getattr(item, "originalname", item.name),
            item.callspec.params if hasattr(item, "callspec") else {},
        )
        op, dtype = operator_and_dtype(parameters)
        test = TestId(self._request.file, written_class, method, op, dtype, cls, item.name)
        return test, origin is not None

    def _run(self, fields: dict[str, str], following: str | None) -> TestResult:
        """Run a test. The fixtures that the `following` one needs stay set up."""
        test = TestId(**fields)
        if test.id not in self._items:
            message = "the file did not generate this test when it was imported again"
            return TestResult(test=test, status=Status.ERROR, message=message)
        item, _ = self._items[test.id]
        nextitem, _ = self._items.get(following or "", (None, None))
        # The test that was to follow the previous one may have been skipped, or taken from an
        # earlier run. Then its class is still set up, and pytest would refuse this one.
        with suppress(Exception):
            item.session._setupstate.teardown_exact(item)
        self._reports, self._evidence = [], FallbackEvidence()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        return result_from(test, self._reports, self._evidence.notice)
