"""Writes commands that the user can paste into the shell from which the kit was started."""

from __future__ import annotations

import re
import shlex
import sys
from contextlib import suppress
from functools import cache
from typing import Literal

import psutil

# "git-bash" stands for any POSIX shell on Windows, where Python still splits paths at ";".
Shell = Literal["posix", "git-bash", "powershell", "cmd"]

_WINDOWS_SHELLS: dict[str, Shell] = {
    "pwsh.exe": "powershell",
    "powershell.exe": "powershell",
    "cmd.exe": "cmd",
    "bash.exe": "git-bash",
    "sh.exe": "git-bash",
}
_PLAIN_ON_WINDOWS = re.compile(r"\w[\w.:/\\+-]*", re.ASCII)
_POWERSHELL_QUOTES = re.compile("['\u2018-\u201b]")  # it takes the curly ones for quotes too


@cache
def users_shell() -> Shell:
    """Return the user's shell. On Windows, that is the nearest among this process's ancestors."""
    if sys.platform != "win32":
        return "posix"
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if shell := _WINDOWS_SHELLS.get(parent.name().lower()):
                return shell
    return "powershell"


def quote(word: str, shell: Shell) -> str:
    """Make the text one argument of a command."""
    if shell in ("posix", "git-bash"):
        return shlex.quote(word)
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "powershell":
        return "'" + _POWERSHELL_QUOTES.sub(r"\g<0>\g<0>", word) + "'"
    return '"' + word.replace("%", '"^%"') + '"'  # cmd expands variables inside quotes too


def python_command(script: str, folder: str | None, shell: Shell) -> str:
    """Return the command that runs a script, with the folder appended to PYTHONPATH."""
    command = f"python {quote(script, shell)}"
    if folder is None:
        return command
    if shell == "powershell":
        return f"$env:PYTHONPATH += {quote(f';{folder}', shell)}; {command}"
    if shell == "cmd":
        return f'set "PYTHONPATH=%PYTHONPATH%;{folder}" && {command}'
    separator = ":" if shell == "posix" else ";"
    earlier = f'"${{PYTHONPATH:+$PYTHONPATH{separator}}}"'
    return f"PYTHONPATH={earlier}{quote(folder, shell)} {command}"
