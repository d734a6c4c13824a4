"""Wires the suite into pytest. Loaded only when --device is given.

The process that the user started records the results. It collects and supervises the cases too,
unless pytest-xdist's workers do.
"""

from __future__ import annotations

import os

import pytest

from conformance.config.settings import RunSettings
from conformance.model import MODES, Area
from conformance.pytest_plugin import fixtures
from conformance.pytest_plugin.collection import Announce, Suite, require_files, usage_errors
from conformance.pytest_plugin.failure_blocks import FailureBlocks
from conformance.pytest_plugin.options import (
    is_debugging,
    names_signature_files,
    read_options,
    read_progress_interval,
    read_worker_settings,
)
from conformance.pytest_plugin.progress_display import ProgressDisplay
from conformance.pytest_plugin.recorder import Recorder
from conformance.pytest_plugin.supervised.debugging import GenericTestsHere
from conformance.pytest_plugin.supervised.plugin import AnnounceFiles, SupervisedTests
from conformance.pytest_plugin.user_tests import UserTests, UserTestTally
from conformance.pytest_plugin.xdist_support import Controller, worker_settings
from conformance.runner.capacity import workers_that_fit

_RUNS_NOTHING = ("collectonly", "setuponly", "setupplan", "showfixtures")


def pytest_configure(config: pytest.Config) -> None:
    for mode in MODES:
        config.addinivalue_line("markers", f"{mode}: conformance cases in the {mode} mode")
    for area in Area:
        config.addinivalue_line("markers", f"{area}: conformance cases of the area {area}")
    if config.option.help:
        return
    register = config.pluginmanager.register
    with usage_errors():
        if names_signature_files(config):
            # Few runs replay signatures, so the others do not import the tracer's code.
            from conformance.pytest_plugin.signature_files import SignatureSuite

            register(SignatureSuite(config, read_options(config)), "conformance-signatures")
            return
    if hasattr(config, "workerinput"):
        _run_here(config, *worker_settings(config))
        return
    with usage_errors():
        settings = read_options(config)
        require_files(config, settings)
        if any(config.getoption(name, False) for name in _RUNS_NOTHING):
            _run_here(config, settings)
            return
        interval = read_progress_interval(config)
        recorder = Recorder(settings)
    config.add_cleanup(recorder.close)
    register(recorder, "conformance-recorder")
    register(UserTestTally(recorder.is_recorded, recorder.certify), "conformance-own-tally")
    register(FailureBlocks(recorder.causes), "conformance-failure-blocks")
    if interval:
        register(ProgressDisplay(config, interval), "conformance-progress")
    if getattr(config.option, "dist", "no") != "no" and config.option.tx:
        register(Controller(config, recorder), "conformance-controller")
    else:
        _run_here(config, recorder.settings, recorder.begin, recorder.plan_tests)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ or config.option.collectonly:
        return None
    with usage_errors():
        return workers_that_fit(read_worker_settings(config))


def _run_here(
    config: pytest.Config,
    settings: RunSettings,
    announce: Announce | None = None,
    announce_files: AnnounceFiles | None = None,
) -> None:
    """Register the plugins that collect and run the cases in this process."""
    suite = config.stash[fixtures.SUITE] = Suite(config, settings, announce)
    config.pluginmanager.register(suite, "conformance-suite")
    config.pluginmanager.register(UserTests(suite, settings.worker), "conformance-own-tests")
    files = (
        GenericTestsHere(suite)
        if is_debugging(config)
        else SupervisedTests(config, settings, suite, announce_files)
    )
    config.pluginmanager.register(files, "conformance-supervised-tests")
    config.pluginmanager.register(fixtures, "conformance-fixtures")
