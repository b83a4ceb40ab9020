"""Arrays, cases and findings in a few words."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from poolcheck.cases import neighbours
from poolcheck.cases.case import Case
from poolcheck.features.in_words import in_plain_words, without_implied
from poolcheck.features.names import NON_DEFAULTS
from poolcheck.features.widths import WIDTH_WORDS
from poolcheck.findings.report import Change, Finding
from poolcheck.result import Array

_SHOWN = 16
_LISTED_CALLS = 3
_IN_THE_OP = ("3D", "several axes", "quantized", "invalid")
_NEEDS = re.compile(r"((?:only )?with(?:out)? [^:]*): ")
_MOST_NEEDS = 5  # More would hide the sentence. The page has the whole region.


def printable(text: str) -> str:
    """One line that a terminal or a CI log takes for nothing but text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3].rstrip() + "..."


def abridged(error: str, width: int) -> str:
    """Less its middle: a long error starts with its class, and ends with its reason."""
    if len(error) <= width:
        return error
    head, tail = error[: width // 4], error[width // 4 + 5 - width :]
    return f"{head.rsplit(' ', 1)[0]} ... {tail.split(' ', 1)[-1]}"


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
    *row, column = around if around and is_inside(around, array.shape) else (0,) * array.ndim
    start = max(0, min(column - 3, array.shape[-1] - 8))
    cells = array[tuple(row)][start : start + 8]
    place = ", ".join([*map(str, row), f"{start}:{start + len(cells)}"])
    return f"{_nested(cells)} at [{place}] of {sizes(array.shape)}"


def is_inside(position: Sequence[int], shape: Sequence[int]) -> bool:
    pairs = zip(position, shape, strict=False)
    return len(position) == len(shape) and all(0 <= at < side for at, side in pairs)


def _nested(array: Array) -> str:
    return f"[{' '.join(map(number if array.ndim == 1 else _nested, array))}]"


def sizes(values: Sequence[int]) -> str:
    return "x".join(map(str, values))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_few(parts: Sequence[str], most: int, separator: str) -> str:
    return separator.join([*parts[:most], "..."] if len(parts) > most else parts)


def op_and_rank(case: Case) -> str:
    return f"{case.variant} {case.rank}D"


def arguments(case: Case) -> str:
    """Everything but the input's values, leaving out what is at its default."""
    candidates = {
        f"p {case.p}": case.p is not None,
        f"kernel {sizes(case.kernel)}": case.kernel,
        f"stride {sizes(case.stride)}": case.is_sliding,
        f"dilation {sizes(case.dilation)}": set(case.dilation) != {1},
        f"pads {list(case.pads)}": any(case.pads),
        case.auto_pad: case.auto_pad != "NOTSET",
        f"output_size {sizes(case.output_size)}": case.output_size,
        f"random_u {list(case.random_u)}": case.random_u,
        "ceil_mode": case.ceil_mode,
        "count_include_pad": case.count_include_pad,
        f"divisor_override {case.divisor_override}": case.divisor_override is not None,
        "return_indices": case.return_indices,
        "gradient": case.gradient,
        case.dtype: case.dtype != "float32",
        _quantization(case): case.quantization,
        f"clamp [{', '.join(map(number, case.clamp or ()))}]": case.clamp,
        case.layout: case.layout != "contiguous",
        f"gradient_layout {case.gradient_layout}": case.gradient_layout != "contiguous",
        _mismatch(case): case.mismatch,
        f"stray_index {case.stray_index}": case.stray_index is not None,
        "unbatched": case.unbatched,
        f"spelled {'+'.join(case.spelling)}": case.spelling,
    }
    around = [neighbours.in_words(case.neighbours)] if case.neighbours else []
    return "  ".join([*(text for text, shown in candidates.items() if shown), *around])


def _mismatch(case: Case) -> str:
    if not (wrong := case.mismatch):
        return ""
    return f"the backward op gets size {wrong.size} on axis {wrong.axis} of the {wrong.tensor}"


def _quantization(case: Case) -> str:
    if not (given := case.quantization):
        return ""
    text = f"scale {given.scale:g}  zero_point {given.zero_point}"
    output = f"  output_scale {given.output_scale:g}  output_zero_point {given.output_zero_point}"
    return text if given[:2] == given[2:] else text + output


def call(case: Case, around: Sequence[int] | None = None) -> str:
    if lazy := case.lazy_input:
        return f"x = {lazy.in_words.format(shape=sizes(case.input_shape))}  {arguments(case)}"
    return f"x = {excerpt(case.values(), around)}  {arguments(case)}".rstrip()


def conditions(finding: Finding) -> list[str]:
    """The features that it needs, less those that its op or another feature implies."""
    needs = without_implied(name for name in finding.triggers if name in NON_DEFAULTS)
    if finding.case.quantization:
        needs = [name for name in needs if name != "integers"]
    return [name for name in needs if name not in _IN_THE_OP]


def needs(finding: Finding) -> str:
    """Such as "only with channels last and a gradient", or "" if it needs nothing that we know."""
    if not finding.confirmed:  # Its triggers are then just what its case happens to have.
        return ""
    terms = [t for t in without_implied(finding.triggers) if t not in ("quantized", "invalid")]
    # What a wide number brings with it, such as a large plane, comes after the number.
    terms.sort(key=lambda term: term not in WIDTH_WORDS)
    present = [in_plain_words(term) for term in terms if not term.startswith("not ")]
    absent = [in_plain_words(term[4:]) for term in terms if term.startswith("not ")]
    if len(present) > _MOST_NEEDS:
        present[_MOST_NEEDS - 1 :] = [f"{len(present) - _MOST_NEEDS + 1} more conditions"]
    parts = [f"with {listed(present)}"] if present else []
    if absent:
        parts.append(f"without {' or '.join(absent)}")
    is_whole = parts and len(finding.region) <= 1
    return ("only " if is_whole else "") + ", and ".join(parts)


def says_its_needs(finding: Finding) -> bool:
    return finding.kind == "accepts-invalid" or bool(_NEEDS.match(why(finding)))


def variants(finding: Finding) -> list[str]:
    """Every op that shows it, its own case's first, with the quantised told from the float."""
    own = str(finding.case.variant)
    if op_and_rank(finding.case) in finding.seen_in:
        return list(dict.fromkeys([own, *(at.rpartition(" ")[0] for at in finding.seen_in)]))
    return [own, *(op for op in finding.ops if op not in (own, finding.case.op))]


def headline(finding: Finding) -> str:
    others = variants(finding)[1:]
    text = op_and_rank(finding.case) + (f" (and {', '.join(others)})" if others else "")
    return ", ".join([text, *conditions(finding)])


def kinds(finding: Finding) -> list[str]:
    return list(dict.fromkeys([finding.kind, *finding.kinds]))


def open_point(finding: Finding) -> str:
    """What the dialect leaves open, for an `unspecified` finding."""
    asks = finding.kind == "accepts-invalid"
    return f"whether to reject this: {finding.symptom}" if asks else finding.symptom


def why(finding: Finding) -> str:
    """The one sentence that says most about it."""
    if finding.outcome == "unspecified":
        return open_point(finding)
    return finding.cause or finding.symptom or finding.detail


def cause(finding: Finding) -> str:
    """Its cause, unless that only repeats the error."""
    error = finding.detail.removeprefix("in the backward pass, ")[:24]
    if not (error and error in finding.cause) or finding.got:
        return finding.cause
    return needed[1] if (needed := _NEEDS.match(finding.cause)) else ""


_WITHOUT_A_PIN: dict[str, str] = {
    Change.NEVER_RECORDED: "this case was never recorded",
    Change.NEW_PATH: "this case was never recorded, and takes a path that no recorded case takes",
}


def movement(finding: Finding) -> str:
    """How it departs from its pin."""
    if not finding.change:
        return ""
    text = _WITHOUT_A_PIN.get(finding.change)
    text = text or f"this case {finding.change} when the baseline was recorded"
    if finding.resembles:
        faults = "faults" if len(finding.resembles) > 1 else "fault"
        return f"{text}; it resembles the known {faults} {listed(finding.resembles)}"
    if not finding.inside:
        return text
    faults = "faults" if len(finding.inside) > 1 else "fault"
    return f"{text}; it lies inside the known {faults} {listed(finding.inside)}"


def progress(finding: Finding) -> str:
    """Of a known fault that is partly fixed."""
    if not finding.mended:
        return ""
    verb = "fails" if finding.mended == 1 else "fail"
    return f"{finding.mended:,} of its recorded cases no longer {verb}"


def beside(finding: Finding) -> list[str]:
    """The wrong answer that the same fault gives on a case that it survives."""
    return list(map(printable, finding.beside))


def earlier_calls(finding: Finding) -> list[str]:
    if not (cases := finding.earlier):
        return []
    times = f", {finding.repeats:,} times over" if finding.repeats > 1 else ""
    calls = "this call" if len(cases) == 1 else f"these {len(cases):,} calls"
    lines = [
        f"first, in the same process, {calls}{times}:",
        *(f"  {op_and_rank(case)}  {call(case)}" for case in cases[:_LISTED_CALLS]),
    ]
    if len(cases) > _LISTED_CALLS:
        lines.append(f"  and {len(cases) - _LISTED_CALLS:,} more")
    return lines


def witness(finding: Finding) -> list[str]:
    """The calls, what the last should give, and what it gave."""
    case, backward = finding.case, finding.stage == "backward"
    at_input = finding.element if finding.kind == "gradient" else finding.cell
    part = {"index": " (indices)", "gradient": " (input gradient)"}.get(finding.kind, "")
    lines = [*earlier_calls(finding), ("then " if finding.earlier else "") + call(case, at_input)]
    if case.definition.inverts:
        lines[-1] += "  (max-pooled, then unpooled)"
    if finding.want:
        lines.append(f"want {finding.want}{' (input gradient)' if backward else part}")
    error = abridged(finding.detail, 240)
    if backward and "backward pass" not in error:
        error = f"in the backward pass, {error}"
    if got := finding.got or error:
        lines.append(f"got  {got}")
    return list(map(printable, lines))


def explanation(finding: Finding) -> list[str]:
    """The witness, and why it goes wrong."""
    is_open = finding.outcome == "unspecified"
    invalid = finding.symptom if finding.kind in ("crash", "timeout", "nondeterministic") else ""
    differs = is_open and finding.element is not None and finding.want != "anything"
    remarks = {
        "cause": "" if is_open else cause(finding),
        "differs": finding.cause if differs else "",
        "left open": open_point(finding) if is_open else "",
        "detail": "" if invalid in finding.cause else invalid,
        "changed": movement(finding),
        "partly fixed": progress(finding) if finding.count or finding.detail else "",
        "note": "  ".join(filter(None, (finding.reason, finding.link))),
    }
    lines = witness(finding)
    if finding.beside:
        lines.append("where it does not crash, it gives a wrong answer:")
        lines += [f"  {text}" for text in beside(finding)]
    return lines + [printable(f"{name}: {text}") for name, text in remarks.items() if text]


def describe(finding: Finding, backend: str) -> str:
    word = "KNOWN" if finding.known and finding.outcome == "fail" else finding.outcome.upper()
    count = counted(finding.count, "case") if finding.count else "its recorded case"
    first = f"{word}  {backend}  {', '.join(kinds(finding))}  {headline(finding)}  ({count})"
    if finding.severity:
        first += f"  severity: {finding.severity}"
    return "\n  ".join([printable(first), *explanation(finding)])
