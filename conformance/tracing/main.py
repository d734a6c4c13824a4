"""Runs a script or a module under the tracer, as `python` would run it.

The arguments are the file of a `TraceRequest`, and then those that `python` would get.
"""

from __future__ import annotations

import os
import runpy
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from unittest import mock

from conformance.devices.launch import launch
from conformance.tracing.request import TraceRequest

if TYPE_CHECKING:
    from conformance.tracing.tracer import Tracer


def main() -> None:
    request_file, *command = sys.argv[1:]
    tracer = _tracer(TraceRequest.model_validate_json(Path(request_file).read_bytes()))
    if hasattr(os, "register_at_fork"):  # a data loader's workers are not traced
        os.register_at_fork(after_in_child=tracer.stop)
    with tracer.tracing(), _tracing_new_threads(tracer):
        try:
            _run(command)
        except Exception as error:
            _print_as_python_would(error)
            raise SystemExit(1) from None


def _tracer(request: TraceRequest) -> Tracer:
    """Load the backend, but do not open the device: the script may yet choose one, or fork."""
    settings = request.worker
    if settings.folder is not None:
        sys.path.append(str(settings.folder))
    launch(settings.profile)
    import torch

    from conformance.devices.adapter import Adapter
    from conformance.devices.device import Device
    from conformance.tracing.journal import Journal
    from conformance.tracing.sampling import Sampler
    from conformance.tracing.tracer import Tracer

    kind = settings.profile.device_type
    device = Device(settings.profile, torch.device(kind), Adapter(kind), request.environment)
    return Tracer(device, request.known, Journal(request.folder), Sampler())


def _run(command: list[str]) -> None:
    """Run the code in a `__main__` that lasts, which that of runpy's public functions does not."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    if command[0] == "-m":
        sys.argv = ["-m", *command[2:]]
        sys.path.insert(0, os.getcwd())
        runpy._run_module_as_main(command[1])  # type: ignore[attr-defined]
    else:
        sys.argv, script = command, Path(command[0]).absolute()
        sys.path.insert(0, str(script.resolve().parent))
        module.__file__ = str(script)
        exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(module))


@contextmanager
def _tracing_new_threads(tracer: Tracer) -> Iterator[None]:
    """Trace the threads that the script starts. A dispatch mode holds only in its own."""
    start = threading.Thread.start

    def traced_start(thread: threading.Thread) -> None:
        run = thread.run

        def traced_run() -> None:
            with tracer.watching():
                run()

        # A daemon that is inside a mode as the interpreter ends can abort the process.
        if not thread.daemon:
            thread.run = traced_run  # type: ignore[method-assign]
        start(thread)

    with mock.patch.object(threading.Thread, "start", traced_start):
        yield


def _print_as_python_would(error: Exception) -> None:
    """Print the traceback without the frames that started the script."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
