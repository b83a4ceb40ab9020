"""A fused activation, such as ReLU6, which a kernel applies to its output last.

An answer is right if it is the clamp of a right answer. So the clamp is undone, and the plain
oracle judges what is left. Suppose the clamp is [0, 6] and a window's maximum is 9. An output of 6
lies at an end of the clamp, and the true value lies beyond that end, so it is judged as 9.
"""

from __future__ import annotations

from copy import copy

import numpy as np

from poolcheck.cases.clamps import stored_clamp
from poolcheck.oracles.reference import SUBNORMAL, Mismatch, Reference
from poolcheck.result import Array

OPEN_BEFORE_CLAMP = "the clamp of NaN, or of a value that is open"


@np.errstate(all="ignore")
def clamped(plain: Reference) -> Reference:
    """The same oracle, of the same class, with the clamp of its case."""
    low, high = stored_clamp(plain.case)
    values = plain.values

    def is_at(end: float, got: Array) -> Array:
        """A kernel that flushes subnormals gives 0 for an end that is one."""
        mask: Array = (got == end) | ((got == 0) & plain.is_subnormal(np.array(end, float)))
        return mask

    def unclamped(got: Array) -> Array:
        """At an end of the clamp, the oracle's own value if that lies beyond."""
        beyond = (is_at(low, got) & (values < low)) | (is_at(high, got) & (values > high))
        return np.where(beyond, values, got)

    def open_elements() -> Array:
        mask: Array = plain.open_elements() | (values != values)
        return mask

    def wrong_values(got: Array) -> Mismatch | None:
        wrong, opened = plain.wrong_values(unclamped(got)) or Mismatch({}, {})
        differs = wrong.get("", np.zeros(got.shape, bool))
        at_end = is_at(low, got) | is_at(high, got)
        outside = ((got < low) | (got > high)) & ~at_end
        flushed = at_end & (got != low) & (got != high) & (np.clip(values, low, high) != 0)
        if (flushed := flushed & ~differs).any():
            opened = {**opened, SUBNORMAL: flushed | opened.get(SUBNORMAL, False)}
        if not (differs.any() or outside.any()):
            return Mismatch(wrong, opened)
        # min and max drop a NaN or keep it by the order of their arguments.
        excused = open_elements() & ((differs & at_end) | (outside & ~differs))
        wrong = {**wrong, "": (differs | outside) & ~excused}
        return Mismatch(wrong, {OPEN_BEFORE_CLAMP: excused, **opened})

    def wrong_indices(given: Array, got: Array) -> Mismatch | None:
        return plain.wrong_indices(unclamped(given), got)

    result = copy(plain)
    result.values = np.clip(values, low, high)
    if plain.bound is not None:
        ends = [np.clip(plain.centre + way * plain.bound, low, high) for way in (-1, 1)]
        is_cut = (plain.centre - plain.bound < low) | (plain.centre + plain.bound > high)
        is_cut &= np.isfinite(ends[1] - ends[0])
        result.bound = np.where(is_cut, (ends[1] - ends[0]) / 2, plain.bound)
        centre = np.where(is_cut, ends[0] + result.bound, np.clip(plain.centre, low, high))
        result.clamped_centre = centre
    for method in open_elements, wrong_values, wrong_indices:
        vars(result)[method.__name__] = method
    return result
