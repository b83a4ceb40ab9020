"""One backend's worker: it is sent calls, and each comes back as a fact.

A fact is an `Answer`, which may be a crash, or the `Silent` of a worker that gave none in its
time. Whether that is the backend's fault is for the runner to say. So nothing here knows of huge
arguments, pins or what a dialect allows. The worker only sorts exceptions into refusals,
unsupported cases and our own faults, since only it has the traceback.
"""

from __future__ import annotations

import ctypes
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from poolcheck.errors import UsageError
from poolcheck.workers.backend import Backend
from poolcheck.workers.process import (
    Allowance,
    Exited,
    Message,
    Overgrown,
    Process,
    Silent,
    Stopped,
)
from poolcheck.workers.wire import Answer, Item

_SIGNALS_OF_ULIMIT = ("SIGXFSZ", "SIGXCPU")


class Pulse(ctypes.Structure):
    """What all the processes of a run share: the order to stop, and figures for the progress."""

    _fields_ = (
        ("stop", ctypes.c_bool),
        ("answers", ctypes.c_int64),
        # The first call of a worker may import or compile, so it says nothing of a case's cost.
        ("later_answers", ctypes.c_int64),
        ("later_seconds", ctypes.c_double),
    )


class Session:
    """It has one worker at a time, and starts a new one when it is asked after a death."""

    pulse = Pulse()

    def __init__(self, backend: Backend, deadline: float | None = None) -> None:
        self.backend, self.deadline = backend, deadline
        self.slowest_answer: float | None = None  # In seconds. None until one has come.
        self.reached = Counter[str]()  # See `Adapter.overrides`.
        self._worker: Process | None = None
        self._has_answered = False

    @property
    def is_alive(self) -> bool:
        return self._worker is not None

    def memory(self) -> int:
        """What the worker holds now, in bytes."""
        return self._worker.family.usage().memory if self._worker else 0

    def kill(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()

    def call(self, items: Sequence[Item], allowance: Allowance) -> Iterator[Answer | Silent]:
        """A fact for each item, as it comes. If the worker dies, that is the last one."""
        if self._is_stopped():
            raise Stopped
        if not self._worker:
            self._worker, self._has_answered = self.backend.new_worker(), False
        worker = self._worker
        worker.send(items, len(items))
        for _ in items:
            event = self._wait(worker, allowance)
            self.pulse.answers += 1
            if not isinstance(event, Message) or event.content[0] != "answer":
                yield self._death(worker, event)
                return
            self.slowest_answer = max(self.slowest_answer or 0, worker.last_wait)
            if self._has_answered:
                self.pulse.later_answers += 1
                self.pulse.later_seconds += worker.last_wait
            self._has_answered = True
            yield Answer(*event.content[1])

    def retire(self, allowance: Allowance) -> Answer | Silent | None:
        """Let the worker exit. Returns None if it does so cleanly."""
        if not (worker := self._worker):
            return None
        worker.send(None)
        event = self._wait(worker, allowance)
        if not isinstance(event, Message) or event.content[0] != "done":
            return self._death(worker, event)
        self._wait(worker, allowance)  # It may still be writing what a coverage tool has counted.
        self.kill()
        return None

    def _is_stopped(self) -> bool:
        return bool(self.pulse.stop or (self.deadline and time.time() > self.deadline))

    def _wait(self, worker: Process, allowance: Allowance) -> Message | Exited | Silent | Overgrown:
        while True:
            event = worker.wait(allowance, self._is_stopped)
            if not isinstance(event, Message) or event.content[0] != "reached":
                return event
            self.reached.update(event.content[1])

    def _death(
        self, worker: Process, event: Message | Exited | Silent | Overgrown
    ) -> Answer | Silent:
        self.kill()
        if isinstance(event, Silent):
            return event
        if isinstance(event, Overgrown):
            return Answer("out of memory", "it kept taking memory, and was stopped")
        kind, text = event.content if isinstance(event, Message) else ("exit", str(event))
        if kind == "error" or text.endswith(_SIGNALS_OF_ULIMIT):
            raise UsageError(f"backend {self.backend.spec.text!r} cannot be judged: {text}")
        if kind == "exit":
            text += worker.last_words()
        return Answer("crash", text)
