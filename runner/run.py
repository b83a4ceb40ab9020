"""One backend's way through a run: plan, run, judge and gate, and then triage what is new."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from poolcheck.case import Case
from poolcheck.runner import learning
from poolcheck.runner.executors import Step
from poolcheck.runner.gate.baseline import Gate
from poolcheck.runner.plan import Plan, Schedule
from poolcheck.runner.result import CaseResult
from poolcheck.runner.sweep import Sweep
from poolcheck.runner.tally import Tally
from poolcheck.runner.tasks import REPLAY, Task
from poolcheck.runner.triage.grouping import Triage
from poolcheck.space import Space
from poolcheck.workers.backend import Backend

_TASKS_A_ROUND = 40  # Failures are held whole until they are triaged, so this bounds the memory.
_SHARE_FOR_TRIAGE = 0.1  # Of --minutes.
_TURNED_DOWN = 0.25  # The share of unsupported cases at which it pays to learn what is offered.
# An update searches on until so many searches in a row show nothing new, or this many in all.
_QUIET_SEARCHES, _MOST_SEARCHES = 6, 24


class BackendRun:
    """`rounds` gives lists of steps. All of one list are done before the next is asked for."""

    def __init__(self, backend: Backend, plan: Plan, gate: Gate, started: float) -> None:
        self.backend, self.plan, self.gate = backend, plan, gate
        deadline = last_call = None
        if plan.minutes:
            deadline = started + 60 * plan.minutes
            last_call = deadline - 60 * plan.minutes * _SHARE_FOR_TRIAGE
        self.schedule, self.tally = Schedule(plan, backend, gate, last_call), Tally()
        stacks = bool(plan.work.fills) and not plan.pins_search
        self.sweep = Sweep(gate.faults, plan.asked, plan.records, stacks, last_call)
        self.triage = Triage(plan, gate.faults, self.schedule.variants, deadline)
        self.has_swept = False  # Whether the suites have all run.
        self.learnt: Space | None = None
        self.witnesses: dict[str, CaseResult] = {}  # By the id of a known fault.
        self.tasks: list[Task] = []  # All that were planned...
        self.done: dict[int, Tally] = {}  # ...and, by number, the results and pins of each.

    def rounds(
        self, replayed: Sequence[tuple[Case, Sequence[Case] | None]]
    ) -> Iterator[list[Step]]:
        schedule, plan = self.schedule, self.plan
        witnesses = [self._step(task, fault.id) for fault, task in schedule.witnesses()]
        tasks = [*schedule.replayed(replayed), *schedule.pinned()]
        yield from self._swept([*tasks, *schedule.unpinned()], witnesses)
        self.has_swept = True

        if plan.drawn and self._turns_much_down() and not self.tally.is_stopped:
            yield from self._learnt()
        space = self.learnt or schedule.space
        yield from self._swept(schedule.drawn(space, plan.drawn if self.learnt else ()))
        yield from self._triaged()

        quiet = 0
        for round_ in itertools.count(1, 2):
            if not self._searches_on(round_, quiet):
                break
            clauses = self.triage.clause_count
            searches = (schedule.drawn(space, ["search"], round_ + n) for n in range(2))
            yield from self._swept(itertools.chain(*searches))
            yield from self._triaged()
            quiet = quiet + 2 if clauses == self.triage.clause_count else 0

        if self.tally.open_points and plan.shrinks and not self.backend.is_slow:
            points = self.tally.open_points
            yield [Step(points.update, partial(self.triage.shrunk, points), self.backend)]

    def _searches_on(self, round_: int, quiet: int) -> bool:
        if self.tally.is_stopped or not self.schedule.variants:
            return False
        if self.sweep.deadline:
            return time.time() < self.sweep.deadline
        updates = self.plan.records and not self.plan.pins_search and "search" in self.plan.drawn
        can = updates and not self.schedule.is_slow
        return can and quiet < _QUIET_SEARCHES and round_ < _MOST_SEARCHES

    def _turns_much_down(self) -> bool:
        counts = self.tally.counts
        return counts["turned down"] > _TURNED_DOWN * counts["sent"]

    def _learnt(self) -> Iterator[list[Step]]:
        space, tally = self.schedule.space, self.tally
        if self.schedule.is_slow:  # Too slow to be asked, so it goes by what it has refused.
            self.learnt = learning.without_refused(space, tally.refused, tally.coverage)
        else:
            asking = partial(learning.learn, space, self.sweep.deadline)
            yield [Step(partial(setattr, self, "learnt"), asking, self.backend)]

    def _swept(self, tasks: Iterable[Task], first: Sequence[Step] = ()) -> Iterator[list[Step]]:
        by_suite: dict[str, list[Step]] = {}
        for task in tasks:
            by_suite.setdefault(task.suite, []).append(self._step(task))
        # The suites take turns, so that a run that is cut short has tried some of each.
        turns = itertools.chain(*itertools.zip_longest(*by_suite.values()))
        steps = [*first, *filter(None, turns)]
        for start in range(0, len(steps), _TASKS_A_ROUND):
            yield from self._triaged() if start else ()
            yield steps[start : start + _TASKS_A_ROUND]

    def _step(self, task: Task, fault_id: str = "") -> Step:
        self.tasks.append(task)
        take = partial(self._take, len(self.tasks) - 1, fault_id)
        return Step(take, partial(self.sweep.run, task), self.backend)

    def _take(self, number: int, fault_id: str, tally: Tally) -> None:
        self.tally.add(tally)
        if fault_id and tally.results:
            self.witnesses[fault_id] = tally.results[0]
        is_kept = self.tasks[number].suite != "search" or self.plan.pins_search
        results = tally.results if self.tasks[number].suite == REPLAY else []
        self.done[number] = Tally(results=results, recorded=tally.recorded if is_kept else None)

    def _triaged(self) -> Iterator[list[Step]]:
        def take(triage: Triage) -> None:
            self.triage, self.tally.failures = triage, []

        if self.tally.failures and self.plan.shrinks:
            yield [Step(take, partial(self.triage.of, self.tally.failures), self.backend)]
        elif self.tally.failures:
            take(self.triage.without_running(self.tally.failures))
