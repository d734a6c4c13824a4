"""Runs the witness of each known defect, and says which are live in the installed torch.

    python benchmarks/findings.py [DEVICE] [WORD...]

Words choose the defects by their names. Those with no repeatable answer run only if chosen, since
they may crash or fill the memory. `other` is neither the right answer nor the recorded wrong one.
The exit code is 1 if any witness ends as `other` or `not run`.
"""

import sys

from conformance.config.defects import Defect, defects
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import Answer
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import WorkerLostError


def state_of(defect: Defect, answer: Answer) -> str:
    if defect.is_fixed(answer):
        return "right"
    return "live" if defect.is_live(answer) or not defect.is_deterministic else "other"


def main(device: str = "cpu", *words: str) -> int:
    worker, discrepancies = None, 0
    for name, defect in defects().items():
        if not (any(word in name for word in words) if words else defect.is_deterministic):
            continue
        worker = worker or WorkerProcess(WorkerSettings(profile=load_profile(device)))
        try:
            reply = worker.call("conformance.worker.witness:run_witness", (name, False))
        except WorkerLostError as lost:
            reply = {"answer": {"raised": str(lost)}}
        answer = Answer.model_validate(reply.get("answer") or {"raised": reply["trouble"]})
        state = "not run" if "trouble" in reply else state_of(defect, answer)
        print(f"{state:8}{name}: {' '.join(answer.raised.split()) or answer.values}", flush=True)
        discrepancies += state in ("other", "not run")
        if not (reply.get("healthy") and defect.is_deterministic):
            worker.stop()
            worker = None
    return 1 if discrepancies else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
