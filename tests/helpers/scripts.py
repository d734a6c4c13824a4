"""Runs reproducers, each in a new process without the kit. The processes share one import."""

import gc
import multiprocessing
import os
import runpy
import sys
import tempfile

from helpers.paths import SIM

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["torch._dynamo.backends.common", "functorch.compile"])


def run_script(script, *folders, **environment) -> tuple[int, str]:
    """The exit code and the output. The backend lies in the folders, or is the simulated one."""
    with tempfile.NamedTemporaryFile("r") as log:
        arguments = str(script), [*map(str, (*folders, SIM))], environment, log.name
        process = _PROCESSES.Process(target=_run, args=arguments)
        process.start()
        process.join()
        return process.exitcode, log.read()


def _run(script, folders, environment, log):
    gc.freeze()  # a collection would go through all of torch, and copy its memory
    os.environ.update(environment)
    sys.path += folders
    sys.modules["conformance"] = None
    for descriptor in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
    runpy.run_path(script, run_name="__main__")
