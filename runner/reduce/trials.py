"""Running single cases to understand a failure, within a fixed budget."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck.case import Case
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.judge import judge
from poolcheck.runner.tally import Call
from poolcheck.space import Space
from poolcheck.workers.session import Session
from poolcheck.workers.wire import DEATHS, Answer

# A damaged heap does not always abort, so a suspect is called again and again, in several workers.
STRESS_CALLS = 40
_STRESS_TRIES = 4
_DEAR_MILLISECONDS = 500


class Trials:
    """The budget is in nominal seconds, not measured ones, so that a run repeats."""

    def __init__(self, session: Session, seconds: float, asked: Space | None = None) -> None:
        self.session, self.backend, self.seconds = session, session.backend, seconds
        self.space = self.backend.space & (asked or Space())
        self.is_slow = self.backend.is_slow
        self._allowances = [seconds / 3] * 12 * (self.backend.milliseconds >= _DEAR_MILLISECONDS)

    @property
    def exhausted(self) -> bool:
        return self.seconds <= 0

    def begin_cause(self) -> None:
        """On a compiler two causes would spend one budget, so each of the first gets its own."""
        if self._allowances:
            self.seconds = self._allowances.pop()

    def can_run(self, case: Case) -> bool:
        return not self.space.refusal(case) and self.backend.asked(case) is case

    def judged(self, case: Case, answer: Answer) -> Failure:
        """With a verdict of any outcome."""
        dialect = self.backend.dialect
        return Failure(case, dialect, answer, judge(case, dialect, answer))

    def together(self, cases: Sequence[Case], stressed: bool = False) -> list[Failure]:
        """In the shared worker, which is quick, but may have been harmed by earlier calls."""
        answers = self.session.answers(cases, STRESS_CALLS if stressed else 1)
        self._charge(cases, answers, 0)
        return list(map(self.judged, cases, answers))

    def alone(self, case: Case, stressed: bool = False) -> Failure:
        """In a process of its own. This is the one way in which a case is blamed."""
        for _ in range(_STRESS_TRIES if stressed and not self.is_slow else 1):
            found = self.after([], Call(case, STRESS_CALLS if stressed else 2))
            if found.face == "memory" or found.answer.status in DEATHS:
                break
        return found

    def after(self, history: Sequence[Call], last: Call, hasty: bool = False) -> Failure:
        """The last call's answer in a new process, or the death that came first."""
        return self.judged(last.case, self.in_new_process([*history, last], hasty)[-1])

    def in_new_process(self, calls: Sequence[Call], hasty: bool = False) -> list[Answer]:
        cases = [call.case for call in calls]
        answers = self.session.fresh(cases, [call.times for call in calls], hasty)
        self._charge(cases, answers, 1)
        return answers

    def _charge(self, cases: Sequence[Case], answers: Sequence[Answer], processes: int) -> None:
        backend = self.backend
        # A converter takes as long for one case as for several.
        self.seconds -= max(len(cases), backend.adapter.batch // 5) * backend.milliseconds / 1000
        self.seconds -= sum(case.cells for case in cases) * 5e-7
        processes += sum(answer.status in DEATHS for answer in answers)
        self.seconds -= processes * (0.02 if backend.address else 0.3)
        self.seconds -= sum(answer.status in ("timeout", "out of memory") for answer in answers)
