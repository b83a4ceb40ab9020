"""Matching the wrong answers that baselines of formats 2 and 3 pinned, as in "9f3e01~2.50".

Such a pin is a hash of what is exact, and one signed sum over the other errors, in which errors
can cancel. It cannot be converted, as the answer itself was not stored. An update replaces it.
"""

from __future__ import annotations

import hashlib

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles.avg import Average
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.reading import oracle_of
from poolcheck.result import Array
from poolcheck.runner.gate.fingerprint import hashed_elements, may_overflow
from poolcheck.runner.result import WRONG_ANSWER, CaseResult

HASH_DIGITS = 6
_PRINTED_TO = 0.006  # A pin has its sum to two decimals.


def gives(pinned_hash: str, pinned_sum: float, result: CaseResult) -> bool:
    if result.signature == WRONG_ANSWER and may_overflow(result):
        return True
    exact, total, tolerance = _fingerprint(result)
    return pinned_hash == exact and abs(pinned_sum - total) <= tolerance + _PRINTED_TO


def hashed(exact: list[object]) -> str:
    return hashlib.sha256(repr(exact).encode()).hexdigest()[:HASH_DIGITS]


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
    return hashed(exact), sketch, tolerance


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
        return hashed_elements(where, got), 0, 0
    roundoff = inputs.RANGES[case.dtype].roundoff
    want, bound = _scale(failure, kind, mask, where)
    special = ~np.isfinite(got) | ~np.isfinite(want)
    exact = hashed_elements(where[special], np.where(np.isfinite(got), 0, got)[special])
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
        # These pins were measured in the bound of an average before that was tightened.
        bound = reference.loose_bound if isinstance(reference, Average) else reference.bound
        want, bound = reference.backward if kind == "gradient" else (reference.values, bound)
        if want.shape == mask.shape and bound is not None:
            bound = np.nan_to_num(bound.ravel()[where], posinf=limits.highest)
            want = want.ravel()[where].astype(float)
            return want, np.maximum(bound, np.maximum(floor, limits.roundoff * (want == 0)))
    x = np.abs(inputs.widened(case.compacted().values()).astype(float))
    largest = 61 if kind == "gradient" else x[np.isfinite(x)].max(initial=0)
    return np.zeros(len(where)), np.full(len(where), max(floor, 8 * limits.roundoff * largest))
