"""What a run is asked to do, and the tasks that this comes to for one backend."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from poolcheck.adapters.base import Adapter
from poolcheck.case import Case
from poolcheck.errors import UsageError
from poolcheck.ops import OPS
from poolcheck.runner.gate.baseline import Gate
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.tasks import REPLAY, TASK_CASES, WITNESS, Part, Task, in_tasks
from poolcheck.space import Space
from poolcheck.suites import blocks
from poolcheck.suites.blocks import DEFAULT_SUITES, DRAWN_SUITES, Block
from poolcheck.suites.cover import best_cover
from poolcheck.suites.profiles import PROFILES, Profile
from poolcheck.suites.sparse import past_int32
from poolcheck.validity import has_output
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import size_of

NO_WIDE_PADS = Space.of({}, {"its dialect refuses it": ["explicit pad above half the kernel"]})
_TASK_MILLISECONDS = 8000
_FEWEST_IN_A_COVER = 20
_CHEAP = 256  # Up to so many taps, a call costs about the same whatever its size.
_LEAST_SHARE = 0.15  # A backend that can afford less than this gets the cases that cover most.
_SHARES_OF_COVER = {"grid": 0.7, "search": 0.2, "invalid": 0.1}
_WITH_EVERY_OP = 1.4  # A backend that offers every op gets so many times a profile's cases.


@dataclass(frozen=True)
class Plan:
    suites: Sequence[str] = DEFAULT_SUITES
    profile: str = ""  # By default the one that was recorded, or else `default`.
    seed: int = 0
    minutes: float | None = None
    asked: Space = Space()  # noqa: RUF009
    records: bool = False  # For an update of the baseline.
    keeps_answers: bool = False  # That update is on a second kind of CPU.
    pins_search: bool = False  # For a comparison, whose two sides have one seed.
    runs_every_pin: bool = True  # Or only those of `suites`, as the user has named these.
    shrinks: bool = True
    strict: bool = False

    def check(self) -> None:
        """Refuse it before any backend is loaded."""
        if self.work and not self.drawn and not any(self.listed.values()):
            raise UsageError("the suites have no cases")
        self.listed  # noqa: B018
        either = Space.of({"op": list(OPS), "quantization": [False, True]})
        if not (either & self.asked).variants:
            raise UsageError(self.asked.why_empty())

    @cached_property
    def work(self) -> Profile:
        return blocks.profile_named(self.profile or "default")

    @cached_property
    def suite_names(self) -> list[str]:
        return blocks.suite_names(self.suites)

    @cached_property
    def drawn(self) -> list[str]:
        return [suite for suite in self.suite_names if suite in DRAWN_SUITES]

    @cached_property
    def listed(self) -> dict[str, list[Case]]:
        return {s: blocks.listed_cases(s) for s in self.suite_names if s not in DRAWN_SUITES}


class Schedule:
    def __init__(
        self, plan: Plan, backend: Backend, gate: Gate, deadline: float | None = None
    ) -> None:
        self.plan, self.backend, self.gate = plan, backend, gate
        self.deadline = deadline or math.inf
        self.space = backend.space & plan.asked
        cases = (plan.work.grid + plan.work.fills + plan.work.search) * _WITH_EVERY_OP
        self.share = min(1, plan.work.seconds * 1000 / backend.milliseconds / cases)
        self.is_slow = self.share < _LEAST_SHARE
        left_out = () if plan.records else gate.lock.left_out
        self.variants = [v for v in self.space.variants if str(v) not in left_out]
        self.left_out = [str(v) for v in self.space.variants if str(v) in left_out]
        self.planned: set[object] = set()  # The keys of what the suites hold today.
        self._scheduled = {key for task in self.pinned() for key in keys_of(task)}

    def witnesses(self) -> Iterator[tuple[Fault, Task]]:
        for fault in self.gate.faults:
            if not self.plan.asked.refusal(fault.witness):
                yield fault, self._alone(WITNESS, fault.witness, fault.earlier * fault.repeats)

    def pinned(self) -> list[Task]:
        """As they were recorded, whatever the backend offers or costs now."""
        plan = self.plan
        if plan.runs_every_pin:
            return self.gate.lock.tasks
        # A file of cases may be named by another path than it was recorded under.
        stored = {self.backend.asked(c).digest for cases in plan.listed.values() for c in cases}
        return [
            task
            for task in self.gate.lock.tasks
            if task.suite in plan.suite_names or not stored.isdisjoint(keys_of(task))
        ]

    def unpinned(self) -> list[Task]:
        return [*self._listed(), *self.drawn(self.space, self.plan.drawn)]

    def replayed(self, cases: Sequence[tuple[Case, Sequence[Case] | None]]) -> Iterator[Task]:
        """A case that comes with its earlier calls, if only with none, gets a worker of its own."""
        together: list[Case] = []
        for case, earlier in cases:
            if earlier is None:
                together.append(case)
            else:
                yield from self._stored(REPLAY, together)
                yield self._alone(REPLAY, case, earlier)
                together = []
        yield from self._stored(REPLAY, together)

    def drawn(self, space: Space, suites: Iterable[str], round_: int = 0) -> Iterator[Task]:
        plan = self.plan
        for suite in suites:
            # The cover is chosen among the same cases in every profile.
            work, share = (PROFILES["default"], 1.0) if self.is_slow else (plan.work, self.share)
            within = self._of_grid(space) if suite == "grid" else space
            found = blocks.drawn_blocks(suite, within, work, plan.seed, share, round_, self._speed)
            own = [block for block in found if block.variant in self.variants]
            if self.is_slow:
                cover = [case for case in self._cover(suite, own) if self._is_new(case.digest)]
                self._scheduled.update(case.digest for case in cover)
                # A run that is cut short has then tried the most. Within a size, the best lead.
                cover.sort(key=lambda case: max(size_of(case).work, _CHEAP).bit_length())
                yield from self._stored(suite, cover)
            else:
                new = (Part(block) for block in own if self._is_new(_key(block)))
                yield from in_tasks(suite, new, self._task_cases)

    def _listed(self) -> Iterator[Task]:
        """Never thinned."""
        for suite, cases in self.plan.listed.items():
            fitted = blocks.fitted_cases(suite, self._of_grid(self.space))
            fitted += past_int32(self.space) if suite == "large" else []
            sent = [
                self.backend.asked(case)
                for case in (*cases, *fitted)
                if blocks.is_sent(suite, case, self.space)
                and not self.plan.asked.refusal(case)
                and (suite not in blocks.SUITES or str(case.variant) not in self.left_out)
            ]
            yield from self._stored(suite, (c for c in sent if self._is_new(c.digest)))

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._scheduled
        self.planned.add(key)
        if not isinstance(key, str):  # A file may hold one case twice.
            self._scheduled.add(key)
        return is_new

    def _stored(self, suite: str, cases: Iterable[Case]) -> Iterator[Task]:
        for block in blocks.listed_blocks(suite, map(self.backend.asked, cases), self._task_cases):
            yield Task(suite, (Part(block, self.gate.lock.pins_for(block.listed)),))

    def _alone(self, suite: str, case: Case, earlier: Sequence[Case]) -> Task:
        (task,) = self._stored(suite, [case])
        return task._replace(earlier=tuple(map(self.backend.asked, earlier)))

    def _of_grid(self, space: Space) -> Space:
        """Where wide pads are invalid, a third of the sliding pools would test only a refusal."""
        refuses = self.backend.dialect.pad_above_half == "refused"
        return space & NO_WIDE_PADS if refuses else space

    def _cover(self, suite: str, among: list[Block]) -> list[Case]:
        count = max(_FEWEST_IN_A_COVER, self.plan.work.seconds * 1000 / self.backend.milliseconds)
        cases = [
            case
            for block in among
            if block.suite not in blocks.HEAVY_PARTS and time.time() < self.deadline
            for case in block.cases()
        ]
        if suite == "invalid":  # Its few ordinary cases would cover more, and crowd the rest out.
            cases = [case for case in cases if not has_output(case, self.backend.dialect)]
        share = math.ceil(count * _SHARES_OF_COVER[suite])
        return best_cover(cases, share, self.space, self.backend.dialect, self.deadline)

    @property
    def _speed(self) -> float:
        return Adapter.milliseconds / self.backend.milliseconds

    @property
    def _task_cases(self) -> int:
        batch = self.backend.adapter.batch
        affordable = int(_TASK_MILLISECONDS / self.backend.milliseconds) // batch * batch
        return max(batch, min(TASK_CASES, affordable), 4)


def _key(block: Block) -> object:
    return block.space, block.name, block.size if block.suite == "search" else 0


def keys_of(task: Task) -> list[object]:
    """One for each of its drawn blocks, or for each of its stored cases."""
    first = task.parts[0].block
    if first.variant:
        return [_key(part.block) for part in task.parts]
    return [case.digest for case in first.listed]
