"""The verdict on one case: does it fail the gate, given what was recorded?

A failure is new unless there is evidence that it is known. Say that a maximum pads with zeros, and
that the baseline has an entry for it. Then:

- A recorded case that gives the same wrong answer as before is known.
- A case with dilation, which the kernel did not offer then, is known only if padding with zeros
  gives exactly its wrong answer.
- A case that a hunt draws from what was offered then is also known if it lies in the entry's
  region. That is the only place where a region excuses anything, apart from `flaky` entries.

docs/gate-rules.md has the whole table.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.features.of_case import Features
from poolcheck.features.region import Region, holds
from poolcheck.findings.report import Change
from poolcheck.oracles.rules import RULES
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.gate import pins
from poolcheck.runner.result import WRONG_ANSWER, CaseResult

DEATH_KINDS = ("crash", "timeout")
_MOST_RULES_AT_ONCE = 3


@dataclass
class Fault:
    """A known fault of one backend: an entry of the baseline."""

    id: str
    name: str
    region: Region
    witness: Case
    kinds: list[str]
    cause: str = ""
    rule: str = ""
    earlier: list[Case] = field(default_factory=list)  # The calls that its witness needs first...
    repeats: int = 1  # ...so many times over.
    reason: str = ""
    link: str = ""
    flaky: bool = False
    out_of_bounds: bool = False  # Its cause is a stray access, although no crash shows that.

    def covers(self, result: CaseResult) -> bool:
        """Whether the case lies in its region, and fails only in ways that it has."""
        has_its_kinds = all(kind in self.kinds for kind in result.judgement.kinds)
        return has_its_kinds and holds(self.region, result.features)


class Unpinned(Enum):
    """Why a case has no pin."""

    HUNTED = auto()
    NEWLY_OFFERED = auto()
    NEW_PATH = auto()
    # No entry excuses such a case: a known fault at a new size is a new failure of that model.
    OF_A_MODEL = auto()


class Decision(NamedTuple):
    is_new: bool  # It fails the gate.
    change: Change = Change.NONE  # What the baseline had said of the case, if that is news.
    # The ids of the faults that excuse the case or, failing that, of those whose regions hold it.
    faults: tuple[str, ...] = ()
    is_flaky: bool = False  # Only an entry that is marked flaky excuses it.


_CHANGES = {
    Unpinned.HUNTED: Change.NEVER_RECORDED,
    Unpinned.OF_A_MODEL: Change.NEVER_RECORDED,
    Unpinned.NEWLY_OFFERED: Change.NEWLY_OFFERED,
    Unpinned.NEW_PATH: Change.NEW_PATH,
}
_NO_NEWS = Decision(False)


def holding(faults: Sequence[Fault], features: Features) -> list[Fault]:
    return [fault for fault in faults if holds(fault.region, features)]


def decide(result: CaseResult, pin: str | Unpinned, faults: Sequence[Fault]) -> Decision:
    if isinstance(pin, Unpinned):
        return _failure(result, pin, faults) if result.outcome == "fail" else _NO_NEWS
    if pin == pins.RIGHT and result.outcome == "pass":
        return _NO_NEWS
    # A pin may have an answer for each of several CPUs, and any of them will do. But a case that
    # is unsupported on one CPU may not start to fail on another, so that answer is set aside.
    answers = pins.answers_of(pin)
    if result.outcome == "fail" and any(map(pins.is_wrong, answers)):
        answers = list(filter(pins.is_wrong, answers))
    elif result.outcome == "fail" and pins.RIGHT in answers:
        answers = [pins.RIGHT]
    judge = _failure if result.outcome == "fail" else _no_failure
    decisions = [judge(result, answer, faults) for answer in answers]
    return min(decisions, key=lambda decision: (decision.is_new, bool(decision.change)))


def _failure(result: CaseResult, pin: str | Unpinned, faults: Sequence[Fault]) -> Decision:
    inside = holding(faults, result.features)
    excusing: list[Fault] = []
    if isinstance(pin, Unpinned):
        change = _CHANGES[pin]
        if pin is Unpinned.HUNTED:
            excusing = [fault for fault in inside if fault.covers(result)]
        if not excusing and pin is not Unpinned.OF_A_MODEL:
            excusing = _explaining(result, faults)
    elif pin == pins.RIGHT:
        change = Change.WAS_RIGHT
    elif not pins.is_wrong(pin):
        change = Change.NEWLY_OFFERED if pin == pins.UNSUPPORTED else Change.WAS_UNSPECIFIED
        excusing = _explaining(result, faults)
    elif pins.matches(pin, result):
        # A matching pin needs an entry that it could belong to. So deleting an entry fails the
        # gate, unless another one holds the case, or is of the same kind and family of pool.
        change = Change.NONE
        excusing = _owners(result, inside, faults)
    else:
        change = Change.WAS_OTHERWISE

    if excusing:
        return Decision(False, Change.NONE, _ids(excusing))
    if flaky := [fault for fault in inside if fault.flaky and fault.covers(result)]:
        return Decision(False, Change.NONE, _ids(flaky), is_flaky=True)
    # A region was learnt from what was offered then, so it says nothing of what is offered since.
    return Decision(True, change, () if change == Change.NEWLY_OFFERED else _ids(inside))


def _owners(result: CaseResult, inside: list[Fault], faults: Sequence[Fault]) -> list[Fault]:
    """The entries that a pinned failure may belong to. `inside` has those whose regions hold it."""
    family = result.case.definition.family
    alike = [fault for fault in faults if result.kind in fault.kinds]
    likeliest = [fault for fault in inside if result.kind in fault.kinds]
    return likeliest or inside or [f for f in alike if f.witness.definition.family == family]


def _explaining(result: CaseResult, faults: Sequence[Fault]) -> list[Fault]:
    """The entries whose rules give this very answer: one alone, or a few that meet in the case."""
    diagnosis = Diagnosis(result)
    # A loose rule accepts many answers, so it is no evidence that this one is known.
    rules = dict.fromkeys(f.rule for f in faults if f.rule and not RULES[f.rule].is_loose)
    bearing = [rule for rule in rules if diagnosis.bears_on(rule, list(rules))]
    most = _MOST_RULES_AT_ONCE if result.signature == WRONG_ANSWER else 1
    for count in range(1, most + 1):
        for together in itertools.combinations(bearing, count):
            if diagnosis.follows(together):
                return [fault for fault in faults if fault.rule in together]
    return []


def _no_failure(result: CaseResult, pin: str, faults: Sequence[Fault]) -> Decision:
    if pin == pins.UNSUPPORTED:
        return _NO_NEWS
    if result.outcome == "unsupported":
        return Decision(True, Change.WAS_SUPPORTED, _ids(holding(faults, result.features)))
    if result.was_stopped_on_huge_argument:
        return _NO_NEWS
    if pins.is_wrong(pin):
        inside = holding(faults, result.features)
        if any(fault.flaky for fault in inside):  # That a race passes once says nothing.
            return _NO_NEWS
        return Decision(False, Change.WAS_WRONG, _ids(inside))
    if result.outcome == "pass" or pins.matches(pin, result):
        return _NO_NEWS
    return Decision(False, Change.WAS_RIGHT if pin == pins.RIGHT else Change.WAS_OTHERWISE)


def _ids(faults: Sequence[Fault]) -> tuple[str, ...]:
    return tuple(fault.id for fault in faults)
