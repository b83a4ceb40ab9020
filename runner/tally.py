"""What the results of some tasks come to. Each result is counted once, as the gate has decided."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from poolcheck.cases.validity import has_output
from poolcheck.findings.report import Change
from poolcheck.runner.allowance import Question
from poolcheck.runner.gate.decision import Decision
from poolcheck.runner.result import CaseResult
from poolcheck.runner.tasks import Task

_LONGEST_REASON = 120


class Decided(NamedTuple):
    """A result, the gate's decision on it, and the calls that came before it."""

    result: CaseResult
    decision: Decision
    # Its worker was given `asked[since:position + 1]`, the last of which is this case.
    asked: Sequence[Question] = ()
    since: int = 0
    position: int = 0
    is_counted: bool = True  # A known fault's witness is no case of a suite.


class Sample(NamedTuple):
    """The smallest of some results that went alike, their number, and their ops and ranks."""

    smallest: CaseResult
    cases: int
    places: frozenset[tuple[str, int]]

    @staticmethod
    def of(result: CaseResult, cases: int) -> Sample:
        return Sample(result, cases, frozenset({(str(result.case.variant), result.case.rank)}))

    def joined(self, other: Sample | None) -> Sample:
        if other is None:
            return self
        one, two = self.smallest.case, other.smallest.case
        # A tie is broken by the cases' text, so that the order of the tasks does not matter.
        is_smaller = one.cells < two.cells or (one.cells == two.cells and repr(one) <= repr(two))
        smallest = self.smallest if is_smaller else other.smallest
        return Sample(smallest, self.cases + other.cases, self.places | other.places)


@dataclass
class Counts:
    """Of cases, unless a comment says otherwise."""

    with_output: int = 0  # They have an answer with at least one element.
    sent: int = 0  # They were drawn within what the backend has declared...
    turned_down: int = 0  # ...and it has called these unsupported all the same.

    broke: int = 0  # They fail the gate...
    moved: int = 0  # ...as do these, which were wrong in another way.
    mended: int = 0
    flaky: int = 0  # Only an entry that is marked flaky excuses them.
    newly_pinned: int = 0

    skipped: int = 0  # They did not run, because too many others crashed or hung.
    not_sampled: int = 0  # They are known to crash or hang, and were not run to the end.
    left_out: int = 0  # They are pinned, but flags such as --op leave them out.
    # The gate needs these, but they did not run: for deaths, for time, or as they were drawn anew.
    missed_for_deaths: int = 0
    missed_for_time: int = 0
    missed_as_redrawn: int = 0

    unfinished_tasks: int = 0  # Of the suites, when time was up.
    doubts: int = 0  # Calls that may have been hanging, or deaths not placed, when time was up.
    stalls: int = 0  # Calls that timed out or were killed, and went well when they were made again.

    def add(self, other: Counts) -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))


@dataclass
class Tally:
    counts: Counts = field(default_factory=Counts)
    outcomes: Counter[tuple[str, int, str]] = field(default_factory=Counter)  # By op and rank.
    unsupported: Counter[str] = field(default_factory=Counter)  # By reason.
    coverage: Counter[str] = field(default_factory=Counter)  # The judged cases, by feature.
    refused: Counter[str] = field(default_factory=Counter)  # Those turned down, by feature.
    outputs: Counter[str] = field(default_factory=Counter)  # The arrays that each op has given.
    reached: Counter[str] = field(default_factory=Counter)  # The calls of each override.
    failures: list[Decided] = field(default_factory=list)
    # By the ids of the known faults that they belong to: what those excuse, and what is mended.
    excused: dict[tuple[str, ...], Sample] = field(default_factory=dict)
    mended: Counter[tuple[str, ...]] = field(default_factory=Counter)
    untried: set[str] = field(default_factory=set)  # Faults with a wrong pin that was not tested.
    open_points: dict[str, Sample] = field(default_factory=dict)
    changed: dict[str, Sample] = field(default_factory=dict)  # Open points that left their pins.
    is_stopped: bool = False  # By the clock, or by an interrupt.
    # These two are of one task, and are not added up.
    results: list[CaseResult] = field(default_factory=list)
    recorded: Task | None = None

    def count_case(self, result: CaseResult, was_sent_as_declared: bool) -> None:
        case, present, op = result.case, result.features, str(result.case.variant)
        self.outcomes[op, case.rank, result.outcome] += 1
        self.counts.sent += was_sent_as_declared
        if result.outcome != "unsupported":
            self.coverage.update(present)
            if has_output(case, result.dialect, present):
                self.counts.with_output += 1
                self.outputs[op] += result.answer.status == "returned"
            return
        self.unsupported[result.answer.message[:_LONGEST_REASON]] += 1
        if was_sent_as_declared:
            self.counts.turned_down += 1
            self.refused.update(present)

    def count_new(self, failure: Decided) -> None:
        self.failures.append(failure)
        if failure.decision.change == Change.WAS_OTHERWISE:
            self.counts.moved += failure.is_counted
        else:
            self.counts.broke += failure.is_counted

    def count_accepted(self, result: CaseResult, decision: Decision, is_counted: bool) -> None:
        """A result that does not fail the gate."""
        if decision.change == Change.WAS_WRONG:
            self.counts.mended += is_counted
            self.mended[decision.faults] += is_counted
        if result.outcome == "fail":
            sample = Sample.of(result, int(is_counted))
            self.excused[decision.faults] = sample.joined(self.excused.get(decision.faults))
            self.counts.flaky += decision.is_flaky
        elif result.outcome == "unspecified" and is_counted:
            sample, point = Sample.of(result, 1), result.difference.symptom
            self.open_points[point] = sample.joined(self.open_points.get(point))
            if decision.change not in (Change.NONE, Change.WAS_WRONG):
                self.changed[point] = sample.joined(self.changed.get(point))

    def add(self, other: Tally) -> None:
        self.counts.add(other.counts)
        counters = "outcomes", "unsupported", "coverage", "refused", "outputs", "reached", "mended"
        for name in counters:
            getattr(self, name).update(getattr(other, name))
        for name in "excused", "open_points", "changed":
            own, more = getattr(self, name), getattr(other, name)
            own.update({key: sample.joined(own.get(key)) for key, sample in more.items()})
        self.untried |= other.untried
        self.failures += other.failures
        self.is_stopped |= other.is_stopped
