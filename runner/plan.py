"""What a run is asked to do, and the tasks that this comes to for one backend."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from poolcheck.case import Case
from poolcheck.errors import UsageError
from poolcheck.ops import OPS, VARIANTS
from poolcheck.runner import pins
from poolcheck.runner.gate import Gate
from poolcheck.space import Space
from poolcheck.suites import blocks
from poolcheck.suites.blocks import DEFAULT_SUITES, DRAWN_SUITES, Block
from poolcheck.suites.cover import best_cover
from poolcheck.suites.profiles import PROFILES, Profile
from poolcheck.validity import has_output
from poolcheck.workers.backend import Backend

_TASK_CASES = 1200
_FEWEST = 20
_LEAST_SHARE = 0.15  # A backend that can afford less than this gets the cases that cover most.
_SHARES_OF_COVER = {"grid": 0.7, "search": 0.2, "invalid": 0.1}
NO_WIDE_PADS = Space.of({}, {"its dialect refuses it": ["explicit pad above half the kernel"]})


@dataclass(frozen=True)
class Plan:
    suites: Sequence[str] = DEFAULT_SUITES
    profile: str = "default"
    seed: int = 0
    minutes: float | None = None
    asked: Space = Space()  # noqa: RUF009
    only_ops: Sequence[str] = ()  # Leaves the others out, and gives these no more work for that.
    records: bool = False  # For an update of the baseline...
    searches_on: bool = True  # ...which then goes on until it finds nothing new.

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
        return blocks.profile_named(self.profile)

    @cached_property
    def drawn(self) -> list[str]:
        return [suite for suite in blocks.suite_names(self.suites) if suite in DRAWN_SUITES]

    @cached_property
    def listed(self) -> dict[str, list[Case]]:
        names = blocks.suite_names(self.suites)
        return {suite: blocks.listed_cases(suite) for suite in names if suite not in DRAWN_SUITES}


class Schedule:
    def __init__(self, plan: Plan, backend: Backend, gate: Gate) -> None:
        self.plan, self.backend, self.gate = plan, backend, gate
        self.space = backend.space & plan.asked
        cases = (plan.work.grid + plan.work.fills + plan.work.search) * 1.4
        self.share = min(1, plan.work.seconds * 1000 / backend.milliseconds / cases)
        self.is_slow = self.share < _LEAST_SHARE
        covers = gate.covers if gate.covers and not plan.records else VARIANTS
        wanted = [v for v in self.space.variants if v.op in (plan.only_ops or [v.op])]
        self.variants = [variant for variant in wanted if str(variant) in covers]
        self.left_out = [str(variant) for variant in wanted if variant not in self.variants]

    def listed(self) -> Iterator[Block]:
        """Never thinned."""
        for suite, cases in self.plan.listed.items():
            sent = [
                case
                for case in cases
                if blocks.is_sent(suite, case, self.space)
                and self.wants(case)
                and (suite not in blocks.SUITES or str(case.variant) not in self.left_out)
            ]
            yield from blocks.listed_blocks(suite, sent, self._task_cases)

    def wants(self, case: Case) -> bool:
        return case.op in (self.plan.only_ops or [case.op]) and not self.plan.asked.refusal(case)

    def drawn(self, space: Space, suites: Iterable[str], round_: int = 0) -> Iterator[Block]:
        plan = self.plan
        for suite in suites:
            # The cover is chosen among the same cases in every profile, so its pins hold in all.
            work, share = (PROFILES["default"], 1.0) if self.is_slow else (plan.work, self.share)
            within = self.of_grid(space) if suite == "grid" else space
            found = blocks.drawn_blocks(suite, within, work, plan.seed, share, round_)
            own = [block for block in found if block.variant in self.variants]
            yield from self._covering(suite, own) if self.is_slow else own

    def of_grid(self, space: Space) -> Space:
        """Where wide pads are invalid, a third of the sliding pools would test only a refusal."""
        refuses = self.backend.dialect.pad_above_half == "refused"
        return space & NO_WIDE_PADS if refuses else space

    def _covering(self, suite: str, among: list[Block]) -> list[Block]:
        count = max(_FEWEST, self.plan.work.seconds * 1000 / self.backend.milliseconds)
        cases = [case for block in among if block.suite != "vast" for case in block.cases()]
        if suite == "invalid":  # Its few ordinary cases would cover more, and crowd the rest out.
            cases = [case for case in cases if not has_output(case, self.backend.dialect)]
        share = math.ceil(count * _SHARES_OF_COVER[suite])
        chosen = best_cover(cases, share, self.space, self.backend.dialect)
        return blocks.listed_blocks(suite, chosen, self._task_cases)

    def recorded(self, run: set[tuple[Space, str]]) -> Iterator[Block]:
        """Pinned blocks that the run has not come to, because what is offered or asked has changed.

        An update takes in all that have a wrong pin too, to know which faults are gone.
        """
        suites = [suite for suite in self.plan.drawn if suite != "search"]
        for space, digests in self.gate.blocks.items():
            wanted = [
                variant
                for variant in (space & self.plan.asked).variants
                if variant.op in (self.plan.only_ops or [variant.op])
            ]
            due = {
                b.name
                for s in suites
                for b in blocks.drawn_blocks(s, space, self.plan.work, 0, self.share)
            }
            for name, digest in digests.items():
                block = Block.named(name, space)
                has_wrong = any(map(pins.is_wrong, pins.decoded(self.gate.pins[digest]).values()))
                is_due = name in due or (self.plan.records and has_wrong)
                if block and is_due and block.variant in wanted and (space, name) not in run:
                    yield block

    @property
    def _task_cases(self) -> int:
        batch = self.backend.adapter.batch
        return max(
            batch, min(_TASK_CASES, int(8000 / self.backend.milliseconds) // batch * batch), 4
        )

    def tasks(self, all_blocks: Iterable[Block]) -> list[list[Block]]:
        """The suites take turns, so that a run that is cut short has tried some of each."""
        by_suite: dict[str, list[list[Block]]] = {}
        most = self._task_cases * (4 if self.plan.work.fills else 1)
        if self.plan.work.fills:  # The ops take turns too, so that the leads come evenly.
            all_blocks = _shuffled_together(list(all_blocks))
        for block in all_blocks:
            tasks = by_suite.setdefault(block.suite, [])
            if not (
                tasks and block.variant and sum(b.size for b in tasks[-1]) + block.size <= most
            ):
                tasks.append([])
            tasks[-1].append(block)
        turns = itertools.zip_longest(*by_suite.values())
        return [task for turn in turns for task in turn if task]


def _shuffled_together(listed: list[Block]) -> list[Block]:
    counts = Counter((block.suite, block.variant) for block in listed)
    return sorted(listed, key=lambda block: block.index / counts[block.suite, block.variant])
