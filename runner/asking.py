"""Putting cases to a backend, and saying what the facts that come back mean.

A worker only reports facts, such as "no answer after 10 seconds". That may be a hang, a first call
that fills a cache, or a naive loop over a huge pad. The `Asker` finds out which:

- A worker that was asleep through a full wait has hung, even if that happens only once.
- A worker that was busy, or got SIGKILL, is asked once more. If all goes well then, the machine
  was at fault.
- Where a hang would be no news, we wait only briefly, and that proves nothing. The answer is then
  "cut short", or "gave up" if a huge argument allows the backend to give up.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from poolcheck.cases.case import Case
from poolcheck.cases.validity import validity
from poolcheck.errors import Unsupported
from poolcheck.features.of_case import features
from poolcheck.features.widths import HUGE
from poolcheck.oracles import feed
from poolcheck.runner.allowance import BRIEF_SHARE, Excuse, Question, allowance, excuse_for, size_of
from poolcheck.workers.backend import Backend
from poolcheck.workers.process import Allowance, Silent, Stopped
from poolcheck.workers.session import Session
from poolcheck.workers.wire import DEATHS, Answer, Item, pack

# Requests start small and then grow, as all that is sent past a crash has to be sent again.
_FIRST_REQUEST, _LARGEST_REQUEST = 4, 250
_MUCH_WORK = 200_000  # A case with more taps gets a request, and so an allowance, of its own.
# An array this many times as large as any right one, and then some, is not sent back.
_TIMES_TOO_LARGE, _SPARE_CELLS = 16, 20_000


class Asker:
    """It keeps one worker at a time, until its `with` block ends."""

    def __init__(self, backend: Backend, deadline: float | None = None) -> None:
        self.backend, self.session = backend, Session(backend, deadline)
        self.stalls = 0  # The failures that did not recur, and so were the machine's.
        # Time ran out during a call that may have been hanging, or while a death was looked into.
        self.is_left_in_doubt = False
        self._history: list[Sequence[Question]] = []  # The requests that this worker has had.

    def __enter__(self) -> Asker:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def is_alive(self) -> bool:
        return self.session.is_alive

    def kill(self) -> None:
        self.session.kill()

    def answers(
        self, cases: Sequence[Case], times: int = 1, is_excusable: bool = False
    ) -> list[Answer]:
        """One answer a case, with a new worker after each death."""
        answers: list[Answer] = []
        while rest := cases[len(answers) :]:
            answers += self.until_death(Question(case, times, is_excusable) for case in rest)
        return answers

    def until_death(self, questions: Iterable[Question]) -> Iterator[Answer]:
        """The answers of one worker, as they come. If it dies, the last answer says so."""
        for request in self._requests(questions):
            yield from self._with_death_placed(request)
            if not self.is_alive:
                return

    def retire(self) -> Answer | None:
        """Let the worker exit, and say how it died if it did not do so cleanly."""
        waiting = Allowance(self.backend.timeout, math.inf)
        with self.doubting(after_seconds=self.backend.timeout * BRIEF_SHARE):
            fact = self.session.retire(waiting)
        if fact is not None and _may_be_caused_by_load(fact):
            with self.doubting():
                fact = self._replay(self._history) or self.session.retire(waiting)
            self.stalls += fact is None
        if fact is None:
            return None
        death = _timeout(fact) if isinstance(fact, Silent) else fact
        return death._replace(message=f"{death.message}, at exit")

    @contextmanager
    def doubting(self, after_seconds: float = 0) -> Iterator[None]:
        """If time runs out in here, after a silence of that length, the run cannot be green."""
        try:
            yield
        except Stopped as stop:
            self.is_left_in_doubt |= stop.silent_for >= after_seconds
            raise

    def _requests(self, questions: Iterable[Question]) -> Iterator[list[Question]]:
        """The cases of one request share an allowance, so they must be alike."""
        batch = self.backend.batch
        request: list[Question] = []
        most = batch if batch > 1 else _FIRST_REQUEST
        for question in questions:
            case = question.case
            goes_alone = size_of(case).work > _MUCH_WORK or HUGE in features(case)
            if request and (goes_alone or question.is_brief != request[0].is_brief):
                yield request
                request = []
            request.append(question)
            if goes_alone or len(request) == most:
                yield request
                request = []
                most = batch if batch > 1 else min(4 * most, _LARGEST_REQUEST)
        if request:
            yield request

    def _with_death_placed(self, request: Sequence[Question]) -> Iterator[Answer]:
        """A converter compiles a batch as one model, so halving finds the case that kills it."""
        is_shared = self.backend.batch > 1 and len(request) > 1
        for number, fact in enumerate(self._retried(request)):
            answer = self._meaning(request[number], fact)
            if not is_shared or answer.status not in (*DEATHS, "cut short"):
                yield answer
                continue
            rest = request[number:]
            middle = (len(rest) + 1) // 2
            with self.doubting():
                apart = list(self._with_death_placed(rest[:middle]))
                if self.is_alive and rest[middle:]:
                    apart += self._with_death_placed(rest[middle:])
            # If neither half kills it, the death stands where it was seen.
            found = [answer] if self.is_alive else apart
            self.kill()
            yield from found
            return

    def _retried(self, request: Sequence[Question]) -> Iterator[Answer | Silent]:
        """After a stall, all that the worker was asked is asked once more."""
        first = request[0]
        is_brief = first.is_brief or excuse_for(first, self.backend) is not Excuse.NONE
        for number, fact in enumerate(self._facts(request)):
            if not _may_be_caused_by_load(fact) or (is_brief and isinstance(fact, Silent)):
                yield fact
                continue
            with self.doubting():
                death = self._replay(self._history[:-1])
                again = [death] if death else list(self._facts(request))
            # The cases before this one have their answers already, unless it now dies sooner.
            again = again[min(number, len(again) - 1) :]
            self.stalls += isinstance(again[0], Answer) and again[0].status not in DEATHS
            yield from again

    def _replay(self, requests: Sequence[Sequence[Question]]) -> Answer | Silent | None:
        """Bring a new worker to where the last one was. Returns its death, if it dies."""
        for request in list(requests):
            *_, last = self._facts(request)
            if not self.is_alive:
                return last
        return None

    def _facts(self, request: Sequence[Question]) -> Iterator[Answer | Silent]:
        session, backend = self.session, self.backend
        if not self.is_alive:
            self._history = []
        self._history.append(request)
        held = session.memory() if len(request) == 1 else 0
        allowed = allowance(request, backend, session.slowest_answer or 0, held)
        usual = math.inf  # Until one answer has come, nothing tells a hang from a slow start.
        if session.deadline and session.slowest_answer is not None:
            brief = [question._replace(is_brief=True) for question in request]
            usual = allowance(brief, backend, session.slowest_answer).seconds
        with self.doubting(after_seconds=usual):
            yield from session.call([self._item(question) for question in request], allowed)

    def _item(self, question: Question) -> Item:
        case = question.case
        if case.lazy_input:  # The worker makes its input.
            return Item(case, {}, 1, _SPARE_CELLS, is_shared=False)
        try:
            arrays = {name: pack(a) for name, a in feed(case, self.backend.dialect).items()}
        except Unsupported as error:
            return Item(case, {}, 0, 0, is_shared=False, refusal=str(error))
        most_cells = _TIMES_TOO_LARGE * size_of(case).cells + _SPARE_CELLS
        return Item(case, arrays, question.times, most_cells, self.backend.batch > 1)

    def _meaning(self, question: Question, fact: Answer | Silent) -> Answer:
        if isinstance(fact, Answer) and fact.status == "returned":
            return fact
        backend, excuse = self.backend, excuse_for(question, self.backend)
        answer = _timeout(fact) if isinstance(fact, Silent) else fact
        if answer.status in ("timeout", "out of memory") and excuse is not Excuse.NONE:
            return Answer("gave up", answer.message)
        if answer.status == "timeout" and question.is_brief:
            return answer._replace(status="cut short")
        if backend.rejects_by_abort and answer.message.startswith("killed by SIGABRT"):
            may_refuse = any(validity(question.case, backend.dialect)) or excuse is not Excuse.NONE
            answer = Answer("rejected", answer.message, "call") if may_refuse else answer
        if answer.status == "rejected" and excuse is not Excuse.NONE:
            is_excused = excuse is Excuse.ANY or "MemoryError" in answer.message
            if is_excused and not validity(question.case, backend.dialect).invalid:
                return Answer("gave up", answer.message, answer.stage)
        return answer


def _timeout(silent: Silent) -> Answer:
    advice = "if it is only slow, raise --timeout"
    return Answer("timeout", f"no answer in {silent.seconds:.3g} s; {advice}")


def _may_be_caused_by_load(fact: Answer | Silent) -> bool:
    """Whether a paused or overloaded machine could have caused it."""
    if isinstance(fact, Silent):
        return not fact.was_asleep
    return fact.status == "crash" and fact.message.startswith("killed by SIGKILL")
