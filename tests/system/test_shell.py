"""The command that runs a reproducer is quoted correctly for each shell."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.system import shell


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.text("a '\"$`\\;&{}*é", min_size=1), st.sampled_from(["", "/a b:/c"]))
def test_posix_command_keeps_the_path_and_any_folder(folder, earlier):
    command = shell.python_command(folder, folder, "posix")
    python = 'python() { printf "%s\\n" "$PYTHONPATH" "$@"; }'
    sh = [shutil.which("sh"), "-c", f"{python}; {command}"]
    printed = subprocess.check_output(sh, env={"PYTHONPATH": earlier}, encoding="utf-8")
    assert printed.splitlines() == [f"{earlier}:{folder}" if earlier else folder, folder]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("powershell", r"$env:PYTHONPATH += ';C:\Al''s $x'; python 'C:\a b\r.py'"),
        ("cmd", 'set "PYTHONPATH=%PYTHONPATH%;C:\\Al\'s $x" && python "C:\\a b\\r.py"'),
    ],
)
def test_command_for_a_windows_shell(name, command):
    assert shell.python_command(r"C:\a b\r.py", r"C:\Al's $x", name) == command
