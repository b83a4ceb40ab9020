"""One backend's part of the lock file: the run that was recorded, so that a gate can repeat it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.of_case import Features
from poolcheck.runner.gate import pins
from poolcheck.runner.tasks import Part, Task


class Conditions(NamedTuple):
    """What a case's outcome depends on, besides the backend."""

    rules: dict[str, Any]  # All of its dialect's.
    guards: str  # See `Backend.guards`.


class Exploration(NamedTuple):
    """The same exploration of the same native code finds the same cases."""

    asked: Space  # What flags such as --op held it to.
    profile: str
    seed: int


@dataclass
class Lock:
    profile: str = ""
    # Formats before 4 have neither of these, as they did not store the cases of `search`.
    seed: int | None = None
    conditions: Conditions | None = None
    # What the backend offered: one space for each kind of CPU. None are known in some old files.
    offers: list[Space] = field(default_factory=list)
    exploration: Exploration | None = None  # How its guided cases were found, if it has any.
    left_out: list[str] = field(default_factory=list)  # Ops that it offered, and were not recorded.
    tasks: list[Task] = field(default_factory=list)
    # The pins of cases that are stored elsewhere, as witnesses are, by the digest of each.
    cases: dict[str, str] = field(default_factory=dict)

    @property
    def is_of_old_format(self) -> bool:
        return self.conditions is None

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(task.suite for task in self.tasks))

    def pins_for(self, cases: tuple[Case, ...]) -> str | None:
        """The pins that it has by digest for these cases, encoded. None if it has none."""
        if not self.cases:
            return None
        found = [self.cases.get(pins.digest_of([case]), pins.NO_PIN) for case in cases]
        return pins.encoded(dict(enumerate(found))) if {*found} != {pins.NO_PIN} else None

    def accepting_either(self, other: Lock) -> Lock:
        """The same cases, each of which may also give the answer that `other` has for it."""
        offers = list(dict.fromkeys([*other.offers, *self.offers]))
        return replace(self._joined(other, pins.either), offers=offers)

    def overridden_by(self, other: Lock) -> Lock:
        """With the pins of `other` where it has some, and the tasks that only it has."""
        joined = self._joined(other, lambda own, theirs: own if theirs == pins.NO_PIN else theirs)
        ours = _pins_by_digest(self.tasks).keys()
        more = [task for task in other.tasks if not _pins_by_digest([task]).keys() <= ours]
        return replace(joined, tasks=[*joined.tasks, *more], offers=[*self.offers, *other.offers])

    def _joined(self, other: Lock, join: Callable[[str, str], str]) -> Lock:
        theirs = _pins_by_digest(other.tasks)

        def joined(part: Part) -> Part:
            both = (join(pin, theirs.get(key, pins.NO_PIN)) for key, pin in _keyed_pins(part))
            return part._replace(pins=pins.encoded(dict(enumerate(both))))

        tasks = [task._replace(parts=tuple(map(joined, task.parts))) for task in self.tasks]
        cases = {
            key: join(pin, other.cases.get(key, pins.NO_PIN)) for key, pin in self.cases.items()
        }
        cases = {key: pin for key, pin in (other.cases | cases).items() if pin != pins.NO_PIN}
        return replace(self, tasks=tasks, cases=cases)


def was_offered(offers: list[Space], case: Case, present: Features) -> bool:
    """Where no offer is known, every case counts as offered."""
    if not offers:
        return True
    return any(
        case.variant in offer.variants and not offer.refusal(case, present) for offer in offers
    )


def _pins_by_digest(tasks: list[Task]) -> dict[str, str]:
    return {key: pin for task in tasks for part in task.parts for key, pin in _keyed_pins(part)}


def _keyed_pins(part: Part) -> list[tuple[str, str]]:
    own, cases = pins.decoded(part.pins or ""), part.cases()
    if part.digest and pins.digest_of(cases) != part.digest:
        return []
    return [(case.digest, own.get(at, pins.RIGHT)) for at, case in enumerate(cases)]
