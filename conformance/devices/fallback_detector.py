"""Detects fallbacks to the CPU from Python warnings, from C++ output on stderr, or by a monitor.

Many backends warn only once. The detector then remembers the operator that the warning named, and
uses the profiler to see whether later cases call it. If that is inconclusive, the case needs a new
process.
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
from conformance.devices.device import Device
from conformance.devices.fallback_warnings import reports_fallback
from conformance.devices.silent_fallbacks import ObservedFallback, SilentFallbackMonitor

_OPERATOR = re.compile(r"\b(aten|npu)(?:::|\.)(\w+)")
# Ascend's dispatcher says this once for each operator that has no kernel, whatever the dtype.
_NO_NPU_KERNEL = "not currently supported on the NPU backend"
# And each of its kernels that uses the CPU says this once, perhaps only in some dtypes.
_NPU_KERNEL_ON_CPU = re.compile(r"\b(\w+)(?:\.\w+)?\]? is not supported by NPU currently")
# The timestamp and source location, which C++ puts before a warning's text and Python after it.
_PLACE = re.compile(r"^\[W.*?\] | \((Triggered|function) .*")
_LONGEST_NOTICE = 300


@dataclass
class FallbackEvidence:
    """What was seen of fallbacks to the CPU during one block of cases."""

    notice: str = ""  # the text that shows a fallback; empty if there was none
    certain: bool = True  # False if the backend may have stayed silent because it warned earlier
    recalled: bool = False  # the notice is an earlier case's, perhaps about another overload


@dataclass(frozen=True)
class _OneTimeWarning:
    notice: str
    dtypes: frozenset[str] | None  # of the cases that triggered it; None if it holds for all dtypes


class FallbackDetector:
    """Finds the fallbacks of one device, and remembers warnings that come only once a process."""

    def __init__(self, device: Device) -> None:
        pattern = device.profile.fallback_warning
        self._pattern = re.compile(pattern) if pattern else None
        self._monitor = SilentFallbackMonitor(device.profile, device.torch_device)
        self._repeating: set[str] = set()
        self._one_time_warnings: dict[str, _OneTimeWarning] = {}  # by operator
        # True once the backend may have given the only warning that this process will get.
        self._may_miss_warnings = False
        self.latest: ObservedFallback | None = None

    @contextmanager
    def watching_fallbacks(self, dtypes: frozenset[str]) -> Iterator[FallbackEvidence]:
        """Observe a block that runs cases in those dtypes. The result is filled in at its end."""
        evidence, notices = FallbackEvidence(), Counter[str]()

        def on_text(text: str) -> None:
            notices.update(filter(self._is_notice, map(str.strip, text.splitlines())))

        with (
            _warnings_to(on_text),
            _stderr_to(on_text),
            _operators_called(bool(self._one_time_warnings)) as called,
            self._monitor.active(),
        ):
            yield evidence
        observed = self._monitor.observed
        if notices:
            observed = ObservedFallback("warnings", self._remember(notices, dtypes))
        elif not observed:
            observed, evidence.certain = self._recall(called, dtypes)
            evidence.recalled = observed is not None
        if observed:
            self.latest, evidence.notice = observed, observed.evidence[:_LONGEST_NOTICE]

    @contextmanager
    def overhearing(self) -> Iterator[FallbackEvidence]:
        """Observe a block of other people's code, which may itself check what torch warns of.

        No warning is added or swallowed, so one that comes once a process is seen only once.
        """
        evidence, notices = FallbackEvidence(), list[str]()
        show = warnings.showwarning

        def on_text(text: str) -> None:
            notices.extend(filter(self._is_notice, map(str.strip, text.splitlines())))

        def overhear(message: Warning | str, *args: Any, **kwargs: Any) -> None:
            on_text(str(message))
            show(message, *args, **kwargs)

        with warnings.catch_warnings(), _stderr_to(on_text), self._monitor.active():
            warnings.showwarning = overhear
            with self._monitor.counting():
                yield evidence
        counted = self._monitor.observed.evidence if self._monitor.observed else ""
        evidence.notice = _PLACE.sub("", next(iter(notices), counted))[:_LONGEST_NOTICE]

    def _is_notice(self, line: str) -> bool:
        return reports_fallback(line) or bool(self._pattern and self._pattern.search(line))

    def _remember(self, notices: Counter[str], dtypes: frozenset[str]) -> str:
        """Record which notices repeat and which come once, and return the one to report."""
        normalised = Counter[str]()
        for line, count in notices.items():
            normalised[_PLACE.sub("", line)] += count
        self._repeating |= {notice for notice, count in normalised.items() if count > 1}
        for notice in normalised.keys() - self._repeating:
            if operator := _operator_in(notice):
                in_any_dtype = _NO_NPU_KERNEL in notice
                self._one_time_warnings[operator] = _OneTimeWarning(
                    notice, None if in_any_dtype else dtypes
                )
            is_from_ascend = _NO_NPU_KERNEL in notice or _NPU_KERNEL_ON_CPU.search(notice)
            warns_per_operator = operator and (len(self._one_time_warnings) > 1 or is_from_ascend)
            self._may_miss_warnings = not (self._repeating or warns_per_operator)
        return max(normalised, key=lambda notice: bool(_operator_in(notice)))

    def _recall(
        self, called: set[str] | None, dtypes: frozenset[str]
    ) -> tuple[ObservedFallback | None, bool]:
        """Return any earlier warning about a called operator, and whether that is conclusive."""
        if called is None:
            return None, False
        earlier = [
            self._one_time_warnings[op] for op in sorted(called & self._one_time_warnings.keys())
        ]
        # An operator may fall back in one dtype and not in another.
        certain = not self._may_miss_warnings and all(
            warning.dtypes in (None, dtypes) for warning in earlier
        )
        if not earlier:
            return None, certain
        return ObservedFallback(
            "warnings", f"{earlier[0].notice:.260} (said once, in an earlier case)"
        ), certain


_detectors: dict[tuple[torch.device, str | None, str | None], FallbackDetector] = {}


def detector_of(device: Device) -> FallbackDetector:
    """Return this process's shared detector for the device."""
    key = device.torch_device, device.profile.fallback_warning, device.profile.fallback_counter
    if key not in _detectors:
        _detectors[key] = FallbackDetector(device)
    return _detectors[key]


def _operator_in(notice: str) -> str:
    if named := _OPERATOR.search(notice):
        return "::".join(named.groups())
    kernel = _NPU_KERNEL_ON_CPU.search(notice)
    return f"aten::{kernel[1]}" if kernel else ""


@contextmanager
def _warnings_to(on_text: Callable[[str], None]) -> Iterator[None]:
    def show(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        on_text(str(message))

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
def _stderr_to(on_text: Callable[[str], None]) -> Iterator[None]:
    """Pass what the block writes to file descriptor 2 to `on_text`.

    In a worker, stderr is already a file. It is not redirected, so a crash's last output is kept.
    """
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
                on_text(os.read(2, end - start).decode(errors="replace"))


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
def _operators_called(wanted: bool) -> Iterator[set[str] | None]:
    """Collect the operators called, nested ones too. Yields None if torch cannot record them."""
    with ExitStack() as stack:
        called: set[str] | None = set()
        if wanted:
            try:
                called = stack.enter_context(torch_private.recorded_operators())
            except torch_private.PrivateApiError:
                called = None
        yield called
