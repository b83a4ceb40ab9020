"""One backend's way through a run: sweep, learn, reduce, and again while there is more to do."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from poolcheck.case import Case
from poolcheck.features import features
from poolcheck.ops import Variant
from poolcheck.runner import known, learning, pins
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.gate import Gate
from poolcheck.runner.plan import Plan, Schedule
from poolcheck.runner.reduce.reducer import Reducer, Reduction
from poolcheck.runner.reduce.shrink import Shrinker
from poolcheck.runner.reduce.statistics import mask_of
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.sweep import Sweep, file_lead
from poolcheck.runner.tally import Lead, Sample, Tally
from poolcheck.space import Space
from poolcheck.suites import grid
from poolcheck.suites.blocks import Block, listed_blocks
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session

_ROUND_TASKS = 40  # Between two reductions, so that the leads take bounded memory.
_MOST_PASSES = 40_000
_WASTE = 0.25  # The share of drawn cases turned down at which it pays to learn what is offered.
# An update searches on, so that another seed finds nothing new: at least, and at most, this often.
_UPDATE_ROUNDS, _SEARCHES_A_ROUND = (2, 6), 3


class Step(NamedTuple):
    run: Callable[[Backend], Any]  # In any process.
    take: Callable[[Any], None]
    may_be_cut: bool = False


class Check:
    """`rounds` gives lists of steps. All of one list are done before the next is asked for."""

    def __init__(self, backend: Backend, plan: Plan, gate: Gate) -> None:
        self.backend, self.plan, self.gate = backend, plan, gate
        self.schedule = Schedule(plan, backend, gate)
        self.tally, self.reduction = Tally(), Reduction()
        self.witnesses: dict[str, Failure] = {}
        self.of_state: dict[str, Sample] = {}  # What known faults of state have excused, by id.
        self.learnt: Space | None = None
        self.steps_cut = 0
        self._reducing: list[Lead] = []
        self._has_grown = False  # Whether the last sweep had a lead outside all earlier regions.
        self._run: set[tuple[Space, str]] = set()

    def rounds(self, deadline: float | None) -> Iterator[list[Step]]:
        schedule, suites = self.schedule, self.plan.drawn
        first = [*schedule.listed(), *schedule.drawn(schedule.space, suites)]
        yield from self._swept(first, self._witness_steps())
        counts, space = self.tally.counts, schedule.space
        if counts["turned down"] > _WASTE * counts["drawn"] and not schedule.is_slow:
            yield [Step(partial(learning.learn, space), partial(setattr, self, "learnt"))]
            if self.learnt and self.learnt != space:
                yield from self._swept(schedule.drawn(space := self.learnt, suites))
        yield from self._swept(schedule.recorded(self._run))
        yield from self._reduced()
        searches = (schedule.drawn(space, ["search"], number) for number in itertools.count(1))
        if (
            self.plan.records
            and self.plan.searches_on
            and "search" in suites
            and not schedule.is_slow
            and self._has_grown
        ):
            for number in range(1, _UPDATE_ROUNDS[1] + 1):
                yield from self._swept(
                    itertools.chain(*itertools.islice(searches, _SEARCHES_A_ROUND))
                )
                yield from self._reduced()
                if number >= _UPDATE_ROUNDS[0] and not self._has_grown:
                    break
        while deadline and time.monotonic() < deadline and schedule.variants:
            count = 1 if schedule.is_slow or self.plan.work.fills else 6
            yield from self._swept(
                itertools.chain(*itertools.islice(searches, count)), is_extra=True
            )
            yield from self._reduced()
        yield from self._open_points_shrunk()

    def replay(
        self, cases: Sequence[Case], earlier: Mapping[str, Sequence[Case]]
    ) -> Iterator[list[Step]]:
        """`earlier` has, by a case's label, the calls that must come before it."""
        sweep, steps = Sweep(self.gate, self.plan.records, replays=True), self._witness_steps()
        for needs_state, alike in itertools.groupby(cases, lambda case: case.label in earlier):
            group = list(alike)
            for block in listed_blocks("replay", group, 1 if needs_state else 500):
                run: Callable[[Backend], Tally] = partial(
                    sweep.run, [replace(block, index=len(steps))]
                )
                if needs_state:
                    (case,) = block.listed
                    run = partial(
                        known.run_sequel, self.gate, len(steps), earlier[case.label], case
                    )
                steps.append(Step(run, self._take))
        yield steps
        yield from self._swept(self.schedule.recorded(self._run))
        yield from self._reduced()
        yield from self._open_points_shrunk()

    def _witness_steps(self) -> list[Step]:
        def take(found: tuple[Tally, dict[str, Failure]]) -> None:
            self._take(found[0])
            self.witnesses = found[1]

        faults = [fault for fault in self.gate.faults if self.schedule.wants(fault.witness)]
        return [Step(partial(known.run_witnesses, self.gate, faults), take)] if faults else []

    def _swept(
        self, blocks: Iterable[Block], beside: Sequence[Step] = (), is_extra: bool = False
    ) -> Iterator[list[Step]]:
        sweep, tried = Sweep(self.gate, self.plan.records, self.plan.asked), set()
        steps = list(beside)
        tasks = self.schedule.tasks(blocks)
        for number, task in enumerate(tasks):
            # A reduction can use only one core, so it runs beside the next tasks. The last has
            # none, so a long run's rounds grow shorter.
            left = len(tasks) - number
            if len(steps) >= (min(14, max(3, left)) if self.plan.work.fills else _ROUND_TASKS):
                yield steps
                steps = self._reduction_steps() if len(self.tally.leads) > 200 else []
            self._run.update((block.space, block.name) for block in task if block.is_fixed)
            steps.append(
                Step(partial(sweep.run, task), self._take, is_extra or task[0].suite in tried)
            )
            tried.add(task[0].suite)
        cut_before = self.steps_cut
        yield steps
        self.steps_cut = cut_before if is_extra else self.steps_cut

    def _take(self, tally: Tally) -> None:
        self.tally.add(tally)
        if len(self.tally.passes) > 2 * _MOST_PASSES:  # The same ones are kept, in whatever order.
            self.tally.passes = set(
                sorted(self.tally.passes, key=lambda m: m % 1_000_003)[:_MOST_PASSES]
            )
        if tally.has_hung:
            self.backend = replace(self.backend, has_hung=True)

    def _reduced(self) -> Iterator[list[Step]]:
        if self.tally.leads:
            yield self._reduction_steps()
        self._has_grown, self.reduction.has_grown = self.reduction.has_grown, False

    def _reduction_steps(self) -> list[Step]:
        self._reducing, self.tally.leads = self.tally.leads, []
        found = self.reduction, self._reducing, set(self.tally.passes), self.schedule.variants
        return [Step(partial(_reduce, self.plan, self.gate, *found), self._take_reduction)]

    def _take_reduction(self, reduction: Reduction) -> None:
        tally, of_state = self.tally, dict(reduction.of_state)
        self.reduction = Reduction(reduction.causes, has_grown=reduction.has_grown)
        self._reducing = []
        for lead, id_ in of_state.items():
            self.of_state[id_] = Sample.of(lead.failure, lead.is_counted).joined(
                self.of_state.get(id_)
            )
        for lead, alone in reduction.corrected:
            (digest, position), outcome = lead.place, alone.verdict.outcome
            if digest in tally.pins:
                tally.pins[digest][position] = (
                    pins.RIGHT if outcome == "pass" else pins.pin_of(alone)
                )
            if lead in of_state:
                continue
            # It was harmed by another case's fault, so it counts by what it does alone.
            tally.recount(alone, "fail", lead.is_counted)
            if outcome != "pass" and not (decision := self.gate.decide(alone, lead.pin)).is_red:
                file_lead(Lead(alone, decision, is_counted=lead.is_counted), tally)
        for culprit in reduction.culprits:
            tally.recount(culprit, "pass")

    def _open_points_shrunk(self) -> Iterator[list[Step]]:
        if self.tally.open_points and not self.backend.is_slow:
            yield [
                Step(partial(_shrink_all, self.tally.open_points), self.tally.open_points.update)
            ]

    def settle_without_running(self) -> None:
        """After an interruption: sort the leads as well as can be done on what is known."""
        leads, self.tally.leads = self._reducing + self.tally.leads, []
        if leads:
            trials = Trials(Session(self.backend), 0)
            reducer = Reducer(
                trials, replace(self.gate, faults=[]), self.reduction, self.tally.passes, []
            )
            self._take_reduction(reducer.reduce(leads, False))


def _reduce(
    plan: Plan,
    gate: Gate,
    so_far: Reduction,
    leads: list[Lead],
    passes: set[int],
    variants: list[Variant],
    backend: Backend,
) -> Reduction:
    if (
        len(passes) < 300
    ):  # Too few to tell which features are common, so add some that were not run.
        drawn = (case for variant in variants for case in grid.block(backend.space, variant, 0))
        passes = passes | {mask_of(features(case)) for case in drawn}
    with Session(backend) as session:
        trials = Trials(session, plan.work.seconds, plan.asked)
        return Reducer(trials, gate, so_far, passes, variants).reduce(leads, plan.records)


def _has_face(face: str, failure: Failure) -> bool:
    return failure.face == face


def _shrink_all(points: Mapping[str, Sample], backend: Backend) -> dict[str, Sample]:
    shrunk = {}
    with Session(backend) as session:
        for point, sample in points.items():
            is_alike = partial(_has_face, sample.smallest.face)
            shrinker = Shrinker(Trials(session, 0.5), sample.smallest, is_alike)
            shrinker.descend()
            shrunk[point] = sample._replace(smallest=shrinker.path[-1])
    return shrunk
