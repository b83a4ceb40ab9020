"""The answers to one task's cases, however often its workers die."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from poolcheck.workers.session import BRIEF_WAIT, Call, Session
from poolcheck.workers.wire import DEATHS, Answer

# Deaths take time: a new worker, and any wait for the old one. In nominal seconds for each task,
# these bound what is spent on those that are pinned, and on all others.
SAMPLE_SECONDS, MOST_SECONDS = 10, 30
_FORK_SECONDS, _SPAWN_SECONDS, _STALL_SECONDS = 0.02, 1, 0.5


class Queued(NamedTuple):
    call: Call
    # "pinned" if it is known to kill its worker, "likely" if it has no pin and may.
    death: Literal["", "pinned", "likely"] = ""
    may_hang: bool = False  # A known fault would excuse a hang, so that is not waited for.


class Answered(NamedTuple):
    position: int  # In the queue.
    answer: Answer
    since: int  # The position of the first case that its worker was given.


def death_seconds(session: Session, answer: Answer) -> float:
    restart = _FORK_SECONDS if session.backend.address else _SPAWN_SECONDS
    return restart + (0 if answer.status in ("crash", "rejected") else _STALL_SECONDS)


class Answers:
    """A case that is given no answer was not run. A later answer to one replaces the earlier."""

    def __init__(self, session: Session, queue: Sequence[Queued], records: bool) -> None:
        """A brief wait proves no hang. An update pins it all the same, or it would stay new."""
        self.session, self.queue, self.records = session, queue, records
        self._spent = {"pinned": 0.0, "other": 0.0}
        self._has_hung = False  # The gate is then red, so further hangs are not waited for.

    def __iter__(self) -> Iterator[Answered]:
        for stretch in self._stretches():
            waiting = deque(stretch)
            while waiting and self._spent["other"] < MOST_SECONDS:
                last = self.queue[waiting[-1]]
                if last.death == "pinned" and self._spent["pinned"] >= SAMPLE_SECONDS:
                    waiting.pop()
                yield from self._from_one_worker(waiting)

    def _stretches(self) -> Iterator[list[int]]:
        """No case follows a pinned crash in its worker, so mending that moves no other answer."""
        stretch: list[int] = []
        for position, queued in enumerate(self.queue):
            if queued.death == "likely" and stretch and not self.queue[position - 1].death:
                yield stretch
                stretch = []
            stretch.append(position)
            if queued.death == "pinned":
                yield stretch
                stretch = []
        yield stretch

    def _from_one_worker(self, waiting: deque[int]) -> Iterator[Answered]:
        run: list[int] = []
        while waiting and (self.session.is_alive or not run):
            wait = self._wait(waiting[0])
            alike = self._alike(list(waiting), wait)
            for answer in self.session.until_death(alike, wait):
                run.append(position := waiting.popleft())
                queued = self.queue[position]
                is_told = wait == 1 or self.records or (queued.may_hang and not queued.death)
                if answer.status != "timeout" or is_told:
                    yield Answered(position, answer, run[0])
            if not self.session.is_alive:
                self._charge(position, answer)
        if run and (death := self.session.retire()):
            yield from self._dead_at_exit(run, death)

    def _alike(self, positions: list[int], wait: float) -> Iterator[Call]:
        for position in positions:
            if self._wait(position) != wait:
                return
            yield self.queue[position].call

    def _wait(self, position: int) -> float:
        # Until one has answered, nothing tells a hang from a slow start.
        has_hung = self._has_hung and self.session.longest_wait is not None
        return BRIEF_WAIT if has_hung or self.queue[position].may_hang else 1

    def _charge(self, position: int, answer: Answer) -> None:
        queued = self.queue[position]
        account = "pinned" if queued.death == "pinned" else "other"
        self._spent[account] += death_seconds(self.session, answer)
        if self._has_hung and answer.status == "timeout" and self._wait(position) == 1:
            self._spent[account] += _STALL_SECONDS / BRIEF_WAIT
        self._has_hung |= answer.status == "timeout" and not queued.may_hang

    def _dead_at_exit(self, run: list[int], death: Answer) -> Iterator[Answered]:
        """It stands on each case that does the same alone, or else on the last."""
        is_placed = False
        for position in run if len(run) > 1 and death.status == "crash" else ():
            if self._spent["other"] < MOST_SECONDS:
                (answer,) = self.session.until_death([self.queue[position].call])
                self._spent["other"] += death_seconds(self.session, death)
                if (answer := self.session.retire() or answer).status in DEATHS:
                    is_placed = True
                    yield Answered(position, answer, position)
        if not is_placed:
            yield Answered(run[-1], death, run[0])
