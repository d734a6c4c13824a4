"""Handles signals within a block, so that a cancelled or interrupted run ends with its report."""

from __future__ import annotations

import itertools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


def sigterm_as_interrupt() -> AbstractContextManager[None]:
    """Within the block, have SIGTERM raise KeyboardInterrupt. CI systems cancel a job with it."""
    return handling_signals(signal.default_int_handler, signal.SIGTERM)


def first_interrupt_ignored() -> AbstractContextManager[None]:
    """Let a short block finish in spite of one Ctrl-C or SIGTERM. A second one interrupts it."""
    count = itertools.count()

    def handle(*_: object) -> None:
        if next(count):
            raise KeyboardInterrupt

    return handling_signals(handle, signal.SIGINT, signal.SIGTERM)


@contextmanager
def handling_signals(handler: Callable[..., object], *signals: signal.Signals) -> Iterator[None]:
    """Within the block, have `handler` take these signals."""
    if threading.current_thread() is not threading.main_thread():  # only that one may set a handler
        yield
        return
    before = {each: signal.signal(each, handler) for each in signals}
    try:
        yield
    finally:
        for each, earlier in before.items():
            signal.signal(each, earlier)
