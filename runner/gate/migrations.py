"""Baselines of formats 1 to 3, converted as they are read. `old_pins.py` matches their pins."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from poolcheck.cases.fields import DEFAULT_SPELLINGS
from poolcheck.cases.space import Space
from poolcheck.features.names import NON_DEFAULTS, check_feature
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, Region, holds
from poolcheck.findings.report import KINDS
from poolcheck.ops import DEFAULT_OPS, OPS, VARIANTS
from poolcheck.oracles.rules import RULES
from poolcheck.oracles.rules.rule import ANSWER_KINDS
from poolcheck.runner.gate import old_pins, pins
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import Lock
from poolcheck.runner.gate.lock_file import drawn_part
from poolcheck.runner.tasks import Kind, Part, in_tasks
from poolcheck.storage.schema_errors import Typed, as_list, one_of
from poolcheck.suites.blocks import DRAWN_SUITES
from poolcheck.suites.grid import BLOCK_CASES
from poolcheck.suites.profiles import PROFILES

FIRST_WITH_LOCK_FILE = 3
# How release 0.2 sized its grid: the cases of each profile, shared out by the weights of the ops.
_GRID_CASES, _FULL_WEIGHT = {"quick": 2000, "default": 10_000, "thorough": 30_000}, 28
# The cases that cover most for a slow backend have every value of these that it offers.
_COVERED_KEYS = ("op", "rank", "dtype", "layout", "ceil_mode", "return_indices", "gradient")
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


def convert_entries(faults: Sequence[Fault], given: Sequence[Format1Fields]) -> None:
    """One backend's. Format 1 had triggers in place of regions, and an entry for each kind."""
    for fault, fields in zip(faults, given, strict=True):
        ops = " or ".join(fields.ops or [fault.witness.op])
        if fault.region:
            continue
        if fields.triggers is not None:
            # Its triggers were all that some cases shared, by chance too. An exact rule is a surer
            # test, so an entry that has one needs no region. An update gives it one.
            if not fault.rule or RULES[fault.rule].is_loose:
                needed = [word for word in fields.triggers if word in NON_DEFAULTS]
                fault.region = (Clause((ops, *needed)),)
            if fields.kind in ANSWER_KINDS:  # A case with wrong values and indices had two entries.
                alike = [other.kind for other in given if other.ops == fields.ops]
                fault.kinds += [k for k in ANSWER_KINDS if k in alike and k not in fault.kinds]
        elif fault.earlier:  # Format 2 gave such a fault no region.
            fault.region = (Clause((" or ".join(OPS) if _kills(fault) else ops,)),)


def _kills(fault: Fault) -> bool:
    return "crash" in fault.kinds or "timeout" in fault.kinds


def format_1_lock() -> Lock:
    return Lock(left_out=[name for name in VARIANTS if name not in DEFAULT_OPS])


def format_2_lock(table: Format2Pins, faults: Sequence[Fault]) -> Lock:
    lock = Lock(left_out=[name for name in VARIANTS if name not in (table.covers or VARIANTS)])
    unsteady = tuple(clause for fault in faults if _was_unsteady(fault) for clause in fault.region)
    for digest, text in table.cases.items():
        pin = _converted(pins.decoded(text).get(0, pins.RIGHT))
        if pin != pins.NO_PIN and not unsteady:  # Without the case, its region cannot be told.
            lock.cases[digest] = pin
    for recorded in table.spaces:
        space = Space.of(recorded.supports, recorded.lacks)
        parts = [_part(name, space, text, unsteady) for name, text in recorded.blocks.items()]
        for suite in "grid", "invalid":
            own = [p for p in parts if (p.block.suite == "invalid") == (suite == "invalid")]
            lock.tasks += in_tasks(Kind.RECORDED, suite, own)
        profiles = [lock.profile, _smallest_profile(space, {*recorded.blocks})]
        lock.profile = max(profiles, key=["", *PROFILES].index)
    return with_offers(lock)


def with_offers(lock: Lock) -> Lock:
    """Formats 2 and 3 do not say what the backend offered, but their cases show it."""
    if lock.conditions or lock.offers:
        return lock
    blocks = [
        part.block for task in lock.tasks if task.suite in DRAWN_SUITES for part in task.parts
    ]
    offers = list(dict.fromkeys(block.space.as_offer() for block in blocks if block.variant))
    # A slow backend has lists of cases in place of blocks.
    if not offers and (cases := [case for block in blocks for case in block.listed]):
        seen = {key: {getattr(case, key) for case in cases} for key in _COVERED_KEYS}
        seen["quantization"] = {case.quantization is not None for case in cases}
        seen["clamp"] = {case.clamp is not None for case in cases}
        seen["spelling"] = {word for case in cases for word in case.spelling} | {*DEFAULT_SPELLINGS}
        if all({*case.dilation} == {1} for case in cases):
            seen["dilation"] = {1}
        offers = [Space.of(seen).as_offer()]
    return replace(lock, offers=offers)


def _was_unsteady(fault: Fault) -> bool:
    """Format 2 let such a fault come and go, so the pins in its region say nothing."""
    rule = RULES.get(fault.rule)
    corrupts = "nondeterministic" in fault.kinds or (_kills(fault) and len(fault.kinds) > 1)
    return bool(fault.earlier or corrupts or (rule and rule.strays))


def _part(name: str, space: Space, text: str, unsteady: Region) -> Part:
    part = drawn_part(name, space, text.replace(":*", f":{pins.NO_PIN}"))
    own = {at: _converted(pin) for at, pin in pins.decoded(part.pins or "").items()}
    for at, case in enumerate(part.block.cases() if unsteady else ()):
        if holds(unsteady, features(case)):
            own[at] = pins.NO_PIN
    return part._replace(pins=pins.encoded(own))


def _converted(pin: str) -> str:
    return pins.NO_PIN if pin == "*" else _REFUSALS.get(pin, pin)


# A refusal was pinned by a hash that included its error's type. For these types the pin becomes
# "r". Any other keeps its hash, which still matches an error of the same type.
_ERRORS = (*dir(builtins), "Fail", "InvalidArgument", "InvalidGraph", "RuntimeException")
_REFUSALS = {
    old_pins.hashed([stage, error, "rejects-valid"]): pins.REFUSAL
    for stage in ("build", "call", "backward")
    for error in _ERRORS
}


def _smallest_profile(space: Space, names: set[str]) -> str:
    """Format 2 does not name its profile, but the number of blocks in its grid shows it."""
    if not (indices := [int(name.split()[-1]) for name in names if name.startswith("grid ")]):
        return ""
    whole = min(sum(variant.weight for variant in space.variants), _FULL_WEIGHT)
    heaviest = max(variant.weight for variant in space.variants)
    fitting = (
        profile
        for profile, cases in _GRID_CASES.items()
        if max(indices) < math.ceil(cases * heaviest / whole / BLOCK_CASES)
    )
    return next(fitting, "")
