"""Three quick cases for tests that crash or hang a worker, and ways to watch its process."""

import time
from pathlib import Path

CASES = ("-k", "eager and scales and float32 and (addcmul or addcdiv or reciprocal)")
ADDCMUL, ADDCDIV, RECIPROCAL = (
    f"arithmetic::scales[{op}-float32-eager]" for op in ("addcmul", "addcdiv", "reciprocal")
)


def message(run, case):
    return next(result["message"] for result in run.results if result["id"] == case)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
