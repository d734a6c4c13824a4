"""Streams, events and graphs, as queues of Python functions."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

Work = Callable[[], object]
_STREAMS: list["Stream"] = []
_THREAD = threading.local()


@dataclass(frozen=True)
class Point:
    """The point in a stream at which it has finished this many pieces of work."""

    stream: "Stream"
    count: int

    def is_reached(self) -> bool:
        return self.stream.finished >= self.count

    def reach(self) -> None:
        while not self.is_reached():
            self.stream.step()

    def poll(self) -> bool:
        """Let a little time pass, so that a host that keeps asking sees the work end."""
        if not self.is_reached():
            self.stream.step()
        return self.is_reached()


class Stream:
    def __init__(self, device=None, priority: int = 0) -> None:
        self.queue: deque[Work] = deque()
        self.finished = 0
        self.captured: list[Work] | None = None  # a graph's work, while one is being captured
        self._outer: list[Stream] = []
        _STREAMS.append(self)

    def __enter__(self) -> "Stream":
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_) -> None:
        set_stream(self._outer.pop())

    @property
    def defers(self) -> bool:
        return bool(self.queue) or self.captured is not None

    def submit(self, work: Work) -> None:
        if self.captured is not None:
            self.captured.append(work)
        elif self.queue:
            self.queue.append(work)
        else:
            work()

    def step(self) -> None:
        self.queue.popleft()()
        self.finished += 1

    def end(self) -> Point:
        return Point(self, self.finished + len(self.queue))

    def follow(self, point: Point) -> None:
        if not point.is_reached():
            self.queue.append(point.reach)

    def query(self) -> bool:
        return self.end().poll()

    def synchronize(self) -> None:
        self.end().reach()

    def wait_stream(self, stream: "Stream") -> None:
        self.follow(stream.end())

    def wait_event(self, event: "Event") -> None:
        self.follow(event.point)

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event


_DEFAULT = Stream()


class Event:
    def __init__(self, device=None, *, enable_timing: bool = False) -> None:
        self.point = Point(_DEFAULT, 0)
        self._is_timed = enable_timing
        self._seconds = 0.0

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        stream.submit(lambda: setattr(self, "_seconds", time.perf_counter()))
        self.point = stream.end()

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current_stream()).follow(self.point)

    def query(self) -> bool:
        return self.point.poll()

    def synchronize(self) -> None:
        self.point.reach()

    def elapsed_time(self, end: "Event") -> float:
        if not (self._is_timed and end._is_timed):
            raise ValueError("both events must be made with enable_timing=True")
        return 1000 * (end._seconds - self._seconds)


class Graph:
    def __init__(self) -> None:
        self._work: list[Work] = []

    def capture_begin(self) -> None:
        current_stream().captured = self._work

    def capture_end(self) -> None:
        current_stream().captured = None

    def replay(self) -> None:
        for work in self._work:
            current_stream().submit(work)

    def reset(self) -> None:
        self._work = []


def current_stream(device=None) -> Stream:
    return getattr(_THREAD, "stream", _DEFAULT)


def set_stream(stream: Stream) -> None:
    _THREAD.stream = stream


def synchronize(device=None) -> None:
    for stream in _STREAMS:
        stream.end().reach()
