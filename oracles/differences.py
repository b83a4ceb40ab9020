"""How a backend's result differs from the oracle's.

A dialect may allow several readings of a case, and a backend need follow only one. So a result that
fails the first reading is compared with the others, and is judged by the one from which it differs
in the fewest elements.

Suppose that a dialect allows a last ceil window to be kept, and a backend keeps it but gets one
value wrong. We then report that value. We do not report the shape, which was allowed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from poolcheck.arrays.inputs import numpy_dtype, widened
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles.reading import Reading, open_readings, reading_of
from poolcheck.oracles.reference import Reference
from poolcheck.result import Array, Result

DECLARED = "the graph declares one shape and returns another"


class Difference(NamedTuple):
    kind: str
    symptom: str = ""  # Tells apart differences of one kind, in words that no case changes.
    detail: str = ""
    outcome: str = "fail"
    mask: Array | None = None  # The elements that differ.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.outcome, self.kind, self.symptom


def nearest_reading(
    case: Case, dialect: Dialect, result: Result
) -> tuple[Reading, list[Difference]]:
    reading = reading_of(case, dialect)
    found = compare(reading.reference(), result)
    best = reading, found
    if found and _distance(found):
        for point, other in open_readings(reading):
            differences = compare(other.reference(), result)
            if _distance(differences) < _distance(best[1]):
                first = next(each for each in found if each.outcome == "fail")
                best = other, [first._replace(outcome="unspecified", symptom=point), *differences]
    return best


def _distance(differences: list[Difference]) -> float:
    failures = [d for d in differences if d.outcome == "fail" and d.symptom != DECLARED]
    return sum(2.0**60 if d.mask is None else float(np.count_nonzero(d.mask)) for d in failures)


def wrong_types(case: Case, result: Result) -> Iterator[Difference]:
    want = numpy_dtype(case.dtype)
    for part, array in ("values", result.values), ("gradient", result.gradient):
        if array is not None and array.dtype != want:
            yield Difference("dtype", f"the {part}", f"want {case.dtype}, got {array.dtype.name}")
    if result.indices is not None and result.indices.dtype.kind not in "iu":
        yield Difference("dtype", "the indices", f"want integers, got {result.indices.dtype.name}")


@np.errstate(all="ignore")
def compare(reference: Reference, result: Result) -> list[Difference]:
    case, shape = reference.case, reference.shape
    if result.values.shape != shape:
        return [Difference("shape", "", f"want {list(shape)}, got {list(result.values.shape)}")]
    found = []
    if result.declared_shape not in (None, shape):
        declared = list(result.declared_shape or ())
        found.append(
            Difference("shape", DECLARED, f"it declares {declared} and returns {list(shape)}")
        )
    values = widened(result.values.real)
    mismatches = {"value": reference.wrong_values(values)}
    indices = None
    if result.indices is not None and result.indices.shape != shape:
        found.append(_misshapen("index", result.indices, shape))
    elif result.indices is not None and case.cells:
        indices = result.indices.real.astype(np.int64)
        mismatches["index"] = reference.wrong_indices(values, indices)
    if result.gradient is not None and result.gradient.shape != reference.gradient_shape:
        found.append(_misshapen("gradient", result.gradient, reference.gradient_shape))
    elif result.gradient is not None:
        gradient = widened(result.gradient.real)
        mismatches["gradient"] = reference.wrong_gradient(values, indices, gradient)
    for kind, mismatch in mismatches.items():
        for outcome, masks in zip(("fail", "unspecified"), mismatch or (), strict=False):
            found += [
                Difference(kind, symptom, reference.detail(symptom, values, mask), outcome, mask)
                for symptom, mask in masks.items()
                if mask.any()
            ]
    return found


def _misshapen(kind: str, array: Array, shape: tuple[int, ...]) -> Difference:
    return Difference(kind, "the wrong shape", f"want shape {list(shape)}, got {list(array.shape)}")
