"""The tasks that a plan comes to for one backend.

With a baseline, a run is a gate: it repeats the recorded tasks, as a lock file repeats an install.
It adds only cases that could not have been recorded: those that the backend did not offer then and,
in `run.py`, those on new paths through native code. So an unchanged kernel meets nothing new.

Where the user asks for more than was recorded, the run is also a hunt, and draws today's cases.
After `--profile quick --update-baseline`, for example, `--seed 1` hunts in `search`, and
`--profile default` hunts in every suite. A run without a baseline, and an update, always hunt.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.runner import affording
from poolcheck.runner.gate.baseline import Record
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.plan import Plan
from poolcheck.runner.tasks import Kind, Part, Task, in_tasks
from poolcheck.suites import blocks
from poolcheck.suites.blocks import GUIDED, Block
from poolcheck.suites.profiles import Profile
from poolcheck.suites.sparse import past_int32
from poolcheck.workers.backend import Backend


class Replayed(NamedTuple):
    """A case that was given to `replay` or `model`."""

    case: Case
    # Some failures show only after other calls. These are made first, in a fresh worker. With an
    # empty list the case runs alone, and with None it shares a worker with other cases.
    earlier: Sequence[Case] | None = None
    is_from_user: bool = True  # Then a huge argument is no excuse for refusing it.


class Schedule:
    def __init__(
        self, plan: Plan, backend: Backend, record: Record, deadline: float | None = None
    ) -> None:
        self.plan, self.backend, self.record, self.lock = plan, backend, record, record.lock
        self.deadline = deadline or math.inf
        self.space = backend.space & plan.asked
        left_out = () if plan.is_update else self.lock.left_out
        self.variants = [v for v in self.space.variants if str(v) not in left_out]
        self.left_out = [str(v) for v in self.space.variants if str(v) in left_out]
        self.recorded = self._recorded()
        self.planned: set[Hashable] = set()  # The keys of what the suites hold today.
        self._scheduled = {key for task in self.recorded for key in task.keys()}  # noqa: SIM118

    def hunts(self, suite: str) -> bool:
        """Whether all of today's cases of the suite run, and not only those newly offered."""
        plan, lock = self.plan, self.lock
        if plan.is_update or plan.minutes or not lock.tasks or suite not in blocks.SUITES:
            return True
        if plan.has_larger_profile or (suite not in lock.suites and not plan.runs_every_pin):
            return True
        if suite == "search":  # Formats before 4 did not store its cases, so we draw them.
            return plan.has_other_seed or lock.is_of_old_format
        return suite == GUIDED and suite in lock.suites and plan.has_other_seed

    def witnesses(self) -> Iterator[tuple[Fault, Task]]:
        for fault in self.record.faults:
            if not self.plan.asked.refusal(fault.witness):
                yield fault, self._alone(Kind.WITNESS, fault.witness, fault.earlier * fault.repeats)

    def replayed(self, cases: Sequence[Replayed]) -> Iterator[Task]:
        together: list[Case] = []
        for case, earlier, is_from_user in cases:
            if earlier is None:
                together.append(case)
                continue
            yield from self.listing(Kind.REPLAY, "replay", together)
            yield self._alone(Kind.REPLAY, case, earlier)._replace(is_from_user=is_from_user)
            together = []
        yield from self.listing(Kind.REPLAY, "replay", together)

    def listed(self) -> Iterator[Task]:
        """The cases of files that are not recorded. They are never thinned."""
        for suite, cases in self.plan.listed.items():
            if kind := self._kind_of(suite):
                yield from self.listing(kind, suite, self.unscheduled(self._sent(suite, cases)))

    def drawn(self, space: Space) -> Iterator[Task]:
        """The blindly drawn cases within `space` that are not recorded."""
        for suite in self.plan.drawn:
            if kind := self._kind_of(suite):
                yield from self._drawn(kind, suite, space, round_=0)

    def further_search(self, space: Space, round_: int) -> Iterator[Task]:
        return self._drawn(Kind.FURTHER_SEARCH, "search", space, round_)

    def listing(self, kind: Kind, suite: str, cases: Iterable[Case]) -> Iterator[Task]:
        """Tasks for a list of cases, as opposed to blocks that are drawn."""
        most = affording.cases_a_task(self.backend)
        for block in blocks.listed_blocks(suite, map(self.backend.asked, cases), most):
            part = Part(block, self.lock.pins_for(block.listed))
            yield Task(kind, suite, (part,), is_from_user=suite not in blocks.SUITES)

    def unscheduled(self, cases: Iterable[Case]) -> list[Case]:
        """Those that no task has yet. A file may hold a case twice, and then it runs twice."""
        keyed = [(case.digest, case) for case in map(self.backend.asked, cases)]
        new = [case for key, case in keyed if key not in self._scheduled]
        self.planned.update(key for key, _ in keyed)
        self._scheduled.update(key for key, _ in keyed)
        return new

    def has_more_for_an_update(self) -> bool:
        """Whether today's suites hold cases that the record lacks, and that a gate leaves out."""
        suites = [suite for suite in self.plan.suite_names if not self.hunts(suite)]
        if self.plan.is_narrowed:
            return False
        if any(suite not in (*self.lock.suites, GUIDED) for suite in suites):
            return True
        if self.backend.is_slow:  # Its cases would have to be drawn to tell.
            return False
        recorded = {part.block.name for task in self.lock.tasks for part in task.parts}
        drawn = (suite for suite in suites if suite in self.plan.drawn)
        cost = self.backend.milliseconds
        today = (b for s in drawn for b in self._blocks(s, self.space, 0, self.plan.work, cost))
        return any(block.name not in recorded for block in today)

    def _kind_of(self, suite: str) -> Kind | None:
        """None if the suite has nothing to add to the recorded tasks."""
        if self.hunts(suite):
            return Kind.UNRECORDED
        offers = self.lock.offers
        return Kind.NEWLY_OFFERED if offers and self.backend.space not in offers else None

    def _recorded(self) -> list[Task]:
        """As they were recorded, whatever the backend offers or costs now."""
        plan = self.plan
        if plan.runs_every_pin:
            return self.lock.tasks
        # A file of cases may be named by another path than it was recorded under.
        named = {self.backend.asked(c).digest for cases in plan.listed.values() for c in cases}
        return [
            task
            for task in self.lock.tasks
            if task.suite in plan.suite_names or not named.isdisjoint(task.keys())
        ]

    def _sent(self, suite: str, cases: list[Case]) -> Iterator[Case]:
        fitted = blocks.fitted_cases(suite, affording.space_of_grid(self.space, self.backend))
        if suite == "large":
            fitted += past_int32(self.space)
        for case in *cases, *fitted:
            is_left_out = suite in blocks.SUITES and str(case.variant) in self.left_out
            is_asked_for = not is_left_out and not self.plan.asked.refusal(case)
            if is_asked_for and blocks.is_sent(suite, case, self.space):
                yield case

    def _drawn(self, kind: Kind, suite: str, space: Space, round_: int) -> Iterator[Task]:
        backend, profile = self.backend, self.plan.work
        blocks_of = partial(self._blocks, suite, space, round_)
        if backend.is_slow:
            cover = affording.affordable_cover(
                suite, blocks_of, profile, backend, self.space, self.deadline
            )
            yield from self.listing(kind, suite, self.unscheduled(cover))
            return
        parts = [Part(block) for block in blocks_of(profile, backend.milliseconds)]
        keys = [part.keys()[0] for part in parts]
        new = [part for part, key in zip(parts, keys, strict=True) if key not in self._scheduled]
        self.planned.update(keys)
        self._scheduled.update(keys)
        yield from in_tasks(kind, suite, new, affording.cases_a_task(backend))

    def _blocks(
        self, suite: str, space: Space, round_: int, profile: Profile, milliseconds: float
    ) -> list[Block]:
        if suite == "grid":
            space = affording.space_of_grid(space, self.backend)
        seed = self.plan.seed or 0
        found = affording.affordable_blocks(suite, space, profile, seed, round_, milliseconds)
        return [block for block in found if block.variant in self.variants]

    def _alone(self, kind: Kind, case: Case, earlier: Sequence[Case]) -> Task:
        (task,) = self.listing(kind, "replay", [case])
        return task._replace(earlier=tuple(map(self.backend.asked, earlier)), is_from_user=False)
