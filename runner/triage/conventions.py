"""The dialect file that would accept the findings that some library has as a convention.

A witness is tiny, so a rule may excuse it by accident. Say that a kernel refuses every padded pool,
and that its witness has a pad as wide as its kernel of 1. A dialect that refuses such wide pads
accepts that witness, and few of the finding's other cases. So a rule is suggested only if the whole
file, with that rule in it, accepts a sample of the finding's cases as well.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from poolcheck.cases.validity import RULE_OF
from poolcheck.dialects.dialect import BUILT_IN, Dialect, dialect_of
from poolcheck.oracles import rules
from poolcheck.runner.judge import judge
from poolcheck.runner.result import CaseResult
from poolcheck.runner.triage.groups import Group

_Change: TypeAlias = Mapping[str, str | int]  # New values for some rules of a dialect.


def accepting_file(dialect: Dialect, groups: Sequence[Group], judged: Mapping[str, int]) -> str:
    """`judged` has the number of cases with each feature."""
    changes = {group: change for group in groups if (change := _change_for(dialect, group, judged))}
    while changes:
        # A case may follow two conventions at once, so the samples are judged under all of them.
        changed = dialect.changed(**{k: v for each in changes.values() for k, v in each.items()})
        failing = [group for group in changes if _failures(changed, _samples(group))]
        if not failing:
            return _as_file(changed, dialect.name if dialect.name in BUILT_IN else "portable")
        changes = {group: change for group, change in changes.items() if group not in failing}
    return ""


def _change_for(dialect: Dialect, group: Group, judged: Mapping[str, int]) -> _Change | None:
    """Of the changes that accept its witnesses, the one that accepts most of its sample."""
    if group.rule:
        candidates: list[_Change] = list(filter(None, [rules.RULES[group.rule].convention]))
    else:
        promised = {pair for name in BUILT_IN for pair in dialect_of(name).rules.items()}
        # A rule that says what happens comes before one that leaves it open.
        ordered = sorted(promised, key=lambda pair: (pair[1] == "open", str(pair)))
        candidates = [{key: value} for key, value in ordered]
    fitting = [
        change
        for change in candidates
        if _is_mostly_kept(change, group, judged)
        and not _failures(dialect.changed(**change), group.witnesses)
    ]
    return min(
        fitting, key=lambda c: _failures(dialect.changed(**c), _samples(group)), default=None
    )


def _is_mostly_kept(change: _Change, group: Group, judged: Mapping[str, int]) -> bool:
    """What the change says must be refused, the backend must have refused more often than not."""
    refused = [word for word, key in RULE_OF.items() if change.get(key) == "refused"]
    return all(judged.get(word, 0) <= 2 * group.count for word in refused)


def _samples(group: Group) -> list[CaseResult]:
    return [*group.witnesses, *group.sample]


def _failures(dialect: Dialect, results: Iterable[CaseResult]) -> int:
    return sum(judge(each.case, dialect, each.answer).outcome == "fail" for each in results)


def _as_file(dialect: Dialect, base: str) -> str:
    lines = {"extends": base, **dialect.departures(dialect_of(base))}
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in lines.items())
