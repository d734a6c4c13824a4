"""Runs the user's script in a process of its own, and outlives whatever happens to it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from conformance.config.errors import ConfigError
from conformance.system.signals import handling_signals
from conformance.tracing.request import TraceRequest

# `python -c` puts the working directory on the path, where a user's file could hide a library.
_START = (
    "import sys; sys.path[0] or sys.path.pop(0); from conformance.tracing.main import main; main()"
)
_SIGNAL_OFFSET = 128  # as a shell reports a signal
_FROM_OUTSIDE = ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "SIGQUIT", "SIGXCPU")


def check_command(command: Sequence[str]) -> None:
    """Raise a ConfigError unless the command names a script or a module."""
    usage = "give `-- SCRIPT [ARG...]` or `-- -m MODULE [ARG...]`"
    if not command or list(command) == ["-m"]:
        raise ConfigError(f"there is nothing to trace; {usage}")
    if command[0] == "-m":
        if not all(part.isidentifier() for part in command[1].split(".")):
            raise ConfigError(f"{command[1]!r} is not the name of a module")
    elif Path(command[0]).stem.rstrip("0123456789.") in ("python", "torchrun") and command[1:]:
        raise ConfigError(f"leave out `{command[0]}`: {usage}")
    elif not Path(command[0]).is_file():
        raise ConfigError(f"there is no script {command[0]!r}; {usage}")


def run_script(request: TraceRequest, command: Sequence[str]) -> int:
    """Run the script with this process's streams. Return its exit code, or minus its signal."""
    request_file = request.folder / "request.json"
    request_file.write_bytes(request.to_json().encode())
    with (
        subprocess.Popen([sys.executable, "-c", _START, request_file, *command]) as process,
        _passing_on_signals(process),
    ):
        return process.wait()


def was_stopped(code: int) -> bool:
    """Return whether a signal from outside ended the script, which is then no kernel's fault."""
    return code < 0 and signal_name(code) in _FROM_OUTSIDE


def signal_name(code: int) -> str:
    return next((each.name for each in signal.Signals if each == -code), f"signal {-code}")


def shell_code(code: int) -> int:
    return _SIGNAL_OFFSET - code if code < 0 else code


def _passing_on_signals(process: subprocess.Popen[bytes]) -> AbstractContextManager[None]:
    def pass_on(number: int, _: object) -> None:
        # A terminal sends Ctrl-C to both processes, and a second one would cut a clean-up short.
        if number != signal.SIGINT or not _is_in_the_foreground():
            process.send_signal(number)

    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    return handling_signals(pass_on, *numbers)


def _is_in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
