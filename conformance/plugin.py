"""Wires the suite into pytest. Loaded only when --device is given.

The process that the user started records the results. It collects and supervises the cases too,
unless pytest-xdist's workers do.
"""

from __future__ import annotations

import pytest

from conformance.model import MODES
from conformance.runner.collection import Suite, usage_errors
from conformance.runner.distribution import Controller, worker_settings
from conformance.runner.options import read_options
from conformance.runner.recorder import Recorder


def pytest_configure(config: pytest.Config) -> None:
    for mode in MODES:
        config.addinivalue_line("markers", f"{mode}: conformance cases in the {mode} mode")
    if config.option.help:
        return
    register = config.pluginmanager.register
    if hasattr(config, "workerinput"):
        register(Suite(config, *worker_settings(config)), "conformance-suite")
        return
    with usage_errors():
        settings = read_options(config)
        if config.option.collectonly:
            register(Suite(config, settings, None), "conformance-suite")
            return
        recorder = Recorder(settings)
    config.add_cleanup(recorder.close)
    register(recorder, "conformance-recorder")
    if getattr(config.option, "dist", "no") != "no" and config.option.tx:
        register(Controller(config, recorder), "conformance-controller")
    else:
        register(Suite(config, recorder.settings, recorder.begin), "conformance-suite")
