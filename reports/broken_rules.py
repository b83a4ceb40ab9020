"""The rule that a finding breaks, with only the clauses that bear on its case."""

from __future__ import annotations

import re

from poolcheck.cases.case import Case
from poolcheck.features.of_case import features
from poolcheck.findings import notation
from poolcheck.findings.report import Finding
from poolcheck.oracles.differences import DECLARED

_BY_KIND = {
    "dtype": "The output and the gradient are arrays of the input's type; indices are integers.",
    "gradient": "The gradient is the derivative of the output, to within rounding: it reaches only "
    "the cells that an output depends on, each by its share.",
    "rejects-valid": "A valid pool that the API can express is computed, not refused.",
    "timeout": "A call returns.",
    "nondeterministic": "The same call gives the same answer twice.",
    "input-modified": "A call leaves its input as it was.",
    "unsupported": "What a backend offered when the baseline was recorded, it still offers.",
}
_BY_FAMILY = {
    "max": "The maximum of a window is exactly the largest of its input cells.",
    "avg": "An average is the sum of a window's input cells, divided by {divisor}.",
    "lp": "An Lp pool is the p-th root of the sum of |x| to the p over a window's input cells.",
    "unpool": "Unpooling puts each value in the cell that its index names, and 0 in all others.",
}
# By the features that a case must have for the sentence to matter.
_CLAUSES = {
    ("max", "padding"): "Padding takes no part.",
    ("max", "infinity"): "That may be -inf or +inf.",
    ("max", "NaN"): "A window that holds NaN gives NaN.",
    ("avg", "NaN"): "A window that holds NaN gives NaN.",
    ("avg", "overhang", "pads counted"): "What lies past the padding is not counted.",
    ("avg", "quantized"): "It is rounded to the nearest output step, and saturates.",
    ("max", "requantized"): "It is rounded to the nearest output step, and saturates.",
    ("clamp",): "The clamp is applied last.",
}


def broken_rule(finding: Finding) -> str:
    kind, present = finding.kind, features(finding.case)
    if finding.outcome != "fail":
        return f"None is broken. Its dialect leaves open {notation.open_point(finding)}."
    if kind == "accepts-invalid":
        if "nor an empty output" in finding.detail:
            return f"These arguments get an error or an empty output: {finding.symptom}."
        return f"Invalid arguments get an error. Here: {finding.symptom}."
    if kind == "crash":
        if re.search(r"it (reads|writes|frees)\b", finding.detail):
            return "A call reads and writes only inside its buffers."
        if "invalid" in present:
            return "Bad arguments get an error, and never crash the process."
        return "A valid call does not crash the process."
    if kind == "index":
        if "empty window" in present:
            return (
                "An index names a cell of its own window that equals the output. A window that "
                "holds only padding has no such cell, so its index names none, as -1 does."
            )
        return "An index names a cell of its own window that equals the output."
    if kind == "value":
        return _value_rule(finding.case)
    return _shape_rule(finding) if kind == "shape" else _BY_KIND[kind]


def _value_rule(case: Case) -> str:
    family = case.definition.family
    divisor = "their number"
    if case.divisor_override is not None:
        divisor = "divisor_override"
    elif case.count_include_pad:
        divisor = "the number of its input and padding cells"
    present = features(case) | {family}
    clauses = [text for needs, text in _CLAUSES.items() if present.issuperset(needs)]
    return " ".join([_BY_FAMILY[family].format(divisor=divisor), *clauses])


def _shape_rule(finding: Finding) -> str:
    case = finding.case
    if finding.symptom == DECLARED:
        return "A graph returns the shape that it declares."
    if not case.is_sliding or case.definition.inverts:
        return "The output has the size that was asked for."
    if "SAME" in case.auto_pad:
        return "Under SAME the output size is ceil(length / stride), whatever the dilation."
    span = "kernel" if set(case.dilation) == {1} else "dilated kernel"
    if not (case.ceil_mode and case.auto_pad == "NOTSET"):
        return f"The output size is floor((length + pads - {span}) / stride) + 1."
    rule = f"In ceil mode the output size is ceil((length + pads - {span}) / stride) + 1"
    if "dropped window" in features(case):
        rule += ", less one where the dialect drops a last window that starts past the input"
    return f"{rule}."
