"""A failure that does not come back in a fresh process: which earlier calls does it need?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from poolcheck.case import Case
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.judge import OUT_OF_MEMORY
from poolcheck.runner.reduce.trials import STRESS_CALLS, Trials
from poolcheck.runner.tally import Call

_MOST_TRIALS = 150


class Sequel(NamedTuple):
    """`failure` comes after the `earlier` calls, made `repeats` times over."""

    failure: Failure
    earlier: list[Case]
    repeats: int = 1


class History:
    def __init__(self, trials: Trials, failure: Failure, times: int) -> None:
        self.trials, self.failure, self.last = trials, failure, Call(failure.case, times)
        self._left = _MOST_TRIALS
        # A damaged heap can hang a call too, and each whole timeout is dear.
        self._hangs = failure.difference.kind == "timeout"

    def shows(self, history: Sequence[Call]) -> Failure | None:
        self._left -= 1
        again = self.trials.after(history, self.last, hasty=self._hangs)
        self._hangs |= again.answer.status == "timeout"
        self._left -= 6 * (again.answer.status in ("timeout", "out of memory"))
        same = again.verdict.outcome == "fail" and again.face == self.failure.face
        return again if same else None

    def culprit(self, history: Sequence[Call]) -> Failure | None:
        """A stray write kills a later call. Halve the earlier ones until one dies by itself."""
        suspects = [*(call.case for call in history), self.last.case]
        while len(suspects) > 1:
            half = len(suspects) // 2
            times = min(STRESS_CALLS, 2 + 200 // len(suspects))
            *_, answer = self.trials.in_new_process([Call(c, times) for c in suspects[half:]])
            suspects = suspects[half:] if answer.status == "crash" else suspects[:half]
        found = self.trials.alone(suspects[0].written_out(), stressed=True)
        return found if found.face == "memory" else None

    def by_count(self, history: Sequence[Call]) -> Sequel | None:
        """Perhaps only the number of calls matters."""
        once, self.last = Call(self.last.case, 1), Call(self.last.case, 1)
        few, many = 0, 2 * sum(call.times for call in history) + 2
        if not (shown := self.shows([once] * many)):
            return None
        # When memory runs out is a matter of timing, so that count keeps its margin.
        exact = self.failure.difference.symptom != OUT_OF_MEMORY
        while exact and many - few > 1 and self._left > 0:
            if again := self.shows([once] * (middle := (few + many) // 2)):
                many, shown = middle, again
            else:
                few = middle
        return Sequel(shown, [once.case], many)

    def shortest(self, history: Sequence[Call]) -> Sequel | None:
        """Delta debugging: drop ever smaller runs of the calls, while the failure stays."""
        calls = [Call(call.case, 1) for call in history for _ in range(call.times)]
        if not (shown := self.shows(calls)):
            return None
        width = len(calls)
        while width > 1 and self._left > 0:
            width, start = (width + 1) // 2, 0
            while start < len(calls) and len(calls) > 1 and self._left > 0:
                if again := self.shows(fewer := calls[:start] + calls[start + width :]):
                    calls, shown = fewer, again
                else:
                    start += width
            width = min(width, len(calls))
        return Sequel(shown, [call.case for call in calls])
