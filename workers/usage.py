"""The time and memory that a process uses, together with all its children.

The clock alone cannot tell a hang from a busy machine. So we look at the processes 20 times a
second. If all of them sleep, the time counts in full, as they are waiting for something of their
own. If one of them wants to run, only the processor time that they were given counts. A call that
needs 2 seconds, and gets a quarter of a core, thus uses 2 seconds of its allowance and not 8.
"""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

import psutil

# A process that is paused or starved for good still runs out of time, 10 times later.
_MOST_STRETCH = 10
# A sleeping process that polls now and then uses less than this share of a core.
_IDLE_SHARE = 0.05
# Listing a process's children takes a look at every process, so the list is kept for a while.
_LISTED_FOR, _LISTED_FOR_WHILE_QUIET = 1.0, 0.2
_ASLEEP = (psutil.STATUS_SLEEPING, psutil.STATUS_IDLE, psutil.STATUS_ZOMBIE)


class Usage(NamedTuple):
    memory: int = 0  # In bytes.
    cpu_seconds: float = 0  # Since the processes started.
    is_awake: bool = False  # One of them runs, waits for a core or a disk, or is paused.


class Family:
    """A process and its descendants."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._members: list[psutil.Process] = []
        self._listed_at = -_LISTED_FOR

    def usage(self, is_quiet: bool = False) -> Usage:
        """While the process `is_quiet`, new children are noticed sooner."""
        age = time.monotonic() - self._listed_at
        if age > (_LISTED_FOR_WHILE_QUIET if is_quiet else _LISTED_FOR):
            self._listed_at += age
            with suppress(psutil.Error):
                head = psutil.Process(self._pid)
                self._members = [head, *head.children(recursive=True)]
        memory, cpu_seconds, is_awake = 0, 0.0, False
        for member in self._members:
            with suppress(psutil.Error), member.oneshot():  # It may just have ended.
                memory += member.memory_info().rss
                cpu_seconds += sum(member.cpu_times()[:4])
                is_awake |= member.status() not in _ASLEEP
        return Usage(memory, cpu_seconds, is_awake)


class Stopwatch:
    """Counts the time of one wait.

    Each look at the worker adds a fixed time, so a pause of the whole run does not count.
    """

    def __init__(self, limit: float) -> None:
        self.limit, self.seconds, self.cpu_seconds = limit, 0.0, 0.0
        self._cpu_before: float | None = None
        # These two are of the second half of the wait. A call does some work before it deadlocks.
        self._late_cpu_seconds, self._was_awake_late = 0.0, False

    def count(self, seconds: float, usage: Usage) -> None:
        """`usage` is what was seen after a further `seconds` of silence."""
        before = usage.cpu_seconds if self._cpu_before is None else self._cpu_before
        used, self._cpu_before = max(usage.cpu_seconds - before, 0), usage.cpu_seconds
        self.cpu_seconds += used
        if usage.is_awake:
            seconds = min(max(used, seconds / _MOST_STRETCH), seconds)
        self.seconds += seconds
        if self.seconds > self.limit / 2:
            self._late_cpu_seconds += used
            self._was_awake_late |= usage.is_awake

    @property
    def is_up(self) -> bool:
        return self.seconds > self.limit

    @property
    def was_asleep(self) -> bool:
        is_idle = self._late_cpu_seconds <= _IDLE_SHARE * self.limit / 2
        return is_idle and not self._was_awake_late
