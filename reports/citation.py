"""Which of a dialect's sources says what a finding breaks.

A source that is about something else sends a maintainer the wrong way, and is worse than none. A
failing case has many features by chance, so they do not choose the source. Only what the finding
*needs* does. Suppose that a kernel truncates an average, and that the failing case happens to have
overhang. The source on overhang is not cited, since the fault also shows without it.
"""

from __future__ import annotations

from poolcheck.cases.validity import RULE_OF, invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.features.of_case import features
from poolcheck.features.widths import HUGE
from poolcheck.findings.report import Finding
from poolcheck.oracles.rules import RULES, quantized

# By kind of finding: the dialect's rules, each with the features that bring it in.
_GOVERNED = {
    "shape": {"last_ceil_window": {"dropped window"}},
    "value": {
        "overhang": {"overhang", "pads counted"},
        "max_over_nan": {"NaN", "max"},
        "empty_max": {"empty window", "max"},
        "negative_same_total": {"negative SAME total"},
    },
    "index": {"empty_window_index": {"empty window"}},
    # A finding's triggers do not say whether a pad was written out or came from SAME.
    "rejects-valid": {
        rule: {feature.removeprefix("explicit ")} for feature, rule in RULE_OF.items()
    },
}


def sources(finding: Finding, dialect: Dialect) -> list[str]:
    """The texts, the most specific first. There are none if the dialect has nothing on it."""
    if finding.outcome == "fail" and (reason := invalidity(finding.case, dialect)):
        # Even a rule that is open says which answers there are to an invalid case.
        keys = [RULE_OF.get(reason, "")]
    elif finding.kind == "accepts-invalid":
        keys = [RULE_OF.get(finding.symptom, "")]
    elif finding.outcome == "fail":
        settled = [key for key in _rules_met(finding) if dialect.rules.get(key) != "open"]
        keys = settled + _definitions(finding)
    else:
        keys = [key for key in _rules_met(finding) if dialect.rules.get(key) == "open"]
    # A rule's source speaks of the usual pools. An op may have its own, under "OP RULE".
    found = (
        dialect.sources.get(f"{finding.case.op} {key}", dialect.sources.get(key)) for key in keys
    )
    return list(dict.fromkeys(filter(None, found)))


def _rules_met(finding: Finding) -> list[str]:
    if finding.rule in RULES and (convention := RULES[finding.rule].convention):
        return list(convention)
    needs = _needs(finding)
    if HUGE in needs:  # Its arithmetic overflows, which no rule of a dialect is about.
        return []
    keys = [key for key, words in _GOVERNED.get(finding.kind, {}).items() if words <= needs]
    # A pad as wide as the kernel is above half of it too, and the narrower rule says more.
    return [key for key in keys if key != "pad_above_half" or "pad_of_whole_kernel" not in keys]


def _needs(finding: Finding) -> frozenset[str]:
    if finding.outcome != "fail":  # An open point is not shrunk, so all we have is its case.
        return features(finding.case)
    return frozenset([finding.case.op, *(finding.triggers if finding.confirmed else ())])


def _definitions(finding: Finding) -> list[str]:
    """Where the library defines the part of the answer that is wrong.

    No page on the forward pass says anything of a gradient, a crash or an error.
    """
    case = finding.case
    # The pages on MaxPool say nothing of an adaptive pool, so each op has a key of its own.
    own = "unpool" if case.definition.inverts else case.op
    if finding.kind == "shape":
        return ["size" if case.is_sliding and not case.definition.inverts else own]
    if finding.kind == "index":
        return ["indices"] if case.is_sliding else []
    if finding.kind == "value":
        rescales = finding.rule in quantized.RULES or "requantized" in _needs(finding)
        return [own, "quantized"] if rescales else [own]
    return []
