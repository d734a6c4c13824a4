"""Notices a fallback to the CPU: in a Python warning, on C++'s stderr, or through the `Watch`.

Many backends warn only once. The listener then remembers the operator that was named, and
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
from conformance.devices.device import Device
from conformance.devices.fallback_warnings import reports_fallback
from conformance.devices.silent_fallbacks import Sighting, Watch

_OPERATOR = re.compile(r"\b(aten|npu)(?:::|\.)(\w+)")
# Ascend's dispatcher says this once for each operator that has no kernel, whatever the dtype.
_NO_NPU_KERNEL = "not currently supported on the NPU backend"
# And each of its kernels that uses the CPU says this once, perhaps only in some dtypes.
_NPU_KERNEL_ON_CPU = re.compile(r"\b(\w+)(?:\.\w+)?\]? is not supported by NPU currently")
_LONGEST_NOTICE = 300


@dataclass
class FallbackEvidence:
    notice: str = ""  # of a fallback, if there was one
    certain: bool = True  # False if the backend may have kept quiet, having warned before
    recalled: bool = False  # the notice is an earlier case's, perhaps about another overload


@dataclass(frozen=True)
class _SaidOnce:
    notice: str
    dtypes: frozenset[str] | None  # of the cases that it was said in; None if it holds for all


class FallbackDetector:
    """Finds the fallbacks of one device, and remembers what it says only once in a process."""

    def __init__(self, device: Device) -> None:
        pattern = device.profile.fallback_warning
        self._pattern = re.compile(pattern) if pattern else None
        self._watch = Watch(device.profile, device.torch_device)
        self._repeating: set[str] = set()
        self._said_once: dict[str, _SaidOnce] = {}  # by operator
        self._may_miss_warnings = (
            False  # a warning may have been the only one that this process gets
        )
        self.latest: Sighting | None = None

    @contextmanager
    def watching_fallbacks(self, dtypes: frozenset[str]) -> Iterator[FallbackEvidence]:
        """Observe a block that runs cases in those dtypes. The result is filled in at its end."""
        evidence, notices = FallbackEvidence(), Counter[str]()

        def hear(text: str) -> None:
            notices.update(filter(self._is_notice, map(str.strip, text.splitlines())))

        with (
            _warnings_to(hear),
            _stderr_to(hear),
            _operators_called(bool(self._said_once)) as called,
            self._watch.active(),
        ):
            yield evidence
        sighting = self._watch.sighting
        if notices:
            sighting = Sighting("warnings", self._remember(notices, dtypes))
        elif not sighting:
            sighting, evidence.certain = self._recall(called, dtypes)
            evidence.recalled = sighting is not None
        if sighting:
            self.latest, evidence.notice = sighting, sighting.evidence[:_LONGEST_NOTICE]

    def _is_notice(self, line: str) -> bool:
        return reports_fallback(line) or bool(self._pattern and self._pattern.search(line))

    def _remember(self, notices: Counter[str], dtypes: frozenset[str]) -> str:
        tidy = Counter[str]()
        for line, count in notices.items():
            # C++ puts the time and the place before its text, and Python the place after it.
            tidy[re.sub(r"^\[W.*?\] | \((Triggered|function) .*", "", line)] += count
        self._repeating |= {notice for notice, count in tidy.items() if count > 1}
        for notice in tidy.keys() - self._repeating:
            if operator := _operator_in(notice):
                in_any_dtype = _NO_NPU_KERNEL in notice
                self._said_once[operator] = _SaidOnce(notice, None if in_any_dtype else dtypes)
            is_ascends = _NO_NPU_KERNEL in notice or _NPU_KERNEL_ON_CPU.search(notice)
            for_each_operator = operator and (len(self._said_once) > 1 or is_ascends)
            self._may_miss_warnings = not (self._repeating or for_each_operator)
        return max(tidy, key=lambda notice: bool(_operator_in(notice)))

    def _recall(
        self, called: set[str] | None, dtypes: frozenset[str]
    ) -> tuple[Sighting | None, bool]:
        """Return what was said earlier of an operator called, and whether that is certain."""
        if called is None:
            return None, False
        earlier = [self._said_once[op] for op in sorted(called & self._said_once.keys())]
        # An operator may fall back in one dtype and not in another.
        certain = not self._may_miss_warnings and all(
            said.dtypes in (None, dtypes) for said in earlier
        )
        if not earlier:
            return None, certain
        return Sighting(
            "warnings", f"{earlier[0].notice:.260} (said once, in an earlier case)"
        ), certain


_detectors: dict[tuple[torch.device, str | None, str | None], FallbackDetector] = {}


def detector_of(device: Device) -> FallbackDetector:
    """Return the listener that this process shares for the device."""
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
def _operators_called(wanted: bool) -> Iterator[set[str] | None]:
    """Collect the operators called, nested ones too. Gives None if this torch cannot tell."""
    with ExitStack() as stack:
        called: set[str] | None = set()
        if wanted:
            try:
                called = stack.enter_context(torch_private.recorded_operators())
            except torch_private.PrivateApiError:
                called = None
        yield called
