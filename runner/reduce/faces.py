"""One defect may show as a wrong value, a crash and a refusal. These are then one finding."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck.features import ODDITIES
from poolcheck.ops import OPS
from poolcheck.oracles.rules import RULES
from poolcheck.runner.diagnosis import DEADLY
from poolcheck.runner.reduce.cause import Cause

# So many cases have these that two faults may share them by chance.
_COMMON = frozenset({"padding", "auto_pad"})
_PATHS = frozenset({"quantized", "integers", "indices", "gradient", "several axes", "3D"})
_RARE = 0.04


def defects(causes: Sequence[Cause], keep_entries_apart: bool) -> list[list[Cause]]:
    """With `keep_entries_apart`, a cause that a format 1 entry excuses takes in no new one."""
    groups: list[list[Cause]] = []
    deadly = [cause for cause in causes if cause.face in DEADLY]
    # What a fault returns where it also crashes may be stray memory, and follow no rule.
    corrupting = [c for c in causes if c.rule and any(_is_face_of(each, c) for each in deadly)]
    for cause in sorted(causes, key=lambda each: (not each.rule, -each.count)):
        fitting = [
            (len(other.core), -number)
            for number, group in enumerate(groups)
            if not keep_entries_apart or bool(group[0].entries) == bool(cause.entries)
            for other in group
            if _is_face_of(cause, other, other in corrupting)
        ]
        if fitting:
            groups[-max(fitting)[1]].append(cause)
        else:
            groups.append([cause])
    return groups


def same_defect(rule: str, other: str) -> bool:
    return bool(rule and other) and (RULES[rule].one_with or rule) == (
        RULES[other].one_with or other
    )


def _is_face_of(cause: Cause, other: Cause, corrupts: bool = False) -> bool:
    if cause.earlier or other.earlier or "unsupported" in (cause.face, other.face):
        return False
    if same_defect(cause.rule, other.rule) or _is_stray_form_of(cause, other, corrupts):
        return True
    if cause.rule:
        return False
    if cause.face.startswith("accepts") and other.face.startswith("accepts"):
        return cause.variants == other.variants  # One kernel that does not check its arguments.
    own, others = ({*each.needs.terms} - {*OPS} for each in (cause, other))
    if (
        cause.face == other.face
        and not other.rule
        and (own == others or cause.region == other.region or _is_corner_of(cause, other))
    ):
        return True  # The same code, in two ops.
    families = [{(OPS[op].family, q) for op, q in each.variants} for each in (cause, other)]
    if families[0].isdisjoint(families[1]) or not other.core:
        return False
    # A crash needs more than the fault behind it does. Anything else must need just the same.
    if cause.face in DEADLY:
        are_invalid = {"invalid" in each.witness.features for each in (cause, other)}
        return other.core <= cause.core and len(are_invalid) == 1 and bool(other.core - _COMMON)
    if other.rule and "not stride above 1" in cause.shared & other.shared and cause.count > 9:
        return cause.core == other.core  # Both are on the path that a stride of 1 takes.
    both_refuse = cause.face.startswith("rejects") and other.face.startswith("rejects")
    return frozenset() != cause.core - _COMMON == other.core - _COMMON and not both_refuse


def _is_corner_of(cause: Cause, other: Cause) -> bool:
    """A few cases that the other's region has missed, although they need what it needs."""
    words = {term for clause in (other.needs, *other.region) for term in clause.terms}
    shared = words & cause.witness.features & ODDITIES - _COMMON - _PATHS
    return bool(shared) and cause.count <= other.count / 10


def _is_stray_form_of(cause: Cause, other: Cause, corrupts: bool) -> bool:
    """Where a rule's fault meets another, or reads stray memory, the rule no longer predicts it."""
    if not other.rule or cause.face != "wrong answer" or not other.core - _COMMON:
        return False
    is_touched = other.core <= cause.core and cause.witness.bears_on(other.rule)
    is_erratic = cause.writes_astray and not (cause.rule and RULES[cause.rule].strays)
    is_erratic |= corrupts and not cause.rule
    shares_ops = not cause.families.isdisjoint(other.families)
    if cause.rule and not cause.families <= other.families:  # It shows where the other cannot.
        return False
    return is_touched and shares_ops and (is_erratic or cause.count <= other.count * _RARE)
