"""The gate's decision on one case, from a backend's known faults and its pins."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from poolcheck.case import Case
from poolcheck.features import Features
from poolcheck.oracles.rules import RULES
from poolcheck.region import Region, holds
from poolcheck.runner import pins
from poolcheck.runner.diagnosis import ERRATIC, Failure
from poolcheck.space import Space

WAS_RIGHT, WAS_OTHERWISE, WAS_SUPPORTED = "was right", "was wrong in another way", "was supported"
WAS_UNSUPPORTED = "was unsupported"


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
    earlier: list[Case] = field(default_factory=list)  # A fault of state needs these calls first.
    repeats: int = 1
    reason: str = ""
    link: str = ""
    # A format 1 entry has these in place of a region.
    triggers: list[str] | None = None
    ops: list[str] = field(default_factory=list)

    @property
    def corrupts_memory(self) -> bool:
        strays = bool(self.rule) and RULES[self.rule].strays
        return not self.earlier and (strays or any(kind in ERRATIC for kind in self.kinds))


class Decision(NamedTuple):
    is_red: bool
    change: str = ""  # How the case has left its pin, if it has.
    inside: tuple[str, ...] = ()  # The ids of the faults whose regions hold it.


@dataclass
class Gate:
    """One backend's part of a baseline. The empty one lets no failure through."""

    faults: list[Fault] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)  # Encoded, by the digest of their cases.
    # For each space that was recorded, the digest of each block by its name.
    blocks: dict[Space, dict[str, str]] = field(default_factory=dict)
    covers: list[str] | None = None  # The ops that it speaks of; None if it keeps a run to none.
    minds_support: bool = True

    def holding(self, features: Features) -> list[Fault]:
        return [fault for fault in self.faults if holds(fault.region, features)]

    def decide(self, failure: Failure, pin: str | None) -> Decision:
        """For a case that did not pass. `pin` is None if it has none."""
        pin = None if pin == pins.NOT_RUN else pin
        if failure.verdict.outcome == "unsupported":
            lost = self.minds_support and pin not in (None, pins.UNSUPPORTED)
            return Decision(lost, WAS_SUPPORTED * lost)
        if failure.verdict.outcome == "unspecified":
            pinned = pin == pins.RIGHT or (pin is not None and pin.startswith(pins.OPEN))
            moved = pinned and not pins.matches(pin or "", failure)
            return Decision(False, (WAS_OTHERWISE if pin else WAS_RIGHT) * moved)
        faults = self.holding(failure.features)
        inside = tuple(fault.id for fault in faults)
        if pin is None or (pins.is_wrong(pin) and pins.matches(pin, failure)):
            return Decision(not faults, "", inside)
        if any(_may_come_and_go(fault, failure, pin) for fault in faults):
            return Decision(False, "", inside)
        change = WAS_OTHERWISE if pins.is_wrong(pin) else WAS_RIGHT
        return Decision(True, WAS_UNSUPPORTED if pin == pins.UNSUPPORTED else change, inside)


def _may_come_and_go(fault: Fault, failure: Failure, pin: str) -> bool:
    """A stray write need not show every time, and an error of rounding not on every CPU."""
    if failure.difference.kind in ERRATIC:
        hangs = failure.difference.kind == "timeout"
        return fault.corrupts_memory and (not hangs or "timeout" in fault.kinds)
    if not (rule := RULES.get(fault.rule)):
        return False
    may_move = rule.varies or (rule.rounds and pins.matches_but_for_size(pin, failure))
    return may_move and failure.follows((fault.rule,))
