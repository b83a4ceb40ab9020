"""Calls in a process of their own: the libraries that read and run models crash on some."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

from poolcheck.models.child import serve
from poolcheck.workers.orphans import die_with
from poolcheck.workers.process import Allowance, Message, Overgrown, Process, Silent
from poolcheck.workers.starting import Spawned, can_fork

T = TypeVar("T")
MOST_MEMORY = 4 * 2**30


class OverLimit(ChildProcessError):
    """The call was stopped, which says nothing of the library."""


class Child:
    """It starts on the first call, and again after a call that has ended it.

    With `forks` it is a fork where that is safe, which saves the imports. Otherwise it is a new
    interpreter: `python`, or ours.
    """

    def __init__(
        self, python: str = "", forks: bool = False, most_memory: int = MOST_MEMORY
    ) -> None:
        self.python, self.most_memory, self.forks = python, most_memory, forks and can_fork()
        self._process: Process | None = None

    def call(self, work: Callable[[], T], seconds: float) -> T:
        """The result of `work`, or its `UsageError`, or `ChildProcessError` if it gives neither."""
        self._process = self._process or (_Fork() if self.forks else Spawned(serve, self.python))
        self._process.send(work)
        fact = self._process.wait(Allowance(seconds, self.most_memory))
        if isinstance(fact, Message):
            error, result = fact.content
            if error:
                raise error
            return result  # type: ignore[no-any-return]
        self.close()
        if isinstance(fact, Overgrown):
            raise OverLimit(f"it takes more than {self.most_memory / 2**30:.2g} GiB of memory")
        if isinstance(fact, Silent):
            raise OverLimit(f"it takes more than {seconds:.0f} s")
        raise ChildProcessError("the library crashes on it")

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()


class _Fork(Process):
    """A copy of this very process."""

    def __init__(self) -> None:
        requests, replies, output, parent = os.pipe(), os.pipe(), os.pipe(), os.getpid()
        if not (pid := os.fork()):
            try:
                die_with(parent, signal.SIGKILL)
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                for stream in 1, 2:  # The libraries log a model's names unescaped.
                    os.dup2(output[1], stream)
                serve(os.fdopen(requests[0], "rb"), os.fdopen(replies[1], "wb"), writes_files=False)
            finally:
                os._exit(0)
        for theirs in requests[0], replies[1], output[1]:
            os.close(theirs)
        self._child = psutil.Process(pid)
        ours = os.fdopen(requests[1], "wb"), os.fdopen(replies[0], "rb"), os.fdopen(output[0], "rb")
        super().__init__(pid, *ours)

    def status(self, seconds: float) -> int | None:
        with suppress(psutil.TimeoutExpired):
            return int(self._child.wait(seconds) or 0)
        return None

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._child.kill()
        self._child.wait()
        super().kill()
