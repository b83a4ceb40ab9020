"""Answers from a backend, whatever it does to its workers on the way."""

from __future__ import annotations

import ctypes
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from poolcheck import geometry, sparse
from poolcheck.case import Case
from poolcheck.errors import Unsupported, UsageError
from poolcheck.features import features
from poolcheck.oracles import feed
from poolcheck.validity import validity
from poolcheck.widths import HUGE
from poolcheck.workers.backend import Backend
from poolcheck.workers.calling import Item
from poolcheck.workers.process import Process, describe_exit
from poolcheck.workers.wire import DEATHS, Answer, pack

BRIEF_WAIT = 1 / 20  # As a share of the timeout.
_SHORTEST_WAIT = 0.25  # A busy machine may keep a process waiting for less.
_TIMES_THE_LONGEST = 3
_CASES_A_REQUEST = 250
_LARGE = 200_000  # A case with more work than this gets a request, and so a time limit, of its own.
_SECONDS_A_TAP = 2e-5  # A naive loop in Python over a large case is no hang.
_SPARE_MEMORY = 2**30 * 3 // 2
_BYTES_A_TAP = 400
# With so many times more taps in its padding than in its input, a naive loop is not waited for.
_MOSTLY_PADDING, _LONG_LOOP = 100, 2**20
_SPARE_MEMORY_IF_HUGE = 2**27  # Where to run out of it is no failure.
_LOOK_EVERY = 0.05
_KILLED = "killed by SIGKILL"


class Stopped(Exception):
    """The run's time is up, or it was interrupted."""


class Pulse(ctypes.Structure):
    """What a job process shares with the main one: it gets no signal, and sends no progress."""

    _fields_ = (
        ("stop", ctypes.c_bool),
        ("answers", ctypes.c_int64),
        ("seconds_hung", ctypes.c_double),
    )


class Call(NamedTuple):
    case: Case
    times: int = 1  # See `Item.calls`.
    was_right: bool = False  # Then a huge argument is no excuse for giving up.


class _Request(NamedTuple):
    calls: Sequence[Call]
    is_shared: bool  # Whether a converter may put them all in one model.
    wait: float  # The share of the timeout that each gets.


def is_stall(answer: Answer) -> bool:
    """Whether a paused or overloaded machine could have caused it."""
    return answer.status == "timeout" or answer.message.startswith(_KILLED)


class Session:
    """One worker at a time, which is replaced when it dies."""

    pulse = Pulse()

    def __init__(self, backend: Backend, deadline: float | None = None) -> None:
        self.backend, self.deadline = backend, deadline
        self.stalls = 0  # Those that did not recur, and so were the machine's.
        self.longest_wait: float | None = None  # For an answer that came, in seconds.
        self._is_impatient = False  # It has waited in vain for one huge argument.
        self.reached = Counter[str]()  # See `Adapter.overrides`.
        self._worker: Process | None = None
        self._history: list[_Request] = []

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def is_alive(self) -> bool:
        return self._worker is not None

    def kill(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()

    def answers(self, cases: Sequence[Case], calls: int = 1) -> list[Answer]:
        """One answer a case."""
        answers: list[Answer] = []
        while rest := cases[len(answers) :]:
            answers += self.until_death([Call(case, calls) for case in rest])
        return answers

    def until_death(self, calls: Iterable[Call], wait: float = 1) -> Iterator[Answer]:
        """The answers of one worker, as they come. If it dies, the last one says so.

        With a `wait` below 1, a timeout is not tried again, and so proves nothing.
        """
        for group in self._groups(calls):
            yield from self._unshared(_Request(group, self.backend.adapter.batch > 1, wait))
            if not self._worker:
                return

    def retire(self) -> Answer | None:
        """Let the worker exit, and say how it died if it did not do so cleanly."""
        if not self._worker:
            return None
        death = self._exit()
        if death and is_stall(death):
            death = self._replay(self._history) or self._exit()
            self.stalls += not death
        return death

    def _groups(self, calls: Iterable[Call]) -> Iterator[list[Call]]:
        """They start small, as all that is sent past a crash has to be sent again."""
        batch, group = self.backend.adapter.batch, list[Call]()
        most = batch if batch > 1 else 4
        for call in calls:
            is_large = size_of(call.case).work > _LARGE or HUGE in features(call.case)
            if group and is_large:
                yield group
                group = []
            group.append(call)
            if is_large or len(group) == most:
                yield group
                group, most = [], batch if batch > 1 else min(4 * most, _CASES_A_REQUEST)
        if group:
            yield group

    def _unshared(self, request: _Request) -> Iterator[Answer]:
        """Any pool of a shared model may have killed it. If none does alone, the death stands."""
        for number, answer in enumerate(self._retried(request)):
            if answer.status in DEATHS and request.is_shared and len(request.calls) > 1:
                rest = request._replace(calls=request.calls[number:], is_shared=False)
                alone = list(self._retried(rest))
                self.kill()
                yield from alone if alone[-1].status in DEATHS else [answer]
                return
            yield answer

    def _retried(self, request: _Request) -> Iterator[Answer]:
        """After a stall, all that the worker was asked is asked once more."""
        for number, answer in enumerate(self._asked(request)):
            if not is_stall(answer) or request.wait < 1:
                yield answer
            elif death := self._replay(self._history[:-1]):
                yield death
            else:
                again = list(self._asked(request))
                again = again[min(number, len(again) - 1) :]
                self.stalls += not is_stall(again[0])
                yield from again

    def _replay(self, requests: Sequence[_Request]) -> Answer | None:
        for request in list(requests):
            *_, last = self._asked(request)
            if not self._worker:
                return last
        return None

    def _asked(self, request: _Request) -> Iterator[Answer]:
        backend, cases = self.backend, [call.case for call in request.calls]
        self._stop_if_asked()
        if not self._worker:
            self._worker, self._history = backend.new_worker(), []
        self._history.append(request)
        worker = self._worker
        held = worker.memory() if len(cases) == 1 else 0
        worker.send([self._item(call, request.is_shared) for call in request.calls], len(cases))
        work = max(size_of(case).work for case in cases)
        # The first answer of a converter waits for its whole batch.
        converting = len(cases) * backend.milliseconds / 400 if request.is_shared else 0
        compiling = 20 if backend.milliseconds > 50 else 0
        # A huge argument has a request of its own.
        is_huge = len(cases) == 1 and HUGE in features(cases[0]) and not request.calls[0].was_right
        defeats_loops = is_huge and _defeats_loops(cases[0])
        may_give_up = defeats_loops or (is_huge and not backend.states_limit)
        is_brief = defeats_loops or (may_give_up and self._is_impatient)
        wait = BRIEF_WAIT if is_brief else request.wait
        seconds = backend.timeout * wait * (1 + converting + compiling)
        # A backend may compile at the first call of each worker.
        shortest = max(_SHORTEST_WAIT, _TIMES_THE_LONGEST * (self.longest_wait or 0))
        seconds = max(seconds, min(backend.timeout, shortest))
        seconds += 0 if defeats_loops else work * _SECONDS_A_TAP
        most_memory = backend.memory + _SPARE_MEMORY + work * _BYTES_A_TAP
        if defeats_loops or (may_give_up and not backend.is_slow):
            most_memory = max(backend.memory, held) + _SPARE_MEMORY_IF_HUGE + work * _BYTES_A_TAP
        for case in cases:
            kind, content = self._next_message(worker, seconds, most_memory)
            self.pulse.answers += 1
            if kind == "answer":
                yield self._excused(case, Answer(*content)) if may_give_up else Answer(*content)
                continue
            death = self._death(worker, kind, content)
            aborts = backend.rejects_by_abort and death.message.startswith("killed by SIGABRT")
            if aborts and (may_give_up or any(validity(case, backend.dialect))):
                death = Answer("rejected", death.message, "call")
            self._is_impatient |= may_give_up and not is_brief and kind == "timeout"
            yield self._excused(case, death) if may_give_up else death
            return

    def _excused(self, case: Case, answer: Answer) -> Answer:
        """On a huge argument. A `limit` promises an answer, but not that of a naive loop."""
        is_exhausted = answer.status in ("timeout", "out of memory")
        if answer.status == "rejected" and not validity(case, self.backend.dialect).invalid:
            is_exhausted = "MemoryError" in answer.message or not self.backend.states_limit
        return Answer("gave up", answer.message) if is_exhausted else answer

    def _item(self, call: Call, is_shared: bool) -> Item:
        if call.case.fill == sparse.FILL:  # The worker makes its input.
            return Item(call.case, {}, 1, 20_000, False)
        try:
            arrays = {name: pack(a) for name, a in feed(call.case, self.backend.dialect).items()}
        except Unsupported as error:
            return Item(call.case, {}, 0, 0, False, str(error))
        return Item(
            call.case, arrays, call.times, 16 * size_of(call.case).cells + 20_000, is_shared
        )

    def _next_message(self, worker: Process, seconds: float, most_memory: float) -> tuple[str, Any]:
        """Time is counted in looks, so that none passes while this process is paused."""
        for look in range(math.ceil(seconds / _LOOK_EVERY) + 1):
            self._stop_if_asked()
            kind, content = worker.next_message(_LOOK_EVERY)
            if worker.memory(_LOOK_EVERY) > most_memory:
                return "out of memory", "it kept taking memory, and was stopped"
            if kind == "reached":
                self.reached.update(content)
            elif kind:
                if kind == "answer":
                    self.longest_wait = max(self.longest_wait or 0, look * _LOOK_EVERY)
                return kind, content
        self.pulse.seconds_hung += seconds
        return "timeout", f"no answer in {seconds:.3g} s; if it is only slow, raise --timeout"

    def _stop_if_asked(self) -> None:
        if self.pulse.stop or (self.deadline and time.time() > self.deadline):
            self.kill()
            raise Stopped

    def _exit(self) -> Answer | None:
        worker = self._worker
        assert worker
        worker.send(None)
        kind, content = self._next_message(worker, self.backend.timeout, math.inf)
        if kind == "done":  # It may still be writing what a coverage tool has counted.
            self._next_message(worker, self.backend.timeout, math.inf)
            self.kill()
            return None
        death = self._death(worker, kind, content)
        return death._replace(message=f"{death.message}, at exit")

    def _death(self, worker: Process, kind: str, content: Any) -> Answer:
        self.kill()
        if kind in DEATHS:
            return Answer(kind, content)  # type: ignore[arg-type]
        ending = describe_exit(content) if kind == "exit" else str(content)
        if kind == "error" or ending.endswith(("SIGXFSZ", "SIGXCPU")):  # Those are ulimit's.
            raise UsageError(f"backend {self.backend.spec.text!r} cannot be judged: {ending}")
        words = self.backend.adapter.last_words(worker.output())
        return Answer("crash", f"{ending}: {words}" if words else ending + worker.last_words())


class Size(NamedTuple):
    work: int  # In taps, roughly.
    cells: int  # Of its largest array.


@lru_cache(maxsize=2 * _CASES_A_REQUEST)  # It is asked for at each step of sending a case.
def size_of(case: Case) -> Size:
    cells = case.compacted().cells
    if not geometry.has_axes(case):
        return Size(cells, cells)
    outputs = math.prod([max(side, 1) for side in geometry.output_shape(case)])
    taps = min(geometry.window_taps(case), max(cells, 1))
    return Size(max(cells, outputs * taps), max(cells, outputs))


def _defeats_loops(case: Case) -> bool:
    """Whether the answer takes little work, but not for a kernel that visits its padding."""
    return geometry.naive_work(case) > max(_LONG_LOOP, _MOSTLY_PADDING * size_of(case).work)
