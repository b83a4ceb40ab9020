"""Getting an answer to each of many cases, in few calls and few processes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from poolcheck.case import Case, Stack
from poolcheck.features import Features
from poolcheck.runner.judge import Judgement, judge
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.tally import Call
from poolcheck.workers.session import Session
from poolcheck.workers.wire import DEATHS, Answer

_STEP = 250
# Where stray writes are likeliest. These run last, so that they disturb few other cases.
_RISKY = frozenset({"invalid", "empty axis", "negative SAME total"})
_RISKY_BACKWARD = frozenset({"empty window", "dropped window", "special values"})
_PATH = frozenset({"indices", "gradient", "quantized", "16 or more channels", "wide output"})
_DEATHS_TO_SKIP = {"crash": 6, "timeout": 3, "out of memory": 3}


@dataclass(eq=False)
class Trial:
    """A case, and in time what became of it. One that keeps no verdict was skipped."""

    case: Case
    features: Features
    may_skip: bool = True
    in_crash_region: bool = False
    stacked: Sequence[Trial] = ()  # The trials that it stands for, along its batch axis.
    answer: Answer = Answer("returned")  # noqa: RUF009
    verdict: Judgement | None = None
    calls: list[Call] = field(default_factory=list)
    turn: int = 0


def stacks(trials: Sequence[Trial], is_offered: Callable[[Case], bool]) -> Iterator[Trial]:
    """Neighbours that differ only in their fill become one call."""

    def shared(trial: Trial) -> object:
        case = trial.case
        fits = case.input is None and not case.unbatched and 0 < case.cells <= 2048
        return {**vars(case), "fill": ""} if fits else trial

    for _, alike in itertools.groupby(trials, shared):
        group = list(alike)
        safe = [trial for trial in group if not _risk(trial)]
        if len(safe) > 2 and is_offered(case := Stack.of([trial.case for trial in safe])):
            yield Trial(case, safe[0].features, stacked=safe)
            group = [trial for trial in group if trial not in safe]
        yield from group


def _right_within(stack: Trial) -> Sequence[Trial]:
    """Those of its trials whose samples are right."""
    if not stack.verdict or stack.verdict.outcome == "unsupported":
        return ()
    wrong = np.zeros(len(stack.stacked), bool)
    for mask in stack.verdict.masks:
        if mask is None:
            return ()
        wrong |= mask.reshape(len(wrong), -1).any(1)
    return list(itertools.compress(stack.stacked, ~wrong))


def _fails(trial: Trial) -> bool:
    return trial.verdict is not None and trial.verdict.outcome == "fail"


def _risk(trial: Trial) -> int:
    if "invalid" in trial.features:
        return 2
    backward = (
        trial.case.gradient and trial.case.is_max and not _RISKY_BACKWARD.isdisjoint(trial.features)
    )
    return int(backward or trial.in_crash_region or not _RISKY.isdisjoint(trial.features))


@dataclass
class _Deadly:
    """A class of cases that, so far, has killed a worker every single time."""

    shared: Features
    status: str
    deaths: int = 1


class Caller:
    def __init__(self, session: Session, is_thorough: bool = False) -> None:
        self.session, self.dialect, self.is_thorough = session, session.backend.dialect, is_thorough
        self.extras: list[Trial] = []
        self._calls: list[Call] = []
        self._paths: set[object] = set()
        self._survivors: list[Features] = []
        self._deadly: list[_Deadly] = []
        self._known_crashes = self._last_age = self._life = 0
        self._gave_up = False

    def run(self, trials: Sequence[Trial]) -> None:
        self._run([trial for trial in trials if not _risk(trial)])
        whole = [trial for trial in trials if trial.stacked]
        for stack in whole:
            for trial in _right_within(stack):
                trial.verdict = Judgement("pass")
        self._run([trial for stack in whole for trial in stack.stacked])
        for stack in whole:
            if _fails(stack) and not any(map(_fails, stack.stacked)):
                self.extras.append(stack)
        for trial in trials if self.is_thorough else ():
            if _risk(trial) == 1 and trial.case.gradient:
                alone = Trials(self.session, 0).alone(trial.case, stressed=True)
                trial.answer, trial.verdict = alone.answer, alone.verdict
        for risk in 1, 2:
            self._run([trial for trial in trials if _risk(trial) == risk])
        self._retire()

    def _run(self, waiting: list[Trial]) -> None:
        while waiting := [t for t in waiting if not t.verdict and not self._skips(t)]:
            if self._life and len(self._calls) >= self._life:
                self._retire()
            step = waiting[: self._life - len(self._calls) if self._life else _STEP]
            times = list(map(self._times, step))
            answers = self.session.until_death([trial.case for trial in step], times)
            for trial, answer, count in zip(step, answers, times, strict=False):
                passed = self._record(trial, answer).outcome == "pass" and not trial.stacked
                self._calls.append(Call(trial.case, count, passed))
                self._last = trial
            if answers[-1].status in DEATHS:
                self._learn(self._last)

    def _times(self, trial: Trial) -> int:
        """A second call shows nondeterminism. Each kernel path gets one, and one case in eight."""
        if "invalid" in trial.features:
            return (
                10  # One that is accepted may read past its input, which shows as the heap changes.
            )
        case = trial.case
        path = case.op, case.rank, case.dtype, case.layout, trial.features & _PATH
        is_first = path not in self._paths
        self._paths.add(path)
        return 1 + (is_first or self.is_thorough or (case.cells + len(trial.features)) % 8 == 0)

    def _record(self, trial: Trial, answer: Answer) -> Judgement:
        trial.answer, trial.calls, trial.turn = answer, self._calls, len(self._calls)
        trial.verdict = judge(trial.case, self.dialect, answer, trial.features)
        if answer.status in ("returned", "rejected"):
            self._survivors.append(trial.features)
        return trial.verdict

    def _retire(self) -> None:
        """A damaged heap may show only at exit. The last case then has to prove its innocence."""
        if not self.session.backend.is_slow and (death := self.session.retire()):
            last = self._last
            self.extras.append(witness := Trial(last.case, last.features))
            self._record(witness, death)
            witness.turn -= 1
        self.session.kill()
        self._calls = []

    def _learn(self, trial: Trial) -> None:
        status, age, self._calls = trial.answer.status, len(self._calls), []
        self._known_crashes += trial.in_crash_region
        # Deaths at the same age are due to the age, and are dear unless they are crashes.
        if status != "crash" and age > 4 and 0.7 < self._last_age / age < 1.4:
            self._life, self._gave_up = age // 2, status == "out of memory"
        self._last_age = age
        for deadly in self._deadly:
            shared = deadly.shared & trial.features
            if deadly.status == status and not any(map(shared.issubset, self._survivors)):
                deadly.shared, deadly.deaths = shared, deadly.deaths + 1
                return
        self._deadly.append(_Deadly(trial.features, status))

    def _skips(self, trial: Trial) -> bool:
        if self.is_thorough:
            return False
        if self._gave_up or (trial.may_skip and trial.in_crash_region and self._known_crashes > 1):
            return True
        # A pinned case is spared only once the gate is red anyway.
        patience = 1 if trial.may_skip else 3
        return any(
            each.deaths >= _DEATHS_TO_SKIP[each.status] * patience and each.shared <= trial.features
            for each in self._deadly
        )
