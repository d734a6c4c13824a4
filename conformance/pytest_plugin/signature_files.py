"""Runs the signatures that `conformance trace` has saved, as a suite that has no verdict."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from conformance.certificate.scripts import script_name
from conformance.certificate.text import without_control_codes
from conformance.config.settings import RunSettings
from conformance.config.skiplist import SkipLists
from conformance.model import FAILING, Status
from conformance.pytest_plugin.collection import usage_errors
from conformance.pytest_plugin.marks import apply_skiplists
from conformance.runner.follow_up import FollowUp
from conformance.runner.pool import DeviceGoneError
from conformance.tracing.journal import Judgement
from conformance.tracing.signatures import Signature, read_signatures

_OUT = "conformance-replay"


class SignatureSuite:
    """The plugin that collects and runs those files, in place of the kit's cases."""

    def __init__(self, config: pytest.Config, settings: RunSettings) -> None:
        self._settings = settings
        self._out = config.invocation_params.dir / (config.option.conformance_out or _OUT)
        self._has_started = False
        for arg in config.args:  # so that a bad file is a usage error
            read_signatures(config.invocation_params.dir / arg.partition("::")[0])

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Any:
        if parent.session.isinitpath(file_path):
            return SignatureFile.from_parent(parent, path=file_path, suite=self)
        return None

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if config.option.collectonly or not items:
            return
        with usage_errors():
            skiplists = SkipLists(self._settings.entries, self._worker.environment)
        for item in items:
            apply_skiplists(item, skiplists, survivable=FAILING)

    def pytest_sessionfinish(self) -> None:
        if self._has_started:
            self._worker.release()

    def run(self, signature: Signature) -> None:
        try:
            judgement = self._worker.replay(signature)
        except DeviceGoneError as gone:
            pytest.fail(str(gone), pytrace=False)
        message = without_control_codes(judgement.message)
        if judgement.status is Status.SKIPPED:
            pytest.skip(message)
        if judgement.defects:
            pytest.xfail(", ".join(f"known defect {met.defect}" for met in judgement.defects))
        if judgement.status in (*FAILING, Status.ERROR):
            pytest.fail(f"{signature}\n{message}{self._saved(judgement)}", pytrace=False)

    def _saved(self, judgement: Judgement) -> str:
        """Save the reproducer, and return the line that names it."""
        if not (judgement.script and judgement.case):
            return ""
        path = self._out / script_name(judgement.case, judgement.script)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(judgement.script, encoding="utf-8")
        return f"\nreproducer: {path}"

    @cached_property
    def _worker(self) -> FollowUp:
        worker, self._has_started = FollowUp(self._settings), True
        return worker


class SignatureFile(pytest.File):
    def __init__(self, *, suite: SignatureSuite, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._suite = suite

    def collect(self) -> Iterator[SignatureItem]:
        for number, signature in enumerate(read_signatures(self.path).signatures):
            name = f"{signature.op.removesuffix('.default')}[{number}]"
            yield SignatureItem.from_parent(self, name=name, signature=signature, suite=self._suite)


class SignatureItem(pytest.Item):
    fixturenames = ()  # many conftests assume that every item has this attribute

    def __init__(self, *, signature: Signature, suite: SignatureSuite, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._signature, self._suite = signature, suite

    def runtest(self) -> None:
        self._suite.run(self._signature)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
