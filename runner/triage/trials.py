"""Running single cases to understand a failure, within a budget of work."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.of_case import features
from poolcheck.features.widths import HUGE
from poolcheck.runner.allowance import Question, size_of
from poolcheck.runner.answers import death_seconds
from poolcheck.runner.asking import Asker
from poolcheck.runner.result import CaseResult
from poolcheck.workers.calling import EVERY_PLACEMENT
from poolcheck.workers.wire import Answer

_SECONDS_A_TAP = 5e-7  # The backend's and the oracle's.
_CALLS_A_HUGE_ONE = 10  # A library may generate code, or loop, by a huge argument.
_A_NEW_WORKER = Answer("crash")


class Trials:
    """The budget is in nominal seconds, not measured ones, so that a run repeats."""

    def __init__(
        self, asker: Asker, seconds: float, asked: Space | None = None, is_excusable: bool = True
    ) -> None:
        self.asker, self.backend, self.seconds = asker, asker.backend, seconds
        self.space = self.backend.space & (asked or Space())
        self._is_excusable, self._is_brief = is_excusable, False

    @property
    def is_spent(self) -> bool:
        return self.seconds <= 0

    def expect(self, result: CaseResult) -> None:
        """Say which failure the next trials are about."""
        # A hang is shrunk with brief waits. `alone` then proves the witness with a full one.
        self._is_brief = result.kind == "timeout"
        # If giving up on a huge argument was a failure, this case had no excuse. Nor has a smaller.
        gave_up = result.answer.status in ("rejected", "timeout", "out of memory")
        self._is_excusable = not (gave_up and HUGE in result.features)

    def can_run(self, case: Case) -> bool:
        is_offered = not self.space.refusal(case) and self.backend.asked(case) is case
        # No smaller case is like a sparse one.
        return is_offered and not case.lazy_input and self._cost(case) < self.seconds

    def together(self, cases: Sequence[Case], times: int = 1) -> list[CaseResult]:
        """In the shared worker. The last are left out if the budget ends before them."""
        results: list[CaseResult] = []
        while len(results) < len(cases) and not self.is_spent:
            rest = cases[len(results) :]
            questions = [Question(case, times, self._is_excusable, self._is_brief) for case in rest]
            results += map(self._result, rest, self._charged(questions))
        return results

    def alone(self, case: Case) -> CaseResult:
        """In a new worker, with every placement of its buffers, and a full wait."""
        return self.after([], case, EVERY_PLACEMENT, is_proof=True)

    def after(
        self, earlier: Sequence[Case], case: Case, times: int = 1, is_proof: bool = False
    ) -> CaseResult:
        """The case's answer after these calls in a new worker, or a death before it or at exit."""
        self.asker.kill()
        self.seconds -= death_seconds(self.backend, _A_NEW_WORKER)
        is_brief = self._is_brief and not is_proof
        questions = [Question(each, 1, self._is_excusable, is_brief) for each in earlier]
        questions.append(Question(case, times, self._is_excusable, is_brief))
        answer = self._charged(questions)[-1]
        return self._result(case, self.asker.retire() or answer)

    def _charged(self, questions: list[Question]) -> list[Answer]:
        answers = list(self.asker.until_death(questions))
        # A converter takes as long for one case as for several.
        idle = max(self.backend.batch // 5 - len(answers), 0)
        self.seconds -= idle * self.backend.milliseconds / 1000
        self.seconds -= sum(self._cost(question.case) for question in questions[: len(answers)])
        if not self.asker.is_alive:
            self.seconds -= death_seconds(self.backend, answers[-1])
        return answers

    def _cost(self, case: Case) -> float:
        calls = _CALLS_A_HUGE_ONE if HUGE in features(case) else 1
        return calls * self.backend.milliseconds / 1000 + size_of(case).work * _SECONDS_A_TAP

    def _result(self, case: Case, answer: Answer) -> CaseResult:
        if answer.status == "cut short":  # That is good enough to steer the search.
            answer = answer._replace(status="timeout")
        return CaseResult.of(case, self.backend.dialect, answer)
