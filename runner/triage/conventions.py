"""The dialect file that would accept the findings that some library has as a convention."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from poolcheck.dialect import BUILT_IN, Dialect, dialect_of
from poolcheck.oracles import rules
from poolcheck.runner.judge import judge
from poolcheck.runner.result import MEMORY_KINDS
from poolcheck.runner.triage.groups import Group
from poolcheck.validity import RULE_OF


def accepting_file(dialect: Dialect, groups: Sequence[Group], judged: Mapping[str, int]) -> str:
    """`judged` has the number of cases with each feature."""
    promised = {pair for name in BUILT_IN for pair in dialect_of(name).rules.items()}
    # A rule that says what happens comes before one that leaves it open.
    ordered = sorted(promised, key=lambda pair: (pair[1] == "open", str(pair)))
    chosen: dict[str, str | int] = {}
    for group in groups:
        changes: list[Mapping[str, str | int]] = [{key: value} for key, value in ordered]
        if group.rule:
            changes = list(filter(None, [rules.RULES[group.rule].convention]))
        if group.witness.kind not in MEMORY_KINDS:
            fitting = (c for c in changes if _accepts(dialect, c, group, judged))
            chosen |= next(fitting, {})
    if not chosen:
        return ""
    base = dialect.name if dialect.name in BUILT_IN else "portable"
    own = dialect.changed(**chosen).departures(dialect_of(base))
    return "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in {"extends": base, **own}.items()
    )


def _accepts(
    dialect: Dialect, change: Mapping[str, str | int], group: Group, judged: Mapping[str, int]
) -> bool:
    """What it says must be refused, the backend must have refused more often than not."""
    refused = [word for word, key in RULE_OF.items() if change.get(key) == "refused"]
    if any(judged.get(word, 0) > 2 * group.count for word in refused):
        return False
    shown = filter(None, (group.witness, group.worst))
    changed = dialect.changed(**change)
    return all(judge(each.case, changed, each.answer).outcome != "fail" for each in shown)
