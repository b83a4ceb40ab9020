"""The answers to one task's cases, however often its workers die.

Each death costs a new worker, and each hang a long wait. A kernel that hangs on 300 cases would
hold the run for an hour, although the first hang settles the verdict. So a task has budgets. Once
they are spent, the remaining cases get no answer, and the run says that they were not run.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from poolcheck.runner.allowance import Question
from poolcheck.runner.asking import Asker
from poolcheck.workers.backend import Backend
from poolcheck.workers.wire import DEATHS, Answer

# A task has two budgets, in seconds: for deaths that are pinned, and for all others. The seconds
# are nominal and not measured, so that a run repeats.
PINNED_DEATH_BUDGET, OTHER_DEATH_BUDGET = 10, 30
_FORK_SECONDS, _SPAWN_SECONDS, _STALL_SECONDS = 0.02, 1, 0.5


class Answered(NamedTuple):
    position: int  # Among the questions.
    answer: Answer
    since: int  # The position of the first case that its worker was given.


def death_seconds(backend: Backend, answer: Answer) -> float:
    """The nominal cost of a death, with that of the worker which replaces the dead one."""
    restart = _FORK_SECONDS if backend.address else _SPAWN_SECONDS
    return restart if answer.status in ("crash", "rejected") else restart + _STALL_SECONDS


class TaskAnswers:
    """A case that gets no answer was not run. A later answer to a case replaces the earlier one."""

    def __init__(
        self,
        asker: Asker,
        questions: Sequence[Question],
        pinned_deaths: Collection[int],
        patience: float,
    ) -> None:
        """`pinned_deaths` has the positions of the cases that are known to kill their worker.

        Once hangs have taken more than `patience` seconds, all further waits are brief.
        """
        self.asker, self.questions, self.pinned_deaths = asker, questions, pinned_deaths
        self._patience = patience
        self._spent_on_pinned = self._spent = 0.0

    @property
    def _is_out_of_patience(self) -> bool:
        return self._patience < 0

    def __iter__(self) -> Iterator[Answered]:
        for stretch in self._stretches():
            waiting = deque(stretch)
            while waiting and self._spent < OTHER_DEATH_BUDGET:
                if (
                    waiting[-1] in self.pinned_deaths
                    and self._spent_on_pinned >= PINNED_DEATH_BUDGET
                ):
                    waiting.pop()
                yield from self._from_one_worker(waiting)

    def _stretches(self) -> Iterator[range]:
        """A new worker starts after each pinned death, whether or not that still happens.

        Mending a crash then leaves the later cases with the same calls before them.
        """
        start = 0
        for end in *sorted(self.pinned_deaths), len(self.questions) - 1:
            yield range(start, end + 1)
            start = end + 1

    def _from_one_worker(self, waiting: deque[int]) -> Iterator[Answered]:
        questions = [self.questions[position] for position in waiting]
        # Until one answer has come, nothing tells a hang from a slow start.
        if self._is_out_of_patience and self.asker.session.slowest_answer is not None:
            questions = [question._replace(is_brief=True) for question in questions]
        asked: list[int] = []
        for answer in self.asker.until_death(questions):
            asked.append(position := waiting.popleft())
            if answer.status in (*DEATHS, "cut short"):
                self._charge(position, answer)
            if answer.status != "cut short":
                yield Answered(position, answer, asked[0])
        if death := self.asker.retire():
            with self.asker.doubting():
                yield from self._dead_at_exit(asked, death)

    def _charge(self, position: int, answer: Answer) -> None:
        backend = self.asker.backend
        seconds = death_seconds(backend, answer)
        if answer.status == "timeout":
            # Full waits count against the budget only once patience has run out.
            if self._is_out_of_patience:
                seconds += backend.timeout
            self._patience -= backend.timeout
        if position in self.pinned_deaths:
            self._spent_on_pinned += seconds
        else:
            self._spent += seconds

    def _dead_at_exit(self, asked: list[int], death: Answer) -> Iterator[Answered]:
        """The worker died while exiting. Blame each case that does the same to a worker alone.

        If there is no such case, or the budget ends before one is found, blame the last case.
        """
        is_placed = False
        suspects = asked if len(asked) > 1 and death.status == "crash" else []
        for position in suspects:
            if self._spent >= OTHER_DEATH_BUDGET:
                break
            (answer,) = self.asker.until_death([self.questions[position]])
            self._spent += death_seconds(self.asker.backend, death)
            answer = self.asker.retire() or answer
            if answer.status in DEATHS:
                is_placed = True
                yield Answered(position, answer, position)
        if not is_placed:
            yield Answered(asked[-1], death, asked[0])
