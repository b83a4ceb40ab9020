"""The dialect file that would accept the findings that some library has as a convention."""

from __future__ import annotations

import json
from collections.abc import Sequence

from poolcheck.dialect import BUILT_IN, RULES, Dialect, dialect_of
from poolcheck.oracles import rules
from poolcheck.runner.judge import judge
from poolcheck.runner.reduce.cause import Cause
from poolcheck.runner.reduce.statistics import Table
from poolcheck.validity import RULE_OF


def accepting_file(dialect: Dialect, causes: Sequence[Cause], passing: Table) -> str:
    promised = {pair for name in BUILT_IN for pair in dialect_of(name).rules.items()}
    # A rule that says what happens comes before one that leaves it open.
    candidates = [
        {key: value} for key, value in sorted(promised, key=lambda pair: (pair[1] == "open", pair))
    ]
    chosen: dict[str, str | int] = {}
    for cause in causes:
        convention = rules.RULES[cause.rule].convention if cause.rule else None
        for change in [convention] if convention else candidates * (not cause.rule):
            if _accepts(dialect.changed(**change), cause) and _is_borne_out(change, passing):
                chosen |= change
                break
    if not chosen:
        return ""
    base = dialect.name if dialect.name in BUILT_IN else "portable"
    own = dialect.changed(**chosen).departures(dialect_of(base))
    return "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in {"extends": base, **own}.items()
    )


def _accepts(dialect: Dialect, cause: Cause) -> bool:
    examples = [cause.witness, *cause.examples]
    outcomes = [judge(each.case, dialect, each.answer).outcome for each in examples]
    return outcomes[0] != "fail" and outcomes.count("fail") <= len(outcomes) // 4


def _is_borne_out(change: object, passing: Table) -> bool:
    """What a dialect says must be refused, the backend must never have answered."""
    assert isinstance(change, dict)
    refused = [
        word for word, key in RULE_OF.items() if key in RULES and change.get(key) == "refused"
    ]
    return not any(passing.split([word, "not invalid"])[0] for word in refused)
