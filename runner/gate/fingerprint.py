"""A few characters that tell one wrong answer from another, whatever the order of its sums.

Integers, indices and maxima are exact, so they are hashed. A float average cannot be hashed, as
its last bits change with the CPU. So its errors are added up, and the sums are compared within the
rounding that they can have.

One sum is not enough, because errors cancel: -1 and +1 add up to the same as -5 and +5. There are
three. The first adds the sizes of the errors. The other two give each element a fixed,
random-looking weight of either sign. Rounding errors then mostly cancel, so that the tolerance
grows only with the root of their number, and a small change in a large output still shows.
"""

from __future__ import annotations

import hashlib
import math
from typing import NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.reading import oracle_of
from poolcheck.result import Array
from poolcheck.runner.result import WRONG_ANSWER, CaseResult

HASH_DIGITS = 8
# With random signs, the total of the rounding errors exceeds 4 times their root sum of squares with
# a probability below 0.001, even if each of them is as large as it can be.
_SPREADS = 4
_LARGEST_UPSTREAM = 61  # Of the gradients that a case hands to a backward pass.


class Fingerprint(NamedTuple):
    exact: str  # A hash of all that no CPU changes.
    sums: tuple[float, ...] = ()
    tolerances: tuple[float, ...] = ()  # How far rounding can move each sum.
    # A sum overflowed, so the order of its terms decides the answer, and one is as good as another.
    has_overflowed: bool = False
    has_wrong_infinity: bool = False  # Or a wrong NaN: it stands where no right sum overflows.


@np.errstate(all="ignore")
def fingerprint(result: CaseResult) -> Fingerprint:
    """Of an answer that fails, or is `unspecified`."""
    case, answer, arrays = result.case, result.answer, result.answer.result
    exact: list[object] = [answer.stage, result.judgement.kinds]
    if arrays is not None:
        exact += [arrays.values.shape, arrays.values.dtype.name, arrays.declared_shape]
    errors, noises = [], []
    has_infinity = has_wrong_infinity = False
    for kind, array, mask in compared_arrays(result):
        got = inputs.widened(array.real).ravel()
        differs = np.ones(got.size, bool) if mask is None else mask.ravel()
        if got.dtype.kind != "f" or (kind == "value" and case.is_max):
            exact.append(hashed_elements(np.flatnonzero(differs), got[differs]))
            continue
        want, bound = _right_values(result, kind, mask, got.size)
        is_finite = np.isfinite(got) & np.isfinite(want)
        special = np.flatnonzero(differs & ~is_finite)
        exact.append(hashed_elements(special, np.where(np.isfinite(got), 0, got)[special]))
        has_infinity |= kind == "value" and not np.isfinite(got).all()
        has_wrong_infinity |= not np.isfinite(got[differs]).all()
        error, noise = _errors(result, kind, got.astype(float), want, bound, differs)
        errors.append(error)
        noises.append(noise)
    digest = hashlib.sha256(repr(exact).encode()).hexdigest()[:HASH_DIGITS]
    # The order of a sum explains other values. It does not explain a changed input, for example.
    is_about_values = result.outcome != "fail" or result.signature == WRONG_ANSWER
    has_overflowed = has_infinity and is_about_values and may_overflow(result)
    if not errors:
        return Fingerprint(digest)
    error, noise = np.concatenate(errors), np.concatenate(noises)
    sums, tolerances = [float(np.abs(error).sum())], [float(noise.sum())]
    for weights in _weights(len(error)):
        weighted = np.abs(weights) * noise
        sums.append(float(weights @ error))
        tolerances.append(float(min(weighted.sum(), _SPREADS * np.linalg.norm(weighted))))
    return Fingerprint(digest, tuple(sums), tuple(tolerances), has_overflowed, has_wrong_infinity)


def compared_arrays(result: CaseResult) -> list[tuple[str, Array, Array | None]]:
    """Each array that departs, with its kind and a mask of the elements that do.

    Under a wrong shape there is no mask, as no element has a right value to depart from.
    """
    if (arrays := result.answer.result) is None:
        return []
    parts = {"value": arrays.values, "index": arrays.indices, "gradient": arrays.gradient}
    # An array that is far too large comes as a view with no bytes of its own.
    sent = {kind: a for kind, a in parts.items() if a is not None and a.flags.c_contiguous}
    found: list[tuple[str, Array, Array | None]] = []
    for difference in result.judgement.differences:
        if difference.mask is not None and difference.kind in sent:
            found.append((difference.kind, sent[difference.kind], difference.mask))
        elif difference.kind in ("shape", "accepts-invalid") and difference.symptom != DECLARED:
            found += [(kind, array, None) for kind, array in sent.items()]
    return found


def may_overflow(result: CaseResult) -> bool:
    case = result.case
    sums_floats = case.definition.family in ("avg", "lp") and not case.quantization
    return sums_floats and "extreme values" in result.features


def hashed_elements(positions: Array, values: Array) -> bytes:
    """Every NaN counts alike, and -0 as 0."""
    plain = np.where(values != values, math.nan, values) + 0 if values.dtype.kind == "f" else values
    return hashlib.sha256(positions.astype("<i8").tobytes() + plain.tobytes()).digest()


def _right_values(
    result: CaseResult, kind: str, mask: Array | None, size: int
) -> tuple[Array, Array]:
    """The right values, and how far rounding alone can move each. Zeros, if none is right."""
    limits = inputs.RANGES[result.case.dtype]
    if mask is not None and result.outcome == "fail":
        reference = result.reading.reference()
        want, bound = reference.values, reference.bound
        if kind == "gradient":
            want, bound = reference.backward
        if want.shape == mask.shape and bound is not None:
            return want.ravel().astype(float), np.nan_to_num(bound.ravel(), posinf=limits.highest)
    largest = _LARGEST_UPSTREAM if kind == "gradient" else _magnitudes(result).max(initial=0)
    return np.zeros(size), np.full(size, 8 * limits.roundoff * largest)


def _errors(
    result: CaseResult, kind: str, got: Array, want: Array, bound: Array, differs: Array
) -> tuple[Array, Array]:
    """The error of each element, and the most that rounding can change that.

    Values are measured on a scale that is linear up to a typical input, and logarithmic beyond.
    Otherwise one unwritten element of 1e36 would drown all the others.
    """
    limits, magnitudes = inputs.RANGES[result.case.dtype], _magnitudes(result)
    typical = 1.0
    if kind == "value" and len(magnitudes):
        typical = np.sort(magnitudes)[(len(magnitudes) - 1) // 2]

    def scaled(values: Array) -> Array:
        ratios: Array = np.arcsinh(np.clip(values / typical, -1e300, 1e300))
        return ratios

    want = np.where(np.isfinite(want), want, 0)
    counts = differs & np.isfinite(got)
    error = np.where(counts, scaled(got) - scaled(want), 0)
    roundoff = 4 * limits.roundoff + oracle_of(result.case).own_rounding
    reach = bound + roundoff * np.abs(got) + limits.smallest_normal
    noise = (scaled(got + reach) - scaled(got - reach)) / 2 + roundoff * np.abs(scaled(want))
    # The logarithm rounds too, which matters in float64.
    noise += 4 * np.finfo(float).eps * np.abs(scaled(got))
    # An element that is nearly wrong here may be just wrong on another CPU, and count there.
    is_close = np.isfinite(got) & (np.abs(got - want) > bound / 4)
    return error, np.nan_to_num(np.where(counts | is_close, noise, 0))


def _magnitudes(result: CaseResult) -> Array:
    """Of the input's cells that are finite and not zero."""
    cells = np.abs(inputs.widened(result.case.compacted().values()).astype(float))
    ordinary: Array = cells[np.isfinite(cells) & (cells > 0)]
    return ordinary


def _weights(count: int) -> list[Array]:
    """Two lists of numbers whose sizes lie between 0.5 and 1.5. Pins depend on them."""
    stream = hashlib.shake_128(b"poolcheck").digest(4 * count)
    fractions = np.frombuffer(stream, "<i2").reshape(count, 2).T / 2**15
    return [np.copysign(0.5, row) + row for row in fractions]
