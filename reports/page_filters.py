"""Which types a finding applies to, and whether ordinary layers meet it.

Both are read from its region, not from its witness. A fault whose witness is float32, and whose
region names no type, applies to every type that the backend was judged on. Where the region leaves
a doubt the finding is shown, since an empty list reads as an all-clear.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from poolcheck.arrays.inputs import DTYPES, INTEGER_DTYPES
from poolcheck.features.names import INVALID_ARGUMENTS, SPECIAL_VALUES
from poolcheck.features.of_case import features
from poolcheck.features.region import alternatives
from poolcheck.features.widths import HUGE
from poolcheck.findings.report import BackendReport, Finding

_FLOATS = [name for name in DTYPES if name not in INTEGER_DTYPES]
# By a feature that is about the type, the types that have it.
_TYPES_WITH = {
    **{name: [name] for name in DTYPES},
    "16-bit floats": ["float16", "bfloat16"],
    "integers": list(INTEGER_DTYPES),
}
# By another feature, the only types that can have it.
_TYPES_FOR = {
    **dict.fromkeys(("quantized", "zero point", "requantized"), INTEGER_DTYPES),
    **dict.fromkeys(("NaN", "infinity", "+inf", "subnormal values", "gradient"), _FLOATS),
}
# No layer of a trained network has these, on the finite values that it is given.
_UNUSUAL = {
    *(*INVALID_ARGUMENTS, *SPECIAL_VALUES, HUGE, "invalid", "special values", "lowest value"),
    *("empty window", "empty batch", "empty axis", "kernel longer than padded input"),
    *("pad of a whole kernel", "explicit pad of a whole kernel"),
    *("explicit pad above half the kernel", "negative divisor", "fractional p", "infinite p"),
}
_HUGE_NUMBER = re.compile(r"(stride|dilation|pad) past \d+|\w+ past \d{5,}")


def types(finding: Finding, backend: BackendReport) -> list[str]:
    judged = [name for name, count in backend.dtypes.items() if count] or list(DTYPES)
    clauses = finding.region or [[]]
    found = {name for name in judged if any(_admits(clause, name) for clause in clauses)}
    return [name for name in DTYPES if name in found or name == finding.case.dtype]


def _admits(clause: Iterable[str], dtype: str) -> bool:
    def holds(term: str) -> bool:
        if term.startswith("not "):
            return dtype not in _TYPES_WITH.get(term[4:], ())
        tables = {**_TYPES_WITH, **_TYPES_FOR}
        return any(dtype in tables.get(word, DTYPES) for word in alternatives(term))

    return all(map(holds, clause))


def is_ordinary(finding: Finding) -> bool:
    """Whether some of its cases have valid arguments of everyday sizes, and finite values."""

    def is_usual(term: str) -> bool:
        words = alternatives(term)
        return term.startswith("not ") or any(
            word not in _UNUSUAL and not _HUGE_NUMBER.match(word) for word in words
        )

    clauses = finding.region or [list(features(finding.case))]
    return finding.kind != "accepts-invalid" and any(all(map(is_usual, c)) for c in clauses)
