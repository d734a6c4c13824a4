"""The parts of speed.py that need the device in their own process: `loops.py DEVICE JOB [FILE]`."""

from __future__ import annotations

import gc
import json
import sys
import time
import warnings
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.config.skiplist import SkipLists, read_waivers
from conformance.devices.call import Call, DeviceError
from conformance.devices.prefilter import chunk_size, chunk_starts
from conformance.execution.check import check_of
from conformance.execution.sample_source import SampleSource
from conformance.model import Case
from conformance.numerics.approx import documented
from conformance.programs.trial import Trials
from conformance.runner.pool import WorkerPool
from conformance.runner.supervisor import Supervisor
from conformance.worker.in_process import InProcessWorker, start_device

ONE_GROUP_IN = 24


def bare(settings: WorkerSettings, calls: str) -> None:
    """Makes each call and compares it with its reference: no pytest, supervisor or report.

    The file gives each case's id with the number of its calls to make, or null for all.
    """
    device = start_device(settings)
    for case_id, count in json.loads(Path(calls).read_text()).items():
        case = Case.parse(case_id)
        check = check_of(case)
        if not isinstance(check, SampleSource):  # a scenario has no samples to replay
            continue
        for sample in islice(check.samples(case, settings.profile.device_type), count):
            with suppress(DeviceError):
                call = Call(sample, device.torch_device)
                outputs = call.outputs(call.make())
                for expected, output in zip(
                    documented(sample.expectation()), outputs, strict=False
                ):
                    if expected.value.shape == output.values.shape:
                        expected.compare(output.values)


def compiled(settings: WorkerSettings, shared: bool) -> None:
    """A fixed share of the full level's groups, once the compiler has started."""
    worker = InProcessWorker(settings.model_copy(update={"level": "full"}))
    waivers = SkipLists(read_waivers(settings.profile), worker.info.environment)
    # The supervisor confirms a failure in a graph of its own.
    supervisor = Supervisor(WorkerPool(worker, None), waivers.attach_expectation)
    groups = defaultdict(list)
    for case in worker.info.cases:
        if case.mode != "eager":
            groups[worker.info.groups[case.id]].append(case)
    lots = list(groups.values())[::ONE_GROUP_IN]
    lots = lots if shared else [[case] for lot in lots for case in lot]
    worker.warm_up()
    start = time.perf_counter()
    statuses = {result.id: result.status for lot in lots for result in supervisor.run(lot)}
    print(json.dumps([time.perf_counter() - start, len(lots), statuses]))


def programs_alone(settings: WorkerSettings, results: str) -> None:
    """Generates, compiles and judges each program of a fuzzing report, and shrinks none."""
    trials = Trials(start_device(settings), heartbeat=lambda: None)
    start = time.perf_counter()
    for line in Path(results).read_text().splitlines():
        case = Case.parse(json.loads(line)["id"])
        trials.fault(check_of(case).program(case))
    print(time.perf_counter() - start)


def sweep(settings: WorkerSettings) -> None:
    worker = InProcessWorker(settings)
    case = Case("sweeps.every_float32", "exp", "float32", "eager")
    check_of(case)
    if worker.device.torch_device.type != "cpu":  # the first use of a kernel loads it
        worker.run([case])
    start = time.perf_counter()
    (result,) = worker.run([case])
    assert result.sweep is not None, result.message
    print(time.perf_counter() - start)


def bare_sweep(settings: WorkerSettings) -> None:
    """The largest relative error, with no care for special values, and no host."""
    place = start_device(settings).torch_device
    size = chunk_size(place)
    offsets = torch.arange(size, dtype=torch.int32, device=place)
    for starts in (chunk_starts(size)[:1], chunk_starts(size)):
        start, worst = time.perf_counter(), torch.zeros((), device=place)
        for bits in starts:
            x = (offsets + bits).view(torch.float32)
            true = x.double().exp()
            worst = worst.fmax(((x.exp() - true) / true).abs().max())
        worst.item()
    print(time.perf_counter() - start)


JOBS = {
    "bare": bare,
    "shared": partial(compiled, shared=True),
    "alone": partial(compiled, shared=False),
    "programs-alone": programs_alone,
    "sweep": sweep,
    "bare-sweep": bare_sweep,
}

if __name__ == "__main__":
    device, job, *rest = sys.argv[1:]
    gc.set_threshold(50_000)  # as in a worker
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    JOBS[job](WorkerSettings(profile=load_profile(device), supervised=False), *rest)
