"""The lock file as text: JSON with one block or case a line, so that a diff shows what moved."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.errors import UsageError
from poolcheck.ops import VARIANTS
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.lock import Conditions, Exploration, Lock
from poolcheck.runner.tasks import Kind, Part, Task, brief
from poolcheck.storage.files import json_values, located
from poolcheck.storage.schema_errors import Typed, check_format, one_of, validated
from poolcheck.suites.blocks import SUITES, Block
from poolcheck.suites.profiles import PROFILES

BASELINE_FORMAT = 4
_DAMAGED = "these pins are damaged. Restore the file, or delete it and add --update-baseline"


def _checked_pins(text: str) -> str:
    if not all(re.fullmatch(pins.WORD, word) for word in text.split()):
        raise UsageError(_DAMAGED)
    return text


def _checked_pin(pin: str) -> str:
    return pin and _checked_pins(f"0:{pin}")[2:]


class _Drawn(Typed):
    """A block of `search`, as it was drawn."""

    seed: int
    size: int
    cases: str


class _Task(Typed):
    suite: str
    space: int | None = None  # Its place in the backend's `spaces`.
    blocks: dict[str, str] = Field({})  # By name, a digest and then the pins.
    drawn: dict[str, _Drawn] = Field({})
    cases: list[dict[str, Any]] = Field([])
    pins: Annotated[str, AfterValidator(_checked_pins)] = ""


class _Space(Typed):
    supports: dict[str, Any]
    lacks: dict[str, list[str]]


class _Exploration(Typed):
    space: int
    profile: Annotated[str, one_of("profile", PROFILES)]
    seed: int


class _Backend(Typed):
    profile: Annotated[str, one_of("profile", ["", *PROFILES])]
    seed: int | None = None
    dialect: dict[str, str | int] | None = None
    guards: str = ""
    offers: list[int] = Field([])
    exploration: _Exploration | None = None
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
            locks[name] = _lock(given)
    return locks


def _lock(given: _Backend) -> Lock:
    spaces = [Space.of(space.supports, space.lacks) for space in given.spaces]
    explored = given.exploration
    named = [*given.offers, explored and explored.space, *(task.space for task in given.tasks)]
    if any(number not in range(len(spaces)) for number in named if number is not None):
        raise UsageError(_DAMAGED)
    exploration = None
    if explored:
        exploration = Exploration(spaces[explored.space], explored.profile, explored.seed)
    return Lock(
        profile=given.profile,
        seed=given.seed,
        conditions=None if given.dialect is None else Conditions(given.dialect, given.guards),
        offers=[spaces[number].as_offer() for number in given.offers],
        exploration=exploration,
        left_out=given.left_out,
        tasks=[_task(task, spaces) for task in given.tasks],
        cases=given.cases,
    )


def _task(given: _Task, spaces: Sequence[Space]) -> Task:
    if given.space is None:
        cases = tuple(map(Case.from_dict, given.cases))
        part = Part(Block(given.suite, size=len(cases), listed=cases), given.pins)
        return Task(Kind.RECORDED, given.suite, (part,), is_from_user=given.suite not in SUITES)
    parts = tuple(
        drawn_part(name, spaces[given.space], text, given.drawn.get(name))
        for name, text in given.blocks.items()
    )
    return Task(Kind.RECORDED, given.suite, parts)


def drawn_part(name: str, space: Space, text: str, drawn: _Drawn | None = None) -> Part:
    digest, _, encoded = text.partition(" ")
    search = re.fullmatch(r"search (.+) (\d{1,6})", name)
    if drawn and search and search[1] in VARIANTS:
        block = Block("search", space, VARIANTS[search[1]], int(search[2]), drawn.size, drawn.seed)
        return Part(block, _checked_pins(encoded), digest, drawn.cases)
    if not (fixed := Block.named(name, space)):
        raise UsageError(f"this poolcheck has no block of cases {name!r:.60}. Upgrade poolcheck")
    return Part(fixed, _checked_pins(encoded), digest)


def locks_text(locks: Mapping[str, Lock]) -> str:
    backends = {name: _plain(locks[name]) for name in sorted(locks)}
    return _indented({"format": BASELINE_FORMAT, "backends": backends}) + "\n"


def _plain(lock: Lock) -> dict[str, Any]:
    spaces: dict[Space, int] = {}

    def number_of(space: Space) -> int:
        return spaces.setdefault(space, len(spaces))

    plain: dict[str, Any] = {"profile": lock.profile, "seed": lock.seed}
    if lock.conditions:
        plain |= {"dialect": _Line(lock.conditions.rules), "guards": lock.conditions.guards}
    plain["offers"] = list(map(number_of, lock.offers))
    if lock.exploration:
        asked, profile, seed = lock.exploration
        plain["exploration"] = _Line(space=number_of(asked), profile=profile, seed=seed)
    tasks = []
    for task in lock.tasks:
        first = task.parts[0]
        if first.block.variant:
            tasks.append(_plain_blocks(task, number_of(first.block.space)))
        else:
            cases = [_Line(brief(case) | _label(case)) for case in first.block.listed]
            tasks.append({"suite": task.suite, "cases": cases, "pins": first.pins})
    return plain | {
        "left_out": lock.left_out,
        "spaces": list(map(_plain_space, spaces)),
        "tasks": tasks,
        "cases": dict(sorted(lock.cases.items())),
    }


def _plain_blocks(task: Task, space: int) -> dict[str, Any]:
    lines = {part.block.name: f"{part.digest} {part.pins}".strip() for part in task.parts}
    plain: dict[str, Any] = {"suite": task.suite, "space": space, "blocks": lines}
    drawn = {
        part.block.name: _Line(seed=part.block.seed, size=part.block.size, cases=part.packed)
        for part in task.parts
        if part.packed
    }
    return plain | {"drawn": drawn} if drawn else plain


def _plain_space(space: Space) -> dict[str, Any]:
    supports: dict[str, Any] = dict(space.values)
    if "p" in supports:
        supports["p"] = list(map(inputs.json_number, supports["p"]))
    return {"supports": supports, "lacks": {why: clause.terms for why, clause in space.lacks}}


def _label(case: Case) -> dict[str, str]:
    return {"name": case.label} if case.label else {}


class _Line(dict[str, Any]):
    """An object that is written on one line."""


def _indented(value: Any, margin: str = "\n") -> str:
    inner = margin + " "
    if type(value) is dict and value:
        items = [f"{json.dumps(key)}: {_indented(each, inner)}" for key, each in value.items()]
        return "{" + inner + f",{inner}".join(items) + margin + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        items = [_indented(each, inner) for each in value]
        return "[" + inner + f",{inner}".join(items) + margin + "]"
    return json.dumps(value, allow_nan=False)
