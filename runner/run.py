"""One backend's run, from top to bottom.

The schedule says which tasks there are. A sweep runs a task, judges its answers and puts them to
the gate, which settles the exit status. Triage then only describes the new failures. Each backend
runs this in a thread of its own, which hands the real work to the jobs that all of them share.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import partial

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.runner import learning
from poolcheck.runner.executors import Jobs
from poolcheck.runner.gate.baseline import Record
from poolcheck.runner.gate.lock import Exploration
from poolcheck.runner.guided import Guidance, guided_cases
from poolcheck.runner.plan import Plan
from poolcheck.runner.result import CaseResult
from poolcheck.runner.schedule import Replayed, Schedule
from poolcheck.runner.sweep import Sweep
from poolcheck.runner.tally import Tally
from poolcheck.runner.tasks import Kind, Task
from poolcheck.runner.triage.grouping import Triage
from poolcheck.suites.blocks import GUIDED, profile_named
from poolcheck.workers.backend import Backend

_TASKS_A_ROUND = 40  # Failures are held whole until they are triaged, so this bounds the memory.
_SHARE_FOR_TRIAGE = 0.1  # Of --minutes.
_TURNED_DOWN = 0.25  # The share of unsupported cases at which it pays to learn what is offered.
# An update searches on until 6 searches in a row show nothing new, or until it has made 24.
_QUIET_SEARCHES, _MOST_SEARCHES = 6, 24
_SEARCHES_AT_ONCE = 2


class BackendRun:
    """After `run`, or an interrupt of it, the attributes hold all that was found."""

    def __init__(
        self, backend: Backend, plan: Plan, record: Record, jobs: Jobs, started: float
    ) -> None:
        self.backend, self.plan, self.record, self.jobs = backend, plan, record, jobs
        deadline = self.sweep_deadline = None
        if plan.minutes:
            deadline = started + 60 * plan.minutes
            self.sweep_deadline = deadline - 60 * plan.minutes * _SHARE_FOR_TRIAGE
        self.schedule = Schedule(plan, backend, record, self.sweep_deadline)
        self.sweep = Sweep(
            faults=record.faults,
            offers=record.lock.offers,
            wanted=plan.asked,
            is_update=plan.is_update,
            of_a_model=plan.of_a_model,
            deadline=self.sweep_deadline,
        )
        self.triage = Triage(plan, record, self.schedule.variants, deadline)

        self.tally = Tally()
        self.tasks: list[Task] = []  # All that were started.
        # By the number of a task: the results of a witness or a replay, and the pins of an update.
        self.results: dict[int, list[CaseResult]] = {}
        self.recorded: dict[int, Task] = {}
        self.witnesses: dict[str, int] = {}  # By a known fault's id, the number of its task.
        self.first_failures: dict[str, Case] = {}  # By kind, for whoever watches.
        self.learnt: Space | None = None  # What the backend offers, if it declares more.
        self.why_unguided = ""
        self.has_swept = False  # Whether the suites have all run.

    def run(self, replayed: Sequence[Replayed]) -> None:
        schedule = self.schedule
        explorations = self._start_exploring()
        tasks: list[Task] = []
        # The witnesses are swept first, so a place in this list is also the task's number.
        for fault, task in schedule.witnesses():
            self.witnesses[fault.id] = len(tasks)
            tasks.append(task)
        tasks += schedule.replayed(replayed)
        # The recorded tasks go first, as the gate gives no verdict without them.
        tasks += _in_turns(schedule.recorded)
        tasks += _in_turns([*schedule.listed(), *schedule.drawn(schedule.space)])
        self._sweep(tasks)
        self._sweep(self._guided_tasks(explorations))
        self.has_swept = True

        self.learnt = self._learn_what_is_offered()
        if self.learnt:
            self._sweep(_in_turns(schedule.drawn(self.learnt)))
        self._triage()
        self._search_on(self.learnt or schedule.space)

        points = self.tally.open_points
        if points and self.plan.shrinks and not self.backend.is_slow and not self.jobs.is_stopped:
            points.update(self.jobs.call(partial(self.triage.shrunk, points), self.backend))

    def _sweep(self, tasks: Sequence[Task]) -> None:
        for start in range(0, len(tasks), _TASKS_A_ROUND):
            if start:
                self._triage()
            some, first = tasks[start : start + _TASKS_A_ROUND], len(self.tasks)
            self.tasks += some
            works = [partial(self.sweep.run, task) for task in some]
            for number, tally in self.jobs.each(works, self.backend):
                self.tally.add(tally)
                for failure in tally.failures:
                    self.first_failures.setdefault(failure.result.kind, failure.result.case)
                self.results[first + number] = tally.results
                if tally.recorded:
                    self.recorded[first + number] = tally.recorded

    def _triage(self) -> None:
        failures = self.tally.failures
        if failures and self.plan.shrinks and not self.jobs.is_stopped:
            self.triage = self.jobs.call(partial(self.triage.of, failures), self.backend)
        else:
            self.triage.without_running(failures)
        self.tally.failures = []

    def _start_exploring(self) -> dict[Kind, Future[Guidance]]:
        """Native code is asked for its own branches, while the other suites run."""
        plan, lock, works = self.plan, self.record.lock, {}
        if GUIDED in plan.suite_names and lock.exploration:
            # An unchanged kernel shows no new path only if it is explored just as it was then.
            stored = [task.parts[0].block.listed for task in lock.tasks if task.suite == GUIDED]
            works[Kind.NEW_PATH] = partial(_explore, lock.exploration, [*itertools.chain(*stored)])
        if GUIDED in plan.suite_names and self.schedule.hunts(GUIDED):
            today = Exploration(plan.asked, plan.profile, plan.seed or 0)
            works[Kind.UNRECORDED] = partial(_explore, today, None)
        return {kind: self.jobs.submit(work, self.backend) for kind, work in works.items()}

    def _guided_tasks(self, explorations: dict[Kind, Future[Guidance]]) -> list[Task]:
        tasks: list[Task] = []
        for kind, future in explorations.items():
            guidance, schedule = self.jobs.result(future), self.schedule
            self.why_unguided = self.why_unguided or guidance.obstacle
            wanted = [case for case in guidance.cases if case.variant in schedule.variants]
            tasks += schedule.listing(kind, GUIDED, schedule.unscheduled(wanted))
        return tasks

    def _learn_what_is_offered(self) -> Space | None:
        """A backend that declares little and turns much down would get few cases that it takes."""
        schedule, tally = self.schedule, self.tally
        turns_much_down = tally.counts.turned_down > _TURNED_DOWN * tally.counts.sent
        is_hunting = any(map(schedule.hunts, self.plan.drawn))
        if not turns_much_down or not is_hunting or tally.is_stopped or self.jobs.is_stopped:
            return None
        if self.backend.is_slow:  # It is too slow to be asked, so we go by what it has refused.
            return learning.without_refused(schedule.space, tally.refused, tally.coverage)
        return self.jobs.call(
            partial(learning.learn, schedule.space, self.sweep_deadline), self.backend
        )

    def _search_on(self, space: Space) -> None:
        """Until --minutes is up or, in an update, until the faults' regions stop growing."""
        quiet = 0
        for round_ in itertools.count(1, _SEARCHES_AT_ONCE):
            if not self._has_reason_to_search(round_, quiet):
                return
            clauses = self.triage.clause_count
            rounds = range(round_, round_ + _SEARCHES_AT_ONCE)
            self._sweep([task for n in rounds for task in self.schedule.further_search(space, n)])
            self._triage()
            quiet = quiet + _SEARCHES_AT_ONCE if clauses == self.triage.clause_count else 0

    def _has_reason_to_search(self, round_: int, quiet: int) -> bool:
        plan = self.plan
        if self.tally.is_stopped or self.jobs.is_stopped or not self.schedule.variants:
            return False
        if self.sweep_deadline:
            return time.time() < self.sweep_deadline
        learns = plan.is_update and plan.learns_regions and "search" in plan.drawn
        is_worth_it = quiet < _QUIET_SEARCHES and round_ < _MOST_SEARCHES
        return learns and is_worth_it and not self.backend.is_slow


def _explore(exploration: Exploration, recorded: list[Case] | None, backend: Backend) -> Guidance:
    asked, profile, seed = exploration
    return guided_cases(backend, backend.space & asked, profile_named(profile), seed, recorded)


def _in_turns(tasks: Iterable[Task]) -> list[Task]:
    """The suites take turns, so that a run which is cut short has tried some of each."""
    by_suite: dict[str, list[Task]] = {}
    for task in tasks:
        by_suite.setdefault(task.suite, []).append(task)
    return [task for turn in itertools.zip_longest(*by_suite.values()) for task in turn if task]
