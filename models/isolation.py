"""Calls in a process of their own: the libraries that read and run models crash on some."""

from __future__ import annotations

import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import util
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

from poolcheck.errors import UsageError
from poolcheck.models.child import serve
from poolcheck.workers.wire import receive, send

T = TypeVar("T")
MOST_MEMORY = 4 * 2**30
_LOOK_EVERY = 0.2
_WALL_SECONDS_A_SECOND = 10  # A deadlock takes no processor time.
_PACKAGES = ("poolcheck", "poolcheck.adapters", "poolcheck.workers", "poolcheck.models")


class OverLimit(ChildProcessError):
    """The call was stopped, which says nothing of the library."""


class Child:
    """It starts on the first call, and again after a call that has ended it.

    With `forks` it is a fork where that is safe, which saves the imports. Otherwise it is a new
    interpreter: `python`, or ours.
    """

    def __init__(self, python: str = "", forks: bool = False, most_memory: int = 0) -> None:
        self.python, self.most_memory = python, most_memory or MOST_MEMORY
        self.forks = forks and sys.platform == "linux" and hasattr(os, "fork")
        self._process: Any = None

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def call(self, work: Callable[[], T], seconds: float) -> T:
        """The result of `work`, or its `UsageError`, or `ChildProcessError` if it gives neither.

        `seconds` is processor time, so that a busy machine refuses no model.
        """
        if not self._process:
            self._start()
        replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._exchange, args=(work, replies), daemon=True).start()
        try:
            error, result = self._awaited(replies, seconds)
        except BaseException:
            self.close()
            raise
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        if not self._process:
            return
        for process in self._family():
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        self._process = None
        for stream in self._requests, self._replies:
            with suppress(OSError):
                stream.close()
        self._scratch.cleanup()

    def _exchange(self, work: Callable[[], object], replies: queue.SimpleQueue[Any]) -> None:
        try:
            send(self._requests, work)
            replies.put(receive(self._replies))
        except (EOFError, OSError, ValueError):
            replies.put(None)
        except Exception as error:
            replies.put((error, None))

    def _awaited(self, replies: queue.SimpleQueue[Any], seconds: float) -> Any:
        spent, deadline = self._usage()[0], time.monotonic() + seconds * _WALL_SECONDS_A_SECOND
        while True:
            with suppress(queue.Empty):
                if reply := replies.get(timeout=_LOOK_EVERY):
                    return reply
                raise ChildProcessError("the library crashes on it")
            busy, memory = self._usage()
            if memory > self.most_memory:
                raise OverLimit(f"it takes more than {self.most_memory / 2**30:.2g} GiB of memory")
            if busy - spent > seconds or time.monotonic() > deadline:
                raise OverLimit(f"it takes more than {seconds:.0f} s")

    def _family(self) -> list[Any]:
        """With its children: a converter is one, and so is the interpreter of a Windows venv."""
        with suppress(psutil.Error):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def _usage(self) -> tuple[float, int]:
        seconds, memory = 0.0, 0
        for process in self._family():
            with suppress(psutil.Error):  # It has just ended.
                seconds += sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        return seconds, memory

    def _start(self) -> None:
        # A killed process cannot tidy up, so its temporary files go where we can.
        self._scratch = tempfile.TemporaryDirectory(prefix="poolcheck-", ignore_cleanup_errors=True)
        self._requests, self._replies = self._fork() if self.forks else self._spawn()

    def _fork(self) -> tuple[IO[bytes], IO[bytes]]:
        (requests, to_child), (from_child, replies), parent = os.pipe(), os.pipe(), os.getpid()
        if not (pid := os.fork()):
            try:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                serve(
                    os.fdopen(requests, "rb"), os.fdopen(replies, "wb"), parent, self._scratch.name
                )
            finally:
                os._exit(0)
        os.close(requests)
        os.close(replies)
        self._process = psutil.Process(pid)
        return os.fdopen(to_child, "wb"), os.fdopen(from_child, "rb")

    def _spawn(self) -> tuple[IO[bytes], IO[bytes]]:
        found = [util.find_spec(name) for name in _PACKAGES]
        packages = [f"{each.name}={each.origin}" for each in found if each]
        script = Path(__file__).with_name("boot.py")
        try:
            self._process = process = psutil.Popen(
                [
                    self.python or sys.executable,
                    script,
                    str(os.getpid()),
                    self._scratch.name,
                    *packages,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                start_new_session=True,  # Ctrl-C would pass for a crash.
            )
        except OSError as error:
            raise UsageError(f"a process cannot be started: {error}") from None
        return process.stdin, process.stdout
