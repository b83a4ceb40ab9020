"""One defect may show as a wrong value, a crash and a refusal. These are then one finding."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck.ops import OPS
from poolcheck.oracles.rules import RULES
from poolcheck.runner.reduce.cause import Cause


def defects(causes: Sequence[Cause], keep_entries_apart: bool) -> list[list[Cause]]:
    """With `keep_entries_apart`, what a format 1 entry excuses takes in nothing that it does not."""
    groups: list[list[Cause]] = []
    for cause in sorted(causes, key=lambda each: not each.rule):
        for group in groups:
            apart = keep_entries_apart and bool(group[0].entries) != bool(cause.entries)
            if not apart and any(_is_face_of(cause, other) for other in group):
                group.append(cause)
                break
        else:
            groups.append([cause])
    return groups


def same_defect(rule: str, other: str) -> bool:
    return bool(rule and other) and (RULES[rule].one_with or rule) == (
        RULES[other].one_with or other
    )


def _is_face_of(cause: Cause, other: Cause) -> bool:
    if cause.earlier or other.earlier or "unsupported" in (cause.face, other.face):
        return False
    if cause.rule:
        return same_defect(cause.rule, other.rule)
    families = [{OPS[op].family for op, _ in each.places} for each in (cause, other)]
    if cause.face == other.face and not other.rule:
        own, others = ({*each.needs.terms} - {*OPS} for each in (cause, other))
        overlap = not cause.variants.isdisjoint(other.variants)
        return own == others or (overlap and bool(cause.core) and cause.core == other.core)
    if cause.face.startswith("accepts") and other.face.startswith("accepts"):
        return cause.variants == other.variants  # One kernel that does not check its arguments.
    if families[0].isdisjoint(families[1]) or not other.core or cause.face == other.face:
        return False
    # A crash needs more than the fault behind it does. Anything else must need just the same.
    if cause.face == "memory":
        return other.core <= cause.core and ("invalid" in cause.witness.features) == (
            "invalid" in other.witness.features
        )
    return cause.core == other.core and not (
        cause.face.startswith("rej") and other.face.startswith("rej")
    )
