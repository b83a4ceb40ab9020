"""The rule that each kind of difference breaks, in words for a bug report."""

from __future__ import annotations

from poolcheck.report import Finding

_BY_KIND = {
    "dtype": "The output and the gradient are arrays of the input's type; indices are integers.",
    "index": "An index names a cell of its own window that equals the output. An empty window's "
    "index may be negative, but names no cell.",
    "gradient": "Gradient reaches only the cells that an output depends on: the chosen cell of a "
    "maximum, or each cell of an average by its share, to within rounding.",
    "rejects-valid": "A valid pool that the API can express is computed, not refused.",
    "crash": "No argument crashes the process: a bad one raises an error.",
    "unsupported": "What a backend offered when the baseline was recorded, it still offers.",
    "timeout": "A call returns.",
    "nondeterministic": "The same call gives the same answer twice.",
    "input-modified": "A call leaves its input as it was.",
}


def broken_rule(finding: Finding) -> str:
    case = finding.case
    if finding.outcome != "fail":
        return f"None: its dialect leaves open {finding.symptom}."
    if finding.kind == "accepts-invalid":
        return f"An invalid pool is refused. Here: {finding.symptom}."
    if finding.kind == "value" and case.is_max:
        return "The maximum of a window is the largest of its input cells, exactly, -inf included."
    if finding.kind == "value":
        if case.divisor_override is not None:
            divisor = "divisor_override"
        else:
            divisor = "its input and pad taps" if case.count_include_pad else "its input taps"
        return (
            f"An average is the sum of a window's input cells over {divisor}, to within rounding."
        )
    if finding.kind != "shape":
        return _BY_KIND[finding.kind]
    if finding.symptom:
        return "A graph returns the shape that it declares."
    if not case.is_sliding:
        return "The output has the size that was asked for."
    if "SAME" in case.auto_pad:
        return "Under SAME the output size is ceil(length / stride), dilated or in ceil mode too."
    if case.ceil_mode and case.auto_pad == "NOTSET":
        return (
            "In ceil mode the output size is ceil((length + pads - span) / stride) + 1, less one "
            "where the dialect drops a last window that starts past the input."
        )
    return "The output size is floor((length + pads - span) / stride) + 1."
