"""One defect may show as a wrong value, a crash and a refusal. These are then one finding."""

from __future__ import annotations

from collections.abc import Sequence

from poolcheck.ops import OPS
from poolcheck.oracles.rules import RULES
from poolcheck.runner.reduce.cause import Cause

# So many cases have these that two faults may share them by chance.
_COMMON = frozenset({"padding", "auto_pad"})


def defects(causes: Sequence[Cause], keep_entries_apart: bool) -> list[list[Cause]]:
    """With `keep_entries_apart`, what a format 1 entry excuses takes in nothing that it does not."""
    groups: list[list[Cause]] = []
    for cause in sorted(causes, key=lambda each: not each.rule):
        fitting = [
            (len(other.core), -number)
            for number, group in enumerate(groups)
            if not keep_entries_apart or bool(group[0].entries) == bool(cause.entries)
            for other in group
            if _is_face_of(cause, other)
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


def _is_face_of(cause: Cause, other: Cause) -> bool:
    if cause.earlier or other.earlier or "unsupported" in (cause.face, other.face):
        return False
    if cause.rule:
        return same_defect(cause.rule, other.rule)
    if cause.face.startswith("accepts") and other.face.startswith("accepts"):
        return cause.variants == other.variants  # One kernel that does not check its arguments.
    own, others = ({*each.needs.terms} - {*OPS} for each in (cause, other))
    if cause.face == other.face and not other.rule and own == others:
        return True  # The same code, in two ops.
    families = [{(OPS[op].family, q) for op, q in each.variants} for each in (cause, other)]
    if families[0].isdisjoint(families[1]) or not other.core - _COMMON:
        return False
    # A crash needs more than the fault behind it does. Anything else must need just the same.
    if cause.face == "memory" or cause.face.startswith("timeout"):
        are_invalid = {"invalid" in each.witness.features for each in (cause, other)}
        return other.core <= cause.core and len(are_invalid) == 1
    both_refuse = cause.face.startswith("rejects") and other.face.startswith("rejects")
    return cause.core - _COMMON == other.core - _COMMON and not both_refuse
