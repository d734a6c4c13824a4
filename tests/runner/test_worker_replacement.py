"""A worker that uses too much memory or has lost its device is replaced, and no case is blamed."""

from unittest.mock import Mock

import pytest

from conformance.config.errors import ConfigError
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import Case, Reason, Result, Status
from conformance.runner import capacity
from conformance.runner.pool import WorkerPool
from conformance.runner.spare_worker import SpareWorker
from conformance.runner.supervisor import Supervisor
from conformance.system import machine
from conformance.worker.protocol import WorkerLostError

CASES = [f"max_norm::epsilon[renorm-float{bits}-eager]" for bits in (16, 32, 64)]
EXP = Case("unary.x", "exp", "float32", "eager")
# In float16 the worker comes near its limit. In float32 it waits for its successor, which then
# dies, and passes the limit.
SWELLING = """
import os, pathlib, signal, time, torch
from conformance.system.machine import own_memory

def start():
    log, renorm, kept = pathlib.Path("started"), torch.renorm, {}
    with log.open("a") as file:
        print(os.getpid(), file=file)

    def swelling(x, *args, **kwargs):
        if x.dtype is torch.float16 and x.dtype not in kept:
            kept[x.dtype] = b"x" * (1000 * 2**20 - own_memory())
        if x.dtype is torch.float32 and x.dtype not in kept:
            while len(started := log.read_text().split()) < 2:
                time.sleep(0.05)
            os.kill(int(started[1]), signal.SIGKILL)
            kept[x.dtype] = b"x" * 2**29
        return renorm(x, *args, **kwargs)

    torch.renorm = swelling
"""


def worker(**traits):
    def run(cases, *options):
        return [Result.of(case, Status.PASS) for case in cases]

    return Mock(**{"run.side_effect": run, "is_growing": True, "has_grown": False} | traits)


def supervisor_of(first, start, start_spare=None):
    return Supervisor(WorkerPool(first, start, start_spare and SpareWorker(start_spare)))


@pytest.mark.slow
def test_a_worker_that_has_grown_is_replaced_between_two_cases(kit):
    log = kit.folder() / "leaks"
    troubles = "leaks@renorm@float32,leaks@renorm@float64"
    run = kit.eager_sim(*CASES, env={"SIM_TROUBLES": troubles, "SIM_MARKER": str(log)})
    assert (run.code, [*run.statuses]) == (0, CASES)
    assert len(log.read_text().split()) == 2


@pytest.mark.skipif(
    machine.processors() < 2 or machine.memory() < 2**32, reason="no room for a successor"
)
def test_a_successor_starts_early_and_its_death_is_no_case_s(kit):
    cwd = kit.folder()
    (cwd / "acme.py").write_text(SWELLING)
    (cwd / "acme.yaml").write_text("schema: 1\nname: acme\nextends: cpu\nsetup: acme:start\n")
    run = kit.run("--device=acme", "--conformance-profile=acme.yaml", *CASES, cwd=cwd)
    assert (run.code, [*run.statuses]) == (0, CASES)
    assert len((cwd / "started").read_text().split()) == 3


@pytest.mark.parametrize(
    "trouble", [{}, {"join.side_effect": ConfigError("busy")}, {"is_healthy.return_value": False}]
)
def test_a_successor_takes_over_if_it_works(trouble):
    successor, fresh = worker(**trouble), worker()
    supervisor = supervisor_of(worker(has_grown=True), lambda: fresh, lambda: successor)
    assert [supervisor.run([EXP])[0].status for _ in range(2)] == [Status.PASS] * 2
    assert (successor.run.called, fresh.run.called) == (not trouble, bool(trouble))
    assert successor.stop.called == bool(trouble)


def test_a_successor_that_cannot_be_spawned_costs_no_result():
    spawn = Mock(side_effect=BlockingIOError)
    supervisor = supervisor_of(worker(), worker, spawn)
    assert [supervisor.run([EXP])[0].status for _ in range(2)] == [Status.PASS] * 2
    spawn.assert_called_once()


def test_a_huge_case_has_the_memory_to_itself():
    spawn = Mock()
    supervisor = supervisor_of(worker(), worker, spawn)
    supervisor.run([EXP])
    supervisor.run([Case("huge.over_31_bits", "neg", "int8", "eager")])
    spawn.assert_called_once()
    spawn.return_value.stop.assert_called_once()


@pytest.mark.parametrize(
    ("name", "local_size", "admitted"),
    [("cuda", 1, True), ("cuda", 3, False), ("npu", 1, False), ("npu", 2, True)],
)
def test_a_successor_needs_room_and_a_device_that_is_shared(
    name, local_size, admitted, monkeypatch
):
    monkeypatch.setattr(machine, "processors", lambda: 4)
    monkeypatch.setattr(machine, "memory", lambda: 2**36)
    settings = WorkerSettings(profile=load_profile(name), local_size=local_size)
    assert capacity.has_room_for_spares(settings, Mock(memory=None)) is admitted


def test_a_crash_that_resets_the_device_makes_no_case_flaky():
    resets = []

    def start():
        def run(cases, *_):
            if len(resets) > seen:
                raise WorkerLostError(Reason.WRONG, "the context is lost")
            if any(case.op == "crashes" for case in cases):
                resets.append(cases)
                raise WorkerLostError(Reason.WORKER_DIED, "the device was reset")
            return [Result.of(c, Status.FAIL if c.op == "wrong" else Status.PASS) for c in cases]

        seen = len(resets)
        health = {"is_healthy.side_effect": lambda: len(resets) == seen}
        return worker(**{"run.side_effect": run}, **health)

    supervisor = supervisor_of(start(), start)
    lots = [["wrong"], ["crashes"], ["crashes", "right"], ["right"]]
    results = [
        result
        for ops in lots
        for result in supervisor.run([Case("unary.x", op, "float32", "compiled") for op in ops])
    ]
    assert [result.status for result in results] == ["fail", "crash", "crash", "pass", "pass"]
    assert not any(result.flaky for result in results)
