"""Describes a file of supervised tests: where it lies, and what a worker finds in it."""

from __future__ import annotations

import hashlib
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from conformance.model import Record, TestFile, TestId, Text

_INSTANTIATES = re.compile(rb"^[^#\n]*\binstantiate_device_type_tests\(", re.MULTILINE)
_DIGEST_DIGITS = 12


class FileRequest(Record):
    """What a worker needs in order to collect one file."""

    path: Path
    file: Text  # its name in the report
    is_generic: bool  # whether it instantiates tests for each device
    wants_all: bool  # whether its other tests are to run too
    args: list[Text]  # pytest's command line, since the file's conftests may have options


class ListedTest(Record):
    """A test that a worker has collected."""

    test: TestId
    markers: list[str] = []


class Listing(Record):
    """The tests of one file, or the reason why it has none."""

    tests: list[ListedTest] = []
    left_out: int = 0  # the tests that are not device-generic
    problem: Text = ""
    skipped: Text = ""  # the reason, if an ordinary file skips itself as it is imported


def is_device_generic(path: Path) -> bool:
    """Say whether the file calls PyTorch's `instantiate_device_type_tests`."""
    try:
        return bool(_INSTANTIATES.search(path.read_bytes()))
    except OSError:  # pytest reports it, if the file is one to collect
        return False


def name_in_report(path: Path, rootdir: Path) -> str:
    """Name a file from the `test/` folder of PyTorch's checkout, or else from pytest's rootdir."""
    base = _test_folder(path) or (rootdir if path.is_relative_to(rootdir) else path.parent)
    return path.relative_to(base).as_posix()


def describe(request: FileRequest, listing: Listing) -> TestFile:
    """Sum up a collected file for the report."""
    folder = _test_folder(request.path)
    version, commit = _checkout(folder.parent) if folder else ("", "")
    source = request.path.read_bytes().replace(b"\r\n", b"\n")
    return TestFile(
        file=request.file,
        digest=hashlib.sha256(source).hexdigest()[:_DIGEST_DIGITS],
        tests=len(listing.tests),
        left_out=listing.left_out,
        problem=listing.problem,
        version=version,
        commit=commit,
    )


def _test_folder(path: Path) -> Path | None:
    """Find the `test/` folder of the PyTorch checkout that holds the file."""
    folders = (folder for folder in path.parents if folder.name == "test")
    return next((folder for folder in folders if folder.with_name("version.txt").is_file()), None)


@cache
def _checkout(root: Path) -> tuple[str, str]:
    """Return a checkout's version, and its commit if git knows it."""
    version = (root / "version.txt").read_text(encoding="utf-8-sig", errors="replace").strip()[:40]
    if (root / ".git").exists():  # or git would answer for a repository around an unpacked archive
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(root), "rev-parse", "--verify", "--quiet", "HEAD"]
            answer = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
            return version, answer.strip()
    return version, ""
