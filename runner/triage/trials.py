"""Running single cases to understand a failure, within a budget of work."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck import sparse
from poolcheck.case import Case
from poolcheck.features import features
from poolcheck.runner.answers import death_seconds
from poolcheck.runner.result import CaseResult
from poolcheck.space import Space
from poolcheck.widths import HUGE
from poolcheck.workers.calling import EVERY_PLACEMENT
from poolcheck.workers.session import BRIEF_WAIT, Call, Session, size_of
from poolcheck.workers.wire import Answer

_SECONDS_A_TAP = 5e-7  # The backend's and the oracle's.
_CALLS_A_HUGE_ONE = 10  # A library may generate code, or loop, by a huge argument.
_A_NEW_WORKER = Answer("crash")


class Trials:
    """The budget is in nominal seconds, not measured ones, so that a run repeats."""

    def __init__(self, session: Session, seconds: float, asked: Space | None = None) -> None:
        self.session, self.backend, self.seconds = session, session.backend, seconds
        self.space = self.backend.space & (asked or Space())
        self.wait = 1.0  # Brief while a hang is looked into: it is the gate that must be sure.

    @property
    def is_spent(self) -> bool:
        return self.seconds <= 0

    def expect(self, result: CaseResult) -> None:
        self.wait = BRIEF_WAIT if result.kind == "timeout" or HUGE in result.features else 1

    def can_run(self, case: Case) -> bool:
        is_offered = not self.space.refusal(case) and self.backend.asked(case) is case
        # No smaller case is like a sparse one.
        return is_offered and case.fill != sparse.FILL and self._cost(case) < self.seconds

    def together(self, cases: Sequence[Case], times: int = 1) -> list[CaseResult]:
        """In the shared worker. The last are left out if the budget ends before them."""
        results: list[CaseResult] = []
        while len(results) < len(cases) and not self.is_spent:
            rest = cases[len(results) :]
            answers = self._charged([Call(case, times) for case in rest])
            results += map(self._result, rest, answers)
        return results

    def alone(self, case: Case) -> CaseResult:
        return self.after([], Call(case, EVERY_PLACEMENT))

    def after(self, earlier: Sequence[Call], last: Call) -> CaseResult:
        """The last call's answer in a new worker, or a death before it or at exit."""
        self.session.kill()
        self.seconds -= death_seconds(self.session, _A_NEW_WORKER)
        answer = self._charged([*earlier, last])[-1]
        return self._result(last.case, self.session.retire() or answer)

    def _charged(self, calls: list[Call]) -> list[Answer]:
        answers = list(self.session.until_death(calls, self.wait))
        # A converter takes as long for one case as for several.
        idle = max(self.backend.adapter.batch // 5 - len(answers), 0)
        self.seconds -= idle * self.backend.milliseconds / 1000
        self.seconds -= sum(self._cost(call.case) for call in calls[: len(answers)])
        if not self.session.is_alive:
            self.seconds -= death_seconds(self.session, answers[-1])
        return answers

    def _cost(self, case: Case) -> float:
        calls = _CALLS_A_HUGE_ONE if HUGE in features(case) else 1
        return calls * self.backend.milliseconds / 1000 + size_of(case).work * _SECONDS_A_TAP

    def _result(self, case: Case, answer: Answer) -> CaseResult:
        return CaseResult.of(case, self.backend.dialect, answer)
