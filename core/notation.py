"""Arrays, cases and findings in a few words."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from poolcheck.case import Case
from poolcheck.features import ODDITIES
from poolcheck.report import Finding
from poolcheck.result import Array

_SHOWN = 16
_IMPLIED = {
    **dict.fromkeys(("SAME", "VALID"), "auto_pad"),
    **dict.fromkeys(("SAME_LOWER", "negative SAME total"), "SAME"),
    **dict.fromkeys(("uneven pads", "pad above half the kernel", "empty window"), "padding"),
    **dict.fromkeys(("overhang", "dropped window"), "ceil mode"),
    "pad of a whole kernel": "pad above half the kernel",
    "batch": "several planes",
    "+inf": "infinity",
}


def number(value: np.generic | float) -> str:
    """The fewest digits that tell the value from its neighbours in its own type."""
    if getattr(value, "dtype", np.dtype(float)).kind == "V":
        return f"{float(value):.4g}"
    return str(value).removesuffix(".0")


def excerpt(array: Array, around: Sequence[int] | None = None) -> str:
    """All of a small array; of a larger one, its shape and part of one row."""
    if array.ndim == 0:
        return number(array.flat[0])
    if 0 < array.size <= _SHOWN:
        return _nested(array[0, 0] if array.ndim > 2 and array.shape[:2] == (1, 1) else array)
    if array.size == 0:
        return f"nothing, of shape {list(array.shape)}"
    *row, column = around or (0,) * array.ndim
    start = max(0, min(column - 3, array.shape[-1] - 8))
    cells = array[tuple(row)][start : start + 8]
    place = ", ".join([*map(str, row), f"{start}:{start + len(cells)}"])
    return f"{_nested(cells)} at [{place}] of {'x'.join(map(str, array.shape))}"


def _nested(array: Array) -> str:
    return f"[{' '.join(map(number if array.ndim == 1 else _nested, array))}]"


def sizes(values: Sequence[int]) -> str:
    return "x".join(map(str, values))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def op_and_rank(case: Case) -> str:
    return f"{case.op} {case.rank}D"


def arguments(case: Case) -> str:
    """Everything but the input's values, leaving out what is at its default."""
    candidates = {
        f"kernel {sizes(case.kernel)}": case.kernel,
        f"stride {sizes(case.stride)}": case.is_sliding,
        f"dilation {sizes(case.dilation)}": set(case.dilation) != {1},
        f"pads {list(case.pads)}": any(case.pads),
        case.auto_pad: case.auto_pad != "NOTSET",
        f"output_size {sizes(case.output_size)}": case.output_size,
        "ceil_mode": case.ceil_mode,
        "count_include_pad": case.count_include_pad,
        f"divisor_override {case.divisor_override}": case.divisor_override is not None,
        "return_indices": case.return_indices,
        "gradient": case.gradient,
        case.dtype: case.dtype != "float32",
        case.layout: case.layout != "contiguous",
        "unbatched": case.unbatched,
        f"spelled {'+'.join(case.spelling)}": case.spelling,
    }
    return "  ".join(text for text, shown in candidates.items() if shown)


def call(case: Case, around: Sequence[int] | None = None) -> str:
    return f"x = {excerpt(case.values(), around)}  {arguments(case)}".rstrip()


def headline(finding: Finding) -> str:
    needs = [name for name in finding.triggers if name in ODDITIES]
    # A feature that another implies would only make the line longer.
    implied = {_IMPLIED.get(name) for name in needs}
    shown = [name for name in needs if name not in implied and name not in ("3D", "several axes")]
    others = [op for op in finding.ops if op != finding.case.op]
    text = op_and_rank(finding.case) + f" (and {', '.join(others)})" * bool(others)
    return ", ".join([text, *shown])


def explanation(finding: Finding) -> list[str]:
    """The witness, what it should give, what it gave, and why."""
    at_input = finding.element if finding.kind == "gradient" else None
    part = {"index": " (indices)", "gradient": " (input gradient)"}.get(finding.kind, "")
    lines = [call(finding.case, at_input)]
    if finding.want:
        lines.append(f"want {finding.want}{part}")
    got = finding.got or _without_source_lines(finding.detail)
    lines.append(f"got  {got}" if finding.want or finding.got else got)
    if finding.outcome == "unspecified":
        lines.append(f"open in its dialect: {finding.symptom}")
    elif finding.rule or (finding.cause and not finding.symptom):
        lines.append(f"cause: {finding.cause}")
    elif finding.symptom and finding.kind in (
        "index",
        "gradient",
        "accepts-invalid",
        "crash",
        "dtype",
    ):
        lines.append(f"about: {finding.symptom}")
    return lines


def describe(finding: Finding, backend: str) -> str:
    word = "KNOWN" if finding.known and finding.outcome == "fail" else finding.outcome.upper()
    count = (
        f"{finding.count:,} case{'s' * (finding.count != 1)}" if finding.count else "its witness"
    )
    first = f"{word}  {backend}  {finding.kind}  {headline(finding)}  ({count})"
    return "\n  ".join([first, *explanation(finding)])


def _without_source_lines(message: str) -> str:
    """C++ frameworks bury the one useful sentence among paths and signatures."""
    error, colon, text = message.partition(": ")
    text = re.split(r" was false\. |Status Message: ", text)[-1]
    return error + colon + re.sub(r" ?\[Hint: .*| ?\(at /.*", "", text)[:200]
