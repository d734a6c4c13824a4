"""Shares the work of collecting files among the pytest-xdist workers of one host.

Each of them must list every test, and importing one of PyTorch's files takes many seconds.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from conformance.config.supervised_files import FileRequest, Listing
from conformance.runner.file_runner import FileRunner


class Listings:
    """Collects each file once. `folder` is shared with the other workers, if there are any."""

    def __init__(self, runner: FileRunner, folder: Path | None) -> None:
        self._runner = runner
        self._folder = folder
        self._known: dict[Path, Listing] = {}

    def take_a_share(self, requests: Sequence[FileRequest], rank: int, workers: int) -> None:
        """Collect those files that no other worker has begun. Each begins with another."""
        if not (requests and self._folder):
            return
        start = rank % len(requests)
        self._runner.open(requests[start])  # also if another worker lists it, to run its tests
        for request in (*requests[start:], *requests[:start]):
            with suppress(Timeout):
                self._shared(request, timeout=0)
            if len(requests) <= workers:  # each file has a worker that begins with it
                break

    def of(self, request: FileRequest) -> Listing:
        if request.path not in self._known:
            collect = self._shared if self._folder else self._runner.collect
            self._known[request.path] = collect(request)
        return self._known[request.path]

    def _shared(self, request: FileRequest, timeout: float = -1) -> Listing:
        assert self._folder is not None
        name = hashlib.sha256(bytes(request.path)).hexdigest()[:16]
        saved = self._folder / f"conformance-{name}.json"
        with FileLock(saved.with_suffix(".lock"), timeout=timeout):
            if not saved.exists():
                draft = saved.with_suffix(".draft")
                draft.write_text(self._runner.collect(request).to_json(), encoding="utf-8")
                draft.replace(saved)
        return Listing.model_validate_json(saved.read_bytes())
