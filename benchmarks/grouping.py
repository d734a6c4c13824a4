"""Prints the seconds that it takes to group so many failures by cause: `grouping.py FAILURES`."""

import random
import sys
import time

from reports import made_up_run

from conformance.certificate.causes import causes
from conformance.model import Condition, Diagnosis, Result, Status, Symptom

TRIES = 5


def measure(size: int) -> float:
    """Give the failures one kernel for every 25 of them, and up to three conditions at random."""
    run, passes = made_up_run(size)
    dice, symptom = random.Random(0), Symptom(kind="value")

    def failure(result: Result) -> Result:
        conditions = dice.sample([each.value for each in Condition], dice.randrange(4))
        found = Diagnosis(kernel=f"kernel{dice.randrange(size // 25)}", conditions=conditions)
        return Result.of(result.case, Status.FAIL, "wrong", symptom=symptom, diagnosis=found)

    failures, times = [*map(failure, passes)], []
    for _ in range(TRIES):
        start = time.process_time()
        causes(run, failures)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    print(measure(int(sys.argv[1])))
