"""A child process as its parent sees it: messages go in, and facts come out.

A library under test may crash, hang or take all memory, so it always runs in a child. `wait`
watches that child and says what happened, and leaves it to the caller what that means. Suppose a
kernel deadlocks, and it is allowed 10 seconds. Then `wait` returns
`Silent(seconds=10, cpu_seconds=0.01, was_asleep=True)`.
"""

from __future__ import annotations

import io
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from poolcheck.workers.usage import Family, Stopwatch
from poolcheck.workers.wire import receive, send

LOOK_EVERY = 0.05  # In seconds.
# With more replies than this still to come, the reader lets them gather in the pipe.
_MANY_REPLIES = 24
_FROM_THE_ALLOCATOR = "poolcheck: "
_CLOSED = object()


class Allowance(NamedTuple):
    """What a process may use before its next message."""

    seconds: float  # Time in which it waits for a free core hardly counts.
    memory: float  # In bytes, with that of its children.


class Message(NamedTuple):
    content: Any


class Exited(NamedTuple):
    status: int  # A signal's number, negated, if that ended it.

    def __str__(self) -> str:
        if self.status < 0:
            with suppress(ValueError):
                return f"killed by {signal.Signals(-self.status).name}"
        return f"exited with status {self.status}"


class Silent(NamedTuple):
    """It has used up its time."""

    seconds: float
    cpu_seconds: float
    was_asleep: bool  # With all its children, and not busy, starved or paused.


class Overgrown(NamedTuple):
    """It has taken more memory than it may."""

    memory: int


class Stopped(Exception):
    """The wait was given up, because the run's time is over or it was interrupted."""

    def __init__(self, silent_for: float = 0) -> None:
        self.silent_for = silent_for  # How long the process had kept us waiting, in seconds.


class Process:
    """Threads read the pipes, as that is the one way to wait on them that every system has."""

    def __init__(
        self, pid: int, requests: IO[bytes], replies: IO[bytes], output: IO[bytes]
    ) -> None:
        self.family = Family(pid)
        self.last_wait = 0.0  # How long the last message took to come, in seconds.
        self._requests, self._replies, self._output = requests, replies, output
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._readers: list[threading.Thread] = []
        self._tail, self._replies_due = b"", 0
        self._next_look = time.monotonic() + LOOK_EVERY

    def send(self, message: object, replies_due: int = 0) -> None:
        self._replies_due = replies_due
        with suppress(OSError):  # It has died, which `wait` will tell.
            send(self._requests, message)

    def wait(
        self, allowance: Allowance, is_stopped: Callable[[], bool] = lambda: False
    ) -> Message | Exited | Silent | Overgrown:
        """What happens next. It raises `Stopped` as soon as `is_stopped` returns true."""
        watch = Stopwatch(allowance.seconds)
        while not is_stopped():
            event = self._next_event()
            # A leak grows between quick answers too, so memory is looked at by the clock.
            if event is None or time.monotonic() > self._next_look:
                usage = self.family.usage(is_quiet=event is None)
                self._next_look = time.monotonic() + LOOK_EVERY
                if usage.memory > allowance.memory:
                    return Overgrown(usage.memory)
            if event is not None:
                self.last_wait = watch.seconds
                return event
            watch.count(LOOK_EVERY, usage)
            if watch.is_up:
                return Silent(allowance.seconds, watch.cpu_seconds, watch.was_asleep)
        raise Stopped(watch.seconds)

    def _next_event(self) -> Message | Exited | None:
        """None if nothing happens before the next look."""
        if not self._readers:  # Not sooner: the runner forks its jobs while backends load.
            for reader in self._read_replies, self._read_output:
                self._readers.append(threading.Thread(target=reader, daemon=True))
                self._readers[-1].start()
        try:
            content = self._messages.get(timeout=LOOK_EVERY)
        except queue.Empty:
            return None
        if content is not _CLOSED:
            return Message(content)
        if (status := self.status(LOOK_EVERY)) is None:
            self._messages.put(_CLOSED)
            return None
        self._readers[1].join(0.5)  # Its last words may still be in the pipe.
        return Exited(status)

    def _read_replies(self) -> None:
        pipe = _GatheringPipe(self._replies.fileno(), lambda: self._replies_due > _MANY_REPLIES)
        # Whatever goes wrong here, no more replies will come.
        with self._replies, io.BufferedReader(pipe, 2**16) as replies, suppress(Exception):
            while True:
                self._messages.put(receive(replies))
                self._replies_due -= 1
        self._messages.put(_CLOSED)

    def _read_output(self) -> None:
        with self._output as output, suppress(OSError):
            while chunk := os.read(output.fileno(), 2**16):
                self._tail = (self._tail + chunk)[-(2**16) :]
                if len(chunk) < 4096:  # To wake for each line of a chatty backend would be slow.
                    time.sleep(0.001)

    def output(self) -> str:
        """The end of what it has printed."""
        return self._tail.decode(errors="replace")

    def last_words(self) -> str:
        """The last line that it printed, in a form that can follow how it ended."""
        line = self.output().strip().rpartition("\n")[2]
        if line.startswith(_FROM_THE_ALLOCATOR):
            return f": {line.removeprefix(_FROM_THE_ALLOCATOR)}"
        return f"; its last output: {line[:200]}" if line else ""

    def status(self, seconds: float) -> int | None:
        """Its exit status, or None if it has not ended within that time."""
        raise NotImplementedError

    def kill(self) -> None:
        # The readers close their own pipes.
        unread = () if self._readers else (self._replies, self._output)
        for pipe in self._requests, *unread:
            with suppress(OSError):
                pipe.close()


class _GatheringPipe(io.RawIOBase):
    """Lets replies gather while many are due, as waking for each costs more than computing it."""

    def __init__(self, pipe: int, can_wait: Callable[[], bool]) -> None:
        self._file, self._can_wait, self._ran_dry = io.FileIO(pipe, closefd=False), can_wait, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._ran_dry and self._can_wait():
            time.sleep(0.004)
        size = self._file.readinto(buffer) or 0
        self._ran_dry = size < 2**14
        return size
