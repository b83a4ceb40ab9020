"""What running some cases on one backend has shown."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from poolcheck.case import Case
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.gate import Decision
from poolcheck.space import Space


class Call(NamedTuple):
    case: Case
    times: int
    passed: bool = False  # And was counted so.


@dataclass(eq=False)
class Lead:
    """A case that turns the gate red, unless it proves innocent."""

    failure: Failure
    decision: Decision
    pin: str | None = None
    place: tuple[str, int] = ("", 0)  # Of its pin: the digest of its group, and its position.
    calls: list[Call] = field(default_factory=list)  # All that its worker made...
    turn: int = 0  # ...and how many of them came before it.
    is_counted: bool = True
    entry: str = ""  # The id of the format 1 entry whose witness it is.

    @property
    def history(self) -> list[Call]:
        return self.calls[: self.turn]


class Sample(NamedTuple):
    """The smallest of some cases that went alike, their number, and their ops and ranks."""

    smallest: Failure
    cases: int
    places: frozenset[tuple[str, int]]

    @staticmethod
    def of(failure: Failure, cases: int = 1) -> Sample:
        return Sample(failure, int(cases), frozenset({(failure.case.op, failure.case.rank)}))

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
    coverage: Counter[str] = field(default_factory=Counter)
    # "with output", "skipped", "unpinned", "shared deaths", "drawn" and, of those, "turned down".
    counts: Counter[str] = field(default_factory=Counter)
    passes: set[int] = field(default_factory=set)  # The features of cases that did not fail.
    leads: list[Lead] = field(default_factory=list)
    excused: dict[tuple[str, ...], Sample] = field(default_factory=dict)  # By the faults' ids.
    open_points: dict[str, Sample] = field(default_factory=dict)
    changed: dict[str, Sample] = field(default_factory=dict)  # Open points that left their pins.
    unrun: set[str] = field(default_factory=set)  # Faults with a wrong pin that was not tried.
    pins: dict[str, dict[int, str]] = field(default_factory=dict)  # If they are being recorded.
    digests: dict[tuple[Space, str], str] = field(default_factory=dict)  # By block name.
    results: dict[tuple[int, int], Failure] = field(default_factory=dict)  # Of a replay, in order.
    has_hung: bool = False

    def recount(self, now: Failure, was: str, is_counted: bool = True) -> None:
        case = now.case.written_out()
        self.outcomes[case.op, case.rank, was] -= is_counted
        self.outcomes[case.op, case.rank, now.verdict.outcome] += is_counted
        for key, old in self.results.items():
            if old.case.written_out() == case:
                self.results[key] = now

    def add(self, other: Tally) -> None:
        for name in (each.name for each in fields(self)):
            own, more = getattr(self, name), getattr(other, name)
            if name in ("excused", "open_points", "changed"):
                own.update({key: sample.joined(own.get(key)) for key, sample in more.items()})
            elif name == "leads":
                own += more
            elif name == "has_hung":
                self.has_hung |= more
            else:
                own.update(more)
