"""Baselines of formats 1 and 2, converted as they are read. Nothing else knows those formats."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from poolcheck.features import features
from poolcheck.ops import DEFAULT_OPS, OPS, VARIANTS
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause, Region, holds
from poolcheck.report import KINDS
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import Lock, drawn_part
from poolcheck.runner.result import WRONG_ANSWER, CaseResult
from poolcheck.runner.tasks import Part, in_tasks
from poolcheck.space import Space
from poolcheck.suites.blocks import drawn_blocks
from poolcheck.suites.profiles import PROFILES
from poolcheck.validation import Typed, as_list, one_of
from poolcheck.vocabulary import NON_DEFAULTS, check_feature

_LISTED = BeforeValidator(as_list)


class Format1Fields(Typed):
    """What an entry has in place of `kinds` and `region`, until an update of its backend."""

    kind: Annotated[str, one_of("kind", KINDS)] | None = None
    ops: Annotated[list[Annotated[str, one_of("op", OPS)]], _LISTED] = Field([])
    triggers: Annotated[list[Annotated[str, BeforeValidator(check_feature)]], _LISTED] | None = None
    symptom: str = ""
    other_symptoms: Annotated[list[str], _LISTED] = Field([])


OUTDATED_KEYS = (*Format1Fields.model_fields, "pins")


class _Space(Typed):
    supports: dict[str, Any] = Field({})
    lacks: dict[str, list[str]] = Field({})
    blocks: dict[str, str] = Field({})


class Format2Pins(Typed):
    backend: str
    covers: list[Annotated[str, one_of("op", VARIANTS)]] | None = None
    cases: dict[str, str] = Field({})
    spaces: list[_Space] = Field([])


@dataclass(frozen=True)
class _OwnKindAndRule:
    kinds: frozenset[str]
    rule: str
    other_rules: tuple[str, ...]  # Of the backend's other entries, which may meet in one case.

    def __call__(self, result: CaseResult) -> bool:
        if self.kinds.isdisjoint(result.judgement.kinds):
            return False
        if not self.rule:
            return True
        diagnosis = Diagnosis(result)
        return diagnosis.follows((self.rule,)) or any(
            diagnosis.follows((self.rule, *others))
            for count in (1, 2)
            for others in itertools.combinations(self.other_rules, count)
            if result.signature == WRONG_ANSWER
        )


def convert_entries(faults: Sequence[Fault], given: Sequence[Format1Fields]) -> None:
    """One backend's. A format 1 entry excuses only its own kind and rule."""
    rules = list(dict.fromkeys(fault.rule for fault in faults if fault.rule))
    for fault, fields in zip(faults, given, strict=True):
        ops = " or ".join(fields.ops or [fault.witness.op])
        if fields.triggers is not None and not fault.region:
            # Its triggers were all that some cases shared, by chance too. A rule is a surer test.
            needed = [word for word in fields.triggers if word in NON_DEFAULTS and not fault.rule]
            fault.region = (Clause((ops, *needed)),)
            others = tuple(rule for rule in rules if rule != fault.rule)
            fault.also_needs = _OwnKindAndRule(frozenset(fault.kinds), fault.rule, others)
        elif fault.earlier and not fault.region:  # Format 2 gave such a fault no region.
            fault.region = (Clause((" or ".join(OPS),)),) if _kills(fault) else (Clause((ops,)),)


def _kills(fault: Fault) -> bool:
    return "crash" in fault.kinds or "timeout" in fault.kinds


def format_1_lock() -> Lock:
    return Lock(left_out=[name for name in VARIANTS if name not in DEFAULT_OPS])


def format_2_lock(table: Format2Pins, faults: Sequence[Fault]) -> Lock:
    lock = Lock(left_out=[name for name in VARIANTS if name not in (table.covers or VARIANTS)])
    unsteady = tuple(clause for fault in faults if _was_unsteady(fault) for clause in fault.region)
    for digest, text in table.cases.items():
        pin = _converted(pins.decoded(text).get(0, pins.RIGHT))
        if pin != pins.NONE and not unsteady:  # Without the case, its region cannot be told.
            lock.cases[digest] = pin
    for recorded in table.spaces:
        space = Space.of(recorded.supports, recorded.lacks)
        parts = [_part(name, space, text, unsteady) for name, text in recorded.blocks.items()]
        for suite in "grid", "invalid":
            own = [p for p in parts if (p.block.suite == "invalid") == (suite == "invalid")]
            lock.tasks += in_tasks(suite, own)
        profiles = [lock.profile, _smallest_profile(space, {*recorded.blocks})]
        lock.profile = max(profiles, key=["", *PROFILES].index)
    return lock


def _was_unsteady(fault: Fault) -> bool:
    """Format 2 let such a fault come and go, so the pins in its region say nothing."""
    rule = RULES.get(fault.rule)
    corrupts = "nondeterministic" in fault.kinds or (_kills(fault) and len(fault.kinds) > 1)
    return bool(fault.earlier or corrupts or (rule and rule.strays))


def _part(name: str, space: Space, text: str, unsteady: Region) -> Part:
    part = drawn_part(name, space, text.replace(":*", f":{pins.NONE}"))
    own = {at: _converted(pin) for at, pin in pins.decoded(part.pins or "").items()}
    for at, case in enumerate(part.block.cases() if unsteady else ()):
        if holds(unsteady, features(case)):
            own[at] = pins.NONE
    return part._replace(pins=pins.encoded(own))


def _converted(pin: str) -> str:
    return pins.NONE if pin == "*" else _REFUSALS.get(pin, pin)


# A refusal was pinned with its type. One of another type than these still matches by that.
_ERRORS = (*dir(builtins), "Fail", "InvalidArgument", "InvalidGraph", "RuntimeException")
_REFUSALS = {
    pins.hashed([stage, error, "rejects-valid"]): pins.REFUSAL
    for stage in ("build", "call", "backward")
    for error in _ERRORS
}


def _smallest_profile(space: Space, names: set[str]) -> str:
    grid = {name for name in names if name.startswith(("grid", "fills"))}
    for name, profile in PROFILES.items():
        if grid <= {block.name for block in drawn_blocks("grid", space, profile)}:
            return name if grid else ""
    return ""
