"""The statuses of a case, and the one table that decides them.

The code that ends a case only says what happened, as a `Reason`. `STATUS_FOR` gives the status.
"""

from __future__ import annotations

from conformance.model.record import Word


class Status(Word):
    """What was observed, whatever a skip-list says."""

    PASS = "pass"
    DEVIATION = "deviation"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    ERROR = "error"


PASSING = (Status.PASS, Status.DEVIATION)
FAILING = (Status.FAIL, Status.CRASH, Status.TIMEOUT)


class Reason(Word):
    """Says why a case has its status."""

    WITHIN_BOUNDS = "within-bounds"
    RECORDED = "recorded"  # it differs from PyTorch's own devices, in what PyTorch leaves open
    DECLARED_DEVIATION = "declared-deviation"
    WRONG = "wrong"  # a wrong result, an exception or an undeclared fallback
    DEVIATION_REFUSED = "deviation-refused"  # under --conformance-exact
    WORKER_DIED = "worker-died"
    WORKER_HUNG = "worker-hung"
    DISCLAIMED = "disclaimed"
    LACKS_DTYPE = "lacks-dtype"
    LACKS_CAPABILITY = "lacks-capability"
    DEVICE_TOO_SMALL = "device-too-small"
    TOO_FEW_DEVICES = "too-few-devices"
    SKIP_LISTED = "skip-listed"
    NO_COMPILER = "no-compiler"
    DEVICE_GONE = "device-gone"
    OUT_OF_MEMORY = "out-of-memory"
    INTERRUPTED = "interrupted"
    NOTHING_JUDGED = "nothing-judged"
    KIT_FAULT = "kit-fault"


STATUS_FOR = {
    Reason.WITHIN_BOUNDS: Status.PASS,
    Reason.RECORDED: Status.PASS,
    Reason.DECLARED_DEVIATION: Status.DEVIATION,
    Reason.WRONG: Status.FAIL,
    Reason.DEVIATION_REFUSED: Status.FAIL,
    Reason.WORKER_DIED: Status.CRASH,
    Reason.WORKER_HUNG: Status.TIMEOUT,
    Reason.DISCLAIMED: Status.UNSUPPORTED,
    Reason.LACKS_DTYPE: Status.UNSUPPORTED,
    Reason.LACKS_CAPABILITY: Status.UNSUPPORTED,
    Reason.DEVICE_TOO_SMALL: Status.UNSUPPORTED,
    Reason.TOO_FEW_DEVICES: Status.UNSUPPORTED,
    Reason.SKIP_LISTED: Status.SKIPPED,
    Reason.NO_COMPILER: Status.SKIPPED,
    Reason.DEVICE_GONE: Status.SKIPPED,
    Reason.OUT_OF_MEMORY: Status.ERROR,
    Reason.INTERRUPTED: Status.ERROR,
    Reason.NOTHING_JUDGED: Status.ERROR,
    Reason.KIT_FAULT: Status.ERROR,
}


class Verdict(Word):
    """What a certificate concludes from the results."""

    NOT_CONFORMANT = "not-conformant"
    INCOMPLETE = "incomplete"
    WITH_EXCEPTIONS = "conformant-with-exceptions"
    CONFORMANT = "conformant"
