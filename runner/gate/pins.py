"""A pin: what a backend did on one fixed case, in a few characters that hold across CPUs."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from poolcheck import inputs
from poolcheck.case import Case
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.reading import oracle_of
from poolcheck.result import Array
from poolcheck.runner.result import WRONG_ANSWER, CaseResult

RIGHT, UNSUPPORTED, NONE = "", "-", "!"
CRASH, HANG, REFUSAL = "x", "t", "r"
OPEN, ANY_OPEN = "?", "?*"  # The first starts the pin of an `unspecified` answer.
# These are all that there is to pin: an error's type and words change between releases, and what
# is returned for an invalid pool has no right value to be measured from.
_BY_KIND = {
    "crash": CRASH,
    "timeout": HANG,
    "rejects-valid": REFUSAL,
    "accepts-invalid": "a",
    "nondeterministic": "n",
}
_OR, _RIGHT_AMONG_OTHERS = "|", "="  # A pin may have an answer for each of several kinds of CPU.
_ANSWER = r"([-=xtran]|\?\*|\??[0-9a-f]{6}(~-?\d+(\.\d+)?)?)"
WORD = rf"\d{{1,4}}(-\d{{1,4}})?:(!|{_ANSWER}(\|{_ANSWER})*)"
_PRINTED_TO = 0.006  # A pin has its sum to two decimals.


def digest_of(cases: Sequence[Case]) -> str:
    """Pins are found by the content of their cases, so a changed suite cannot misplace one."""
    return hashlib.sha256("".join(case.digest for case in cases).encode()).hexdigest()[:12]


def encoded(pins: Mapping[int, str]) -> str:
    """Such as "3:9f3e01 7-12:-". A case that is not named was right."""
    named = sorted(item for item in pins.items() if item[1])
    words = []
    for (_, pin), run in itertools.groupby(enumerate(named), lambda e: (e[1][0] - e[0], e[1][1])):
        first, *rest = (position for _, (position, _) in run)
        words.append(f"{first}-{rest[-1]}:{pin}" if rest else f"{first}:{pin}")
    return " ".join(words)


def decoded(text: str) -> dict[int, str]:
    pins: dict[int, str] = {}
    for span, _, pin in (word.partition(":") for word in text.split()):
        first, _, last = span.partition("-")
        pins |= dict.fromkeys(range(int(first), int(last or first) + 1), pin)
    return pins


def answers_of(pin: str) -> list[str]:
    return [RIGHT if answer == _RIGHT_AMONG_OTHERS else answer for answer in pin.split(_OR)]


def is_wrong(pin: str) -> bool:
    """On some CPU."""
    others = RIGHT, UNSUPPORTED, NONE
    return any(each not in others and not each.startswith(OPEN) for each in answers_of(pin))


def is_death(pin: str | None, *deaths: str) -> bool:
    """Whether it is one of these on some CPU: by default a crash or a hang."""
    return not {*answers_of(pin or "")}.isdisjoint(deaths or (CRASH, HANG))


def either(one: str, other: str) -> str:
    """The pin that accepts what both do. A case has none unless both CPUs have run it."""
    if NONE in (one, other):
        return NONE
    answers = sorted({*answers_of(one), *answers_of(other)})
    return _OR.join(each or _RIGHT_AMONG_OTHERS for each in answers) if any(answers) else RIGHT


def pin_of(result: CaseResult, old: str | None = None) -> str:
    """A pin whose wrong answer still comes stays as it is, with the answers of other CPUs."""
    if old and result.outcome == "fail" and matches(old, result):
        return old
    if not result.judgement.differences:
        return RIGHT if result.outcome == "pass" else UNSUPPORTED
    if result.kind in _BY_KIND:
        return _BY_KIND[result.kind] if result.outcome == "fail" else ANY_OPEN
    exact, sketch, _ = _fingerprint(result)
    return f"{exact}~{sketch:.2f}" if sketch else exact


def matches(pin: str, result: CaseResult) -> bool:
    """Whether a case that fails, or is `unspecified`, gives the pinned answer."""
    return any(_gives(answer, result) for answer in answers_of(pin))


def _gives(pin: str, result: CaseResult) -> bool:
    if pin == (_BY_KIND.get(result.kind) if result.outcome == "fail" else ANY_OPEN):
        return True
    pinned, _, number = pin.partition("~")
    if len(pinned) < len(hashed([])) or pinned.startswith(OPEN) == (result.outcome == "fail"):
        return False
    if result.signature == WRONG_ANSWER and _may_overflow(result):
        return True
    exact, sketch, tolerance = _fingerprint(result)
    return pinned == exact and abs(float(number or 0) - sketch) <= tolerance + _PRINTED_TO


def _may_overflow(result: CaseResult) -> bool:
    """Then the order of the sum decides the answer, so one wrong answer is as good as another."""
    case = result.case
    sums_floats = case.definition.family in ("avg", "lp") and not case.quantization
    return sums_floats and "extreme values" in result.features


def hashed(exact: list[object]) -> str:
    return hashlib.sha256(repr(exact).encode()).hexdigest()[:6]


@np.errstate(all="ignore")
def _fingerprint(failure: CaseResult) -> tuple[str, float, float]:
    """A hash of all that no CPU changes, a sum over the rest, and how far rounding moves that."""
    answer, result = failure.answer, failure.answer.result
    exact: list[object] = [answer.stage, answer.message.partition(":")[0] if answer.stage else ""]
    sketch = tolerance = 0.0
    if result is not None:
        exact += [result.values.shape, result.values.dtype.name, result.declared_shape]
    for difference in failure.judgement.differences:
        exact.append(difference.kind)
        if result is None or difference.symptom == DECLARED:
            continue
        parts = {"value": result.values, "index": result.indices, "gradient": result.gradient}
        compared: list[tuple[str, Array | None]] = []
        if difference.mask is not None:
            compared = [(difference.kind, difference.mask)]
        elif difference.kind in ("shape", "accepts-invalid"):
            compared = [(kind, None) for kind, part in parts.items() if part is not None]
        for kind, mask in compared:
            digest, term, slack = _summary(failure, kind, parts[kind], mask)
            exact.append(digest)
            sketch, tolerance = sketch + term, tolerance + slack
    return ("" if failure.outcome == "fail" else OPEN) + hashed(exact), sketch, tolerance


def _summary(
    failure: CaseResult, kind: str, part: Array | None, mask: Array | None
) -> tuple[bytes, float, float]:
    """Of the elements under `mask`. With no mask there is no right answer to measure from."""
    assert part is not None
    if not part.flags.c_contiguous:  # Far too large, so only its shape was sent.
        return b"", 0, 0
    case, got = failure.case, inputs.widened(part.real).ravel()
    where = np.arange(got.size) if mask is None else np.flatnonzero(mask)
    got = got[where]
    if kind == "index" or (kind == "value" and case.is_max and not case.quantization):
        return _bytes(where, got), 0, 0
    roundoff = inputs.RANGES[case.dtype].roundoff
    want, bound = _scale(failure, kind, mask, where)
    special = ~np.isfinite(got) | ~np.isfinite(want)
    exact = _bytes(where[special], np.where(np.isfinite(got), 0, got)[special])
    # An error counts by its logarithm, in bounds: one that is near its bound adds next to nothing.
    error = np.where(np.isfinite(want), got / 4 - want / 4, got / 4)
    size = np.maximum(np.log(np.abs(error)) - np.log(bound / 4), 0)
    size = np.where(np.isfinite(size), size, 0)
    weights = 1 + (where * 0.6180339887498949) % 1
    noise = np.nan_to_num((bound / 2 + 4 * roundoff * np.abs(got)) / np.abs(error), posinf=1)
    noise += np.nan_to_num(oracle_of(case).own_rounding * np.abs(want) / bound, posinf=0)
    slack = np.where(np.isfinite(got) & (size > 0), np.minimum(noise, 1), 0)
    return (
        exact,
        float((weights * np.sign(np.nan_to_num(error)) * size).sum()),
        float(weights @ slack),
    )


def _scale(failure: CaseResult, kind: str, mask: Array | None, where: Array) -> tuple[Array, Array]:
    """The right values, and how far rounding alone can move each."""
    case, limits = failure.case, inputs.RANGES[failure.case.dtype]
    floor = limits.smallest_normal or 1.0
    if mask is not None and failure.outcome == "fail":
        reference = failure.reading.reference()
        want, bound = (
            reference.backward if kind == "gradient" else (reference.values, reference.bound)
        )
        if want.shape == mask.shape and bound is not None:
            bound = np.nan_to_num(bound.ravel()[where], posinf=limits.highest)
            want = want.ravel()[where].astype(float)
            return want, np.maximum(bound, np.maximum(floor, limits.roundoff * (want == 0)))
    x = np.abs(inputs.widened(case.compacted().values()).astype(float))
    largest = 61 if kind == "gradient" else x[np.isfinite(x)].max(initial=0)
    return np.zeros(len(where)), np.full(len(where), max(floor, 8 * limits.roundoff * largest))


def _bytes(where: Array, values: Array) -> bytes:
    """Every NaN alike, and -0 as 0."""
    plain = np.where(values != values, math.nan, values) + 0 if values.dtype.kind == "f" else values
    return hashlib.sha256(where.astype("<i8").tobytes() + plain.tobytes()).digest()
