"""Supports pytest-xdist.

Settings and device information go over xdist's channels, never through files, since a worker may be
on another host.
"""

from __future__ import annotations

from functools import cached_property
from itertools import chain
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from conformance.config.batches import batch_of
from conformance.config.errors import ConfigError
from conformance.config.settings import RunSettings, WorkerInfo
from conformance.model import Case, encodable
from conformance.pytest_plugin.collection import Announce, usage_errors
from conformance.pytest_plugin.recorder import Recorder
from conformance.pytest_plugin.supervised.plugin import AnnounceFiles, Collected
from conformance.pytest_plugin.supervised.scheduling import FileQueues


class BatchScheduling(LoadScopeScheduling):  # type: ignore[misc]
    """Sends each xdist worker whole batches, so that their cases can share a graph.

    For each item, xdist's own scheduler searches the collection and counts every item that the
    worker has ever had. This one keeps an index and only the pending items, so no step slows down
    as the suite grows.
    """

    def __init__(self, config: pytest.Config, log: Any, files: FileQueues) -> None:
        super().__init__(config, log)
        self._files = files

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The index of each item. xdist has checked that all workers collected the same list."""
        return {nodeid: position for position, nodeid in enumerate(self.collection)}

    @cached_property
    def _units(self) -> dict[str, str]:
        """The unit of each supervised test."""
        return self._files.split(self.collection, len(self.nodes))

    def _split_scope(self, nodeid: str) -> str:
        case = Case.from_id(nodeid)
        if case:
            return batch_of(case)
        return self._units.get(nodeid) or super()._split_scope(nodeid)

    def _pending_of(self, workload: dict[str, dict[str, bool]]) -> int:
        return sum(map(len, workload.values()))

    def _assign_work_unit(self, node: Any) -> None:
        scope: str | None = next(iter(self.workqueue))
        if scope in self._units:
            others = (each for each in self.workqueue if each not in self._units)
            scope = self._files.next_unit(node) or next(others, None)
        if scope is None:
            node.shutdown()
            return
        unit = self.workqueue.pop(scope)
        self.assigned_work.setdefault(node, {})[scope] = unit
        node.send_runtest_some([self._positions[nodeid] for nodeid in unit])

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._remove_pending(node, self.collection[item_index])
        self._files.note(self.collection[item_index], duration)
        self._reschedule(node)

    def remove_node(self, node: Any) -> str | None:
        """Drop a dead worker. xdist reports the item that it was running, so do not requeue it."""
        running = next(chain.from_iterable(self.assigned_work[node].values()), None)
        if running:
            self._remove_pending(node, running)
        unfinished = [scope for scope in self.assigned_work[node] if scope in self._units]
        self._files.remove_worker(node, unfinished)
        super().remove_node(node)
        return running

    def _remove_pending(self, node: Any, nodeid: str) -> None:
        workload, scope = self.assigned_work[node], self._split_scope(nodeid)
        del workload[scope][nodeid]
        if not workload[scope]:
            del workload[scope]


class Controller:
    """The plugin of xdist's controller, which configures the workers and hears from them."""

    def __init__(self, config: pytest.Config, recorder: Recorder) -> None:
        if config.option.dist == "each":
            raise pytest.UsageError(
                "--dist=each would give a case several results; use --dist=load"
            )
        config.option.loadscopereorder = False
        # By default xdist soon stops replacing dead workers, and their cases never run.
        config.option.maxworkerrestart = config.option.maxworkerrestart or "1000"
        self._recorder = recorder
        self._files = FileQueues()
        self._channels: dict[Any, Any] = {}
        self._hosts: dict[str, list[Any]] = {}

    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        for spec in specs:
            self._hosts.setdefault(_host(spec), []).append(spec)

    def pytest_configure_node(self, node: Any) -> None:
        spec, settings = node.gateway.spec, self._recorder.settings
        neighbours = self._hosts[_host(spec)]
        # The replacement of a dead worker reuses its spec, under a new id.
        local_rank = next((n for n, each in enumerate(neighbours) if each.id == spec.id), 0)
        worker = settings.worker.model_copy(
            update={"local_rank": local_rank, "local_size": len(neighbours)}
        )
        self._channels[node] = node.gateway.newchannel()
        node.workerinput["conformance"] = (
            settings.model_copy(update={"worker": worker}).to_json(),
            self._channels[node],
        )

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> BatchScheduling:
        return BatchScheduling(config, log, self._files)

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        channel = self._channels.pop(node)
        info, refusal = channel.receive(timeout=60)
        with usage_errors():
            self._recorder.begin(
                WorkerInfo.model_validate_json(info) if info else ConfigError(refusal)
            )
        collected = Collected.model_validate_json(channel.receive(timeout=60))
        self._recorder.plan_tests(collected)
        self._files.add_worker(node, collected.files, collected.open_file)


def worker_settings(config: pytest.Config) -> tuple[RunSettings, Announce, AnnounceFiles]:
    """Return an xdist worker's settings, and the functions that report back to the controller."""
    settings, channel = config.workerinput["conformance"]  # type: ignore[attr-defined]

    def announce(info: WorkerInfo | ConfigError) -> None:
        if isinstance(info, WorkerInfo):
            channel.send((info.to_json(), ""))
        else:
            channel.send(("", encodable(str(info))))

    def announce_files(collected: Collected) -> None:
        channel.send(collected.to_json())

    return RunSettings.model_validate_json(settings), announce, announce_files


def _host(spec: Any) -> str:
    address = spec.via or spec.ssh or (spec.socket or "").rpartition(":")[0]
    return str(address)
