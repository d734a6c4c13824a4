"""Hears a backend say that it falls back to the CPU, in a Python warning or on C++'s stderr.

Many backends say so only once. The listener then remembers the operator that was named, and
watches the profiler for it. Where that cannot tell, only a new process can.
"""

from __future__ import annotations

import os
import re
import stat
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from conformance.devices import torch_private

FALLBACK = r"(?i)\b(fall(s|ing|en)?|fell)[ -]?back\b.*\bcpu\b|\bcpu[ _-]fall[ -]?back"
_OPERATOR = re.compile(r"\b(aten|npu)(?:::|\.)(\w+)")
_PER_OPERATOR = "not currently supported on the NPU backend"  # is said once for each operator
_LONGEST_NOTICE = 300


@dataclass
class Heard:
    notice: str = ""  # of a fallback, if there was one
    certain: bool = True  # False if the backend may have kept quiet, having warned before


class Listener:
    def __init__(self, pattern: str | None) -> None:
        self._patterns = [re.compile(each) for each in (FALLBACK, pattern) if each]
        self._repeating: set[str] = set()
        self._said_once: dict[str, tuple[str, frozenset[str]]] = {}  # operator: notice, dtypes
        self._deaf = False  # a warning may have been the only one that this process gets

    @contextmanager
    def listening(self, dtypes: frozenset[str]) -> Iterator[Heard]:
        """Around cases in those dtypes. What was heard is filled in at the end."""
        heard, notices = Heard(), Counter[str]()

        def hear(text: str) -> None:
            lines = (line.strip() for line in text.splitlines())
            notices.update(line for line in lines if any(p.search(line) for p in self._patterns))

        with _warnings_to(hear), _stderr_to(hear), _operators_called(bool(self._said_once)) as ops:
            yield heard
        if notices:
            heard.notice = self._remember(notices, dtypes)
            return
        earlier = [self._said_once[op] for op in sorted(ops & self._said_once.keys())]
        if earlier:
            heard.notice = f"{earlier[0][0]} (said once, in an earlier case)"
        # An operator may fall back in one dtype and not in another.
        heard.certain = not self._deaf and all(said_in == dtypes for _, said_in in earlier)

    def _remember(self, notices: Counter[str], dtypes: frozenset[str]) -> str:
        tidy = Counter[str]()
        for line, count in notices.items():
            # C++ puts the time and the place before its text, and Python the place after it.
            tidy[re.sub(r"^\[W.*?\] | \((Triggered|function) .*", "", line)] += count
        self._repeating |= {notice for notice, count in tidy.items() if count > 1}
        for notice in tidy.keys() - self._repeating:
            if named := _OPERATOR.search(notice):
                self._said_once["::".join(named.groups())] = notice, dtypes
            for_each_operator = named and (len(self._said_once) > 1 or _PER_OPERATOR in notice)
            self._deaf = not (self._repeating or for_each_operator)
        return max(tidy, key=lambda notice: bool(_OPERATOR.search(notice)))[:_LONGEST_NOTICE]


@contextmanager
def _warnings_to(hear: Callable[[str], None]) -> Iterator[None]:
    def show(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        hear(str(message))

    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = show
            yield
    finally:
        torch.set_warn_always(before)


@contextmanager
def _stderr_to(hear: Callable[[str], None]) -> Iterator[None]:
    """In a worker, stderr is a file already. It stays so, to keep the last words of a crash."""
    with ExitStack() as stack:
        if not _is_readable_file(2):
            stack.enter_context(_stderr_in_a_file())
        start = os.fstat(2).st_size
        try:
            yield
        finally:
            sys.stderr.flush()
            end = os.fstat(2).st_size
            if end > start:
                os.lseek(2, start, os.SEEK_SET)
                hear(os.read(2, end - start).decode(errors="replace"))


def _is_readable_file(descriptor: int) -> bool:
    try:
        return stat.S_ISREG(os.fstat(descriptor).st_mode) and os.read(descriptor, 0) == b""
    except OSError:
        return False


@contextmanager
def _stderr_in_a_file() -> Iterator[None]:
    with tempfile.TemporaryFile() as file, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
            file.seek(0)
            original.write(file.read())


@contextmanager
def _operators_called(wanted: bool) -> Iterator[set[str]]:
    """The profiler sees an operator inside another too, and changes nothing about either."""
    called: set[str] = set()
    if not wanted:
        yield called
        return
    with torch_private.recorded_operators(called):
        yield called
