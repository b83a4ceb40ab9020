"""The verdict on one case: a function of its result, its pin and the known faults."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from poolcheck.case import Case
from poolcheck.features import Features, features
from poolcheck.region import Region, holds
from poolcheck.report import WAS_OTHERWISE
from poolcheck.runner.gate import pins
from poolcheck.runner.result import CaseResult
from poolcheck.runner.tasks import Task

WAS_RIGHT, WAS_WRONG, WAS_SUPPORTED = "was right", "was wrong", "was supported"
DEATH_KINDS = ("crash", "timeout")


@dataclass
class Fault:
    """A known fault of one backend."""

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
    # For an entry whose region is too rough to excuse a failure by itself.
    also_needs: Callable[[CaseResult], bool] | None = None

    def excuses(self, result: CaseResult) -> bool:
        return (
            holds(self.region, result.features)
            and (result.kind not in DEATH_KINDS or result.kind in self.kinds)
            and (self.also_needs is None or self.also_needs(result))
        )

    def holds_a_wrong_pin(self, task: Task) -> bool:
        for block, encoded, _ in task.parts:
            wrong = {at for at, pin in pins.decoded(encoded or "").items() if pins.is_wrong(pin)}
            cases = (case for at, case in enumerate(block.cases() if wrong else ()) if at in wrong)
            if any(holds(self.region, features(case)) for case in cases):
                return True
        return False


class Decision(NamedTuple):
    is_new: bool  # It fails the gate.
    change: str = ""  # How the case has left its pin, if it has.
    faults: tuple[str, ...] = ()  # The ids of those that excuse it, or else whose regions hold it.
    is_flaky: bool = False  # Only an entry that is marked flaky excuses it.


def holding(faults: Sequence[Fault], features: Features) -> list[Fault]:
    return [fault for fault in faults if holds(fault.region, features)]


def decide(result: CaseResult, pin: str | None, faults: Sequence[Fault]) -> Decision:
    """`pin` is None if the case has none. docs/gating.md has this as a table."""
    if not pin or len(answers := pins.answers_of(pin)) == 1:
        return _against(result, pin, faults)
    # It has one of several CPUs' answers. That one of them lacks the case excuses no failure.
    if result.outcome == "fail" and any(map(pins.is_wrong, answers)):
        answers = list(filter(pins.is_wrong, answers))
    elif result.outcome == "fail" and pins.RIGHT in answers:
        answers = [pins.RIGHT]
    decisions = (_against(result, answer, faults) for answer in answers)
    return min(decisions, key=lambda decision: (decision.is_new, bool(decision.change)))


def _against(result: CaseResult, pin: str | None, faults: Sequence[Fault]) -> Decision:
    if result.outcome == "unsupported":
        if pin in (None, pins.UNSUPPORTED):
            return Decision(False)
        return Decision(True, WAS_SUPPORTED, _ids(holding(faults, result.features)))
    if result.outcome != "fail":
        return _without_failure(result, pin, faults)

    excusing = [fault for fault in faults if fault.excuses(result)]
    change = ""
    if pin == pins.RIGHT:
        change = WAS_RIGHT
    elif pin and pins.is_wrong(pin) and not pins.matches(pin, result):
        change = WAS_OTHERWISE
    if excusing and not change:
        return Decision(False, "", _ids(excusing))
    if flaky := [f for f in excusing if f.flaky and {*result.judgement.kinds} <= {*f.kinds}]:
        return Decision(False, "", _ids(flaky), is_flaky=True)
    return Decision(True, change, _ids(holding(faults, result.features)))


def _without_failure(result: CaseResult, pin: str | None, faults: Sequence[Fault]) -> Decision:
    if pin is None or pin == pins.UNSUPPORTED:
        return Decision(False)
    if pins.is_wrong(pin):
        inside = holding(faults, result.features)
        if any(fault.flaky for fault in inside):  # That it passes once says nothing.
            return Decision(False)
        return Decision(False, WAS_WRONG, _ids(inside))
    if result.outcome == "pass" or pins.matches(pin, result):
        return Decision(False)
    return Decision(False, WAS_RIGHT if pin == pins.RIGHT else WAS_OTHERWISE)


def _ids(faults: Sequence[Fault]) -> tuple[str, ...]:
    return tuple(fault.id for fault in faults)
