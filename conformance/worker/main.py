"""The main loop of a worker process, which reads requests and writes replies as JSON lines."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from conformance.config.errors import ConfigError
from conformance.config.settings import Task, WorkerSettings
from conformance.model import Case, Mode, Reason
from conformance.system import host_work
from conformance.system.heap import Heap, lasting_objects
from conformance.system.processes import (
    REPLY,
    requests_until_closed,
    signal_on_parent_death,
    take_over_standard_streams,
)
from conformance.worker.in_process import InProcessWorker
from conformance.worker.protocol import NeedsFreshWorkerError, WorkerLostError


def main() -> None:
    requests, replies = take_over_standard_streams()
    # Importing and compiling make millions of objects. At the default threshold, garbage
    # collection would take a quarter of their time.
    gc.set_threshold(50_000)
    faulthandler.enable(all_threads=False)
    host_work.attach()
    if sys.platform == "linux":
        signal_on_parent_death(signal.SIGKILL)

    def send(reply: dict[str, Any]) -> None:
        sys.stdout.flush()
        replies.write(f"\n{REPLY}{json.dumps(reply)}\n")
        replies.flush()

    for reply in _serve(requests_until_closed(requests), send):
        send(reply)
    os._exit(0)  # a broken backend may hang or crash in its exit handlers


def _serve(
    requests: Iterator[Any], send: Callable[[dict[str, Any]], None]
) -> Iterator[dict[str, Any]]:
    """Open the device as the first request says, and then yield a reply to each request."""
    try:
        with lasting_objects():
            settings = WorkerSettings.model_validate(next(requests))
            worker = InProcessWorker(settings, heartbeat=lambda: send({"alive": True}))
    except ConfigError as error:
        yield {"refused": str(error)}
        return
    yield {"info": worker.info.plain()}
    heap = Heap()
    try:
        for request in requests:
            if request["job"] == "hand over":
                function, subject = request["subject"]
                pkgutil.resolve_name(function)(worker.device, subject, requests, send)
                return
            answer = _answer(worker, **request)
            # Freeing the tensors of an unusable device can abort, and the answer would be lost.
            grown = request["job"] == "run" and heap.has_grown(
                compiled=Mode(answer[0]["mode"]).is_compiled, can_collect=worker.is_healthy
            )
            yield {"answer": answer, "growing": heap.is_growing, "grown": grown}
    except WorkerLostError as lost:
        yield {"lost": str(lost), "reason": lost.reason}
    except NeedsFreshWorkerError:
        yield {"spent": True}
    except Exception:  # a bug in the kit must not be reported as a crash of the device
        yield {"lost": traceback.format_exc(), "reason": Reason.KIT_FAULT}


def _answer(worker: InProcessWorker, job: str, subject: Any) -> Any:
    if job == "run":
        task = Task.model_validate(subject)
        return [result.plain() for result in worker.run(task.cases, known=task.known)]
    if job == "load":
        from conformance.execution.check import check_of

        gc.collect()
        with lasting_objects(), host_work.in_progress():
            return check_of(Case.parse(subject)).name
    if job == "warm up":
        return worker.warm_up()
    if job == "check":
        return worker.is_healthy()
    return worker.call(job, subject)
