"""What some results come to. Each is counted once, as the gate has decided."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from poolcheck.features import Features
from poolcheck.report import WAS_OTHERWISE
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import (
    WAS_SUPPORTED,
    WAS_WRONG,
    Decision,
    Fault,
)
from poolcheck.runner.result import CaseResult
from poolcheck.runner.tasks import WITNESS, Task
from poolcheck.validity import has_output
from poolcheck.workers.session import Call


class History(NamedTuple):
    """The calls that a case's worker made before it: a slice of its task's."""

    calls: Sequence[Call] = ()
    start: int = 0
    stop: int = 0


class Failure(NamedTuple):
    """A result that fails the gate."""

    result: CaseResult
    decision: Decision
    history: History = History()
    is_counted: bool = True  # A known fault's witness is no case of a suite.


class Sample(NamedTuple):
    """The smallest of some results that went alike, their number, and their ops and ranks."""

    smallest: CaseResult
    cases: int
    places: frozenset[tuple[str, int]]

    def joined(self, other: Sample | None) -> Sample:
        if other is None:
            return self
        one, two = self.smallest.case, other.smallest.case
        first = one.cells < two.cells or (one.cells == two.cells and repr(one) <= repr(two))
        smallest = self.smallest if first else other.smallest
        return Sample(smallest, self.cases + other.cases, self.places | other.places)


@dataclass
class Tally:
    outcomes: Counter[tuple[str, int, str]] = field(default_factory=Counter)  # By op and rank.
    unsupported: Counter[str] = field(default_factory=Counter)  # By reason.
    coverage: Counter[str] = field(default_factory=Counter)  # By feature.
    refused: Counter[str] = field(default_factory=Counter)  # The same, of drawn unsupported cases.
    outputs: Counter[str] = field(default_factory=Counter)  # The arrays that each op has given.
    reached: Counter[str] = field(default_factory=Counter)  # The calls of each override.
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    # By the ids of the faults whose regions hold them: what they excuse, and what is mended.
    excused: dict[tuple[str, ...], Sample] = field(default_factory=dict)
    mended: Counter[tuple[str, ...]] = field(default_factory=Counter)
    untried: set[str] = field(default_factory=set)  # Faults with a wrong pin that was not run.
    rough: dict[str, set[Features]] = field(default_factory=dict)  # What each rough entry excuses.
    open_points: dict[str, Sample] = field(default_factory=dict)
    changed: dict[str, Sample] = field(default_factory=dict)  # Open points that left their pins.
    is_stopped: bool = False  # By the clock, or by an interrupt.
    is_interrupted: bool = False
    # These two are of one task, and are not added up.
    results: list[CaseResult] = field(default_factory=list)
    recorded: Task | None = None

    def count(
        self,
        result: CaseResult,
        present: Features,
        pin: str | None,
        decision: Decision,
        history: History,
        suite: str,
    ) -> None:
        case, outcome, is_counted = result.case, result.outcome, suite != WITNESS
        if is_counted:
            self._count_case(result, present)
            self.counts["unpinned"] += pin is None and suite != "search"
        if decision.change == WAS_WRONG:
            self.counts["mended"] += is_counted
            self.mended[decision.faults] += is_counted
        if decision.is_new:
            what = {WAS_OTHERWISE: "moved", WAS_SUPPORTED: "lost"}.get(decision.change, "broke")
            self.counts[what] += is_counted
            self.failures.append(Failure(result, decision, history, is_counted))
        elif outcome == "fail":
            sample = Sample(result, int(is_counted), frozenset({(str(case.variant), case.rank)}))
            self.excused[decision.faults] = sample.joined(self.excused.get(decision.faults))
            self.counts["flaky"] += decision.is_flaky
        elif outcome == "unspecified" and is_counted:
            sample = Sample(result, 1, frozenset({(str(case.variant), case.rank)}))
            point = result.difference.symptom
            self.open_points[point] = sample.joined(self.open_points.get(point))
            if decision.change not in ("", WAS_WRONG):
                self.changed[point] = sample.joined(self.changed.get(point))

    def _count_case(self, result: CaseResult, present: Features) -> None:
        case = result.case
        self.outcomes[str(case.variant), case.rank, result.outcome] += 1
        if result.outcome == "unsupported":
            self.unsupported[result.answer.message[:120]] += 1
            return
        self.coverage.update(present)
        if has_output(case, result.dialect, present):
            self.counts["with output"] += 1
            self.outputs[str(case.variant)] += result.answer.status == "returned"

    def count_sent(self, result: CaseResult, present: Features) -> None:
        """A drawn case within what the backend has declared."""
        self.counts["sent"] += 1
        if result.outcome == "unsupported":
            self.counts["turned down"] += 1
            self.refused.update(present)

    def keep_for_regions(
        self, decision: Decision, faults: Sequence[Fault], present: Features
    ) -> None:
        """An update gives each entry whose region is rough a true one, from these."""
        for fault in faults:
            if fault.also_needs and fault.id in decision.faults:
                self.rough.setdefault(fault.id, set()).add(present)

    def leave_open(self, pin: str | None, inside: Sequence[Fault]) -> None:
        """A wrong answer that was not asked for, or is another CPU's, may be there still."""
        if pin and pins.is_wrong(pin):
            self.untried.update(fault.id for fault in inside)

    def leave_out(self, pin: str | None, inside: Sequence[Fault], by_request: bool) -> None:
        """A case that was not run. `by_request` if that is what the user's flags asked for."""
        self.leave_open(pin, inside)
        if by_request:
            self.counts["pins left out"] += pin is not None
        elif pins.is_death(pin):
            self.counts["not sampled"] += 1
        else:
            self.counts["skipped"] += 1
            self.counts["pins skipped"] += pin is not None

    def add(self, other: Tally) -> None:
        counters = "outcomes", "unsupported", "coverage", "refused", "outputs", "counts", "mended"
        for name in *counters, "reached", "untried":
            getattr(self, name).update(getattr(other, name))
        for name in "excused", "open_points", "changed":
            own, more = getattr(self, name), getattr(other, name)
            own.update({key: sample.joined(own.get(key)) for key, sample in more.items()})
        for id_, seen in other.rough.items():
            self.rough.setdefault(id_, set()).update(seen)
        self.failures += other.failures
        self.is_stopped |= other.is_stopped
        self.is_interrupted |= other.is_interrupted
