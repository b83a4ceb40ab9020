"""The lock file: which cases were recorded, in which tasks, and their pins."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter

from poolcheck import inputs
from poolcheck.case import Case
from poolcheck.errors import UsageError
from poolcheck.files import json_values, located
from poolcheck.ops import VARIANTS
from poolcheck.runner.gate import pins
from poolcheck.runner.tasks import Part, Task
from poolcheck.space import Space
from poolcheck.suites.blocks import Block
from poolcheck.suites.profiles import PROFILES
from poolcheck.validation import Typed, check_format, one_of, validated

BASELINE_FORMAT = 3
_DAMAGED = "these pins are damaged. Restore the file, or delete it and add --update-baseline"


@dataclass
class Lock:
    """One backend's part of the file."""

    profile: str = ""
    left_out: list[str] = field(default_factory=list)  # Ops that it offered, and were not recorded.
    tasks: list[Task] = field(default_factory=list)
    # The pins of cases that are stored elsewhere, as witnesses are, by the digest of each.
    cases: dict[str, str] = field(default_factory=dict)

    def pins_for(self, cases: tuple[Case, ...]) -> str | None:
        """Those of `cases` that it has by digest, encoded."""
        if not self.cases:
            return None
        found = [self.cases.get(pins.digest_of([case]), pins.NONE) for case in cases]
        return pins.encoded(dict(enumerate(found))) if {*found} != {pins.NONE} else None

    def beside(self, other: Lock) -> Lock:
        """The same cases, each of which may also give the answer that `other` has for it."""
        return self._joined(other, pins.either)

    def under(self, other: Lock) -> Lock:
        """With the pins of `other` where it has some, and the tasks that only it has."""
        joined = self._joined(other, lambda own, theirs: own if theirs == pins.NONE else theirs)
        ours = self._by_digest().keys()
        more = [task for task in other.tasks if not Lock(tasks=[task])._by_digest().keys() <= ours]
        return replace(joined, tasks=[*joined.tasks, *more])

    def _by_digest(self) -> dict[str, str]:
        return {key: pin for t in self.tasks for part in t.parts for key, pin in _keyed_pins(part)}

    def _joined(self, other: Lock, join: Callable[[str, str], str]) -> Lock:
        theirs = other._by_digest()

        def joined(part: Part) -> Part:
            both = (join(pin, theirs.get(key, pins.NONE)) for key, pin in _keyed_pins(part))
            return part._replace(pins=pins.encoded(dict(enumerate(both))))

        tasks = [task._replace(parts=tuple(map(joined, task.parts))) for task in self.tasks]
        cases = {key: join(pin, other.cases.get(key, pins.NONE)) for key, pin in self.cases.items()}
        cases = {key: pin for key, pin in (other.cases | cases).items() if pin != pins.NONE}
        return replace(self, tasks=tasks, cases=cases)


def _keyed_pins(part: Part) -> list[tuple[str, str]]:
    own, cases = pins.decoded(part.pins or ""), part.block.cases()
    if part.digest and pins.digest_of(cases) != part.digest:
        return []
    return [(case.digest, own.get(at, pins.RIGHT)) for at, case in enumerate(cases)]


def _checked_pins(text: str) -> str:
    if not all(re.fullmatch(pins.WORD, word) for word in text.split()):
        raise UsageError(_DAMAGED)
    return text


def _checked_pin(pin: str) -> str:
    return pin and _checked_pins(f"0:{pin}")[2:]


class _Task(Typed):
    suite: str
    space: int | None = None
    blocks: dict[str, str] = Field({})  # By name, a digest and then the pins.
    cases: list[dict[str, Any]] = Field([])
    pins: Annotated[str, AfterValidator(_checked_pins)] = ""


class _Space(Typed):
    supports: dict[str, Any]
    lacks: dict[str, list[str]]


class _Backend(Typed):
    profile: Annotated[str, one_of("profile", ["", *PROFILES])]
    left_out: list[Annotated[str, one_of("op", VARIANTS)]]
    spaces: list[_Space]
    tasks: list[_Task]
    cases: dict[str, Annotated[str, AfterValidator(_checked_pin)]]


class _File(Typed):
    format: int
    backends: dict[str, _Backend]


_SCHEMA = TypeAdapter(_File)


def parse_locks(text: str) -> dict[str, Lock]:
    """By backend, as the baseline names it."""
    values = [value for _, value in json_values(text)]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise UsageError(_DAMAGED)
    check_format(values[0], BASELINE_FORMAT)
    locks = {}
    for name, given in validated(_SCHEMA, values[0]).backends.items():
        with located(name):
            spaces = dict(enumerate(Space.of(s.supports, s.lacks) for s in given.spaces))
            tasks = [_task(task, spaces) for task in given.tasks]
        locks[name] = Lock(given.profile, given.left_out, tasks, given.cases)
    return locks


def _task(given: _Task, spaces: Mapping[int, Space]) -> Task:
    if given.space is None:
        cases = tuple(map(Case.from_dict, given.cases))
        block = Block(given.suite, size=len(cases), listed=cases)
        return Task(given.suite, (Part(block, given.pins),))
    if given.space not in spaces:
        raise UsageError(_DAMAGED)
    parts = (drawn_part(name, spaces[given.space], text) for name, text in given.blocks.items())
    return Task(given.suite, tuple(parts))


def drawn_part(name: str, space: Space, text: str) -> Part:
    if not (block := Block.named(name, space)):
        raise UsageError(f"this poolcheck has no block of cases {name!r:.60}. Upgrade poolcheck")
    digest, _, encoded = text.partition(" ")
    return Part(block, _checked_pins(encoded), digest)


def locks_text(locks: Mapping[str, Lock]) -> str:
    backends = {name: _plain(locks[name]) for name in sorted(locks)}
    return _indented({"format": BASELINE_FORMAT, "backends": backends}) + "\n"


def _plain(lock: Lock) -> dict[str, Any]:
    spaces: dict[Space, int] = {}
    tasks: list[dict[str, Any]] = []
    for task in lock.tasks:
        block, encoded, _ = task.parts[0]
        if block.variant:
            lines = {part.block.name: f"{part.digest} {part.pins}".strip() for part in task.parts}
            number = spaces.setdefault(block.space, len(spaces))
            tasks.append({"suite": task.suite, "space": number, "blocks": lines})
        else:
            cases = [_Line(brief(case) | _label(case)) for case in block.listed]
            tasks.append({"suite": task.suite, "cases": cases, "pins": encoded})
    return {
        "profile": lock.profile,
        "left_out": lock.left_out,
        "spaces": list(map(_plain_space, spaces)),
        "tasks": tasks,
        "cases": dict(sorted(lock.cases.items())),
    }


def _plain_space(space: Space) -> dict[str, Any]:
    supports: dict[str, Any] = dict(space.values)
    if "p" in supports:
        supports["p"] = list(map(inputs.json_number, supports["p"]))
    return {"supports": supports, "lacks": {why: clause.terms for why, clause in space.lacks}}


def _label(case: Case) -> dict[str, str]:
    return {"name": case.label} if case.label else {}


def brief(case: Case) -> dict[str, Any]:
    """Its fields, less its name and those that are at their defaults."""
    plain = Case(case.op, case.input_shape).to_dict()
    return {
        name: value
        for name, value in case.to_dict().items()
        if name in ("op", "input_shape") or (name != "name" and value != plain.get(name))
    }


class _Line(dict[str, Any]):
    """An object that is written on one line."""


def _indented(value: Any, margin: str = "\n") -> str:
    """One block or case a line, so that a diff shows what has moved."""
    inner = margin + " "
    if type(value) is dict and value:
        items = [f"{json.dumps(key)}: {_indented(each, inner)}" for key, each in value.items()]
        return "{" + inner + f",{inner}".join(items) + margin + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        items = [_indented(each, inner) for each in value]
        return "[" + inner + f",{inner}".join(items) + margin + "]"
    return json.dumps(value, allow_nan=False)
