"""A fused activation, applied last: an answer is right if it is the clamp of a right answer."""

from __future__ import annotations

from copy import copy

import numpy as np

from poolcheck.clamps import stored_clamp
from poolcheck.oracles.reference import Mismatch, Reference
from poolcheck.result import Array

OPEN_BEFORE_CLAMP = "the clamp of NaN, or of a value that is open"


@np.errstate(all="ignore")
def clamped(plain: Reference) -> Reference:
    """The same oracle, of the same class, with the clamp of its case."""
    low, high = stored_clamp(plain.case)
    values = plain.values

    def unclamped(got: Array) -> Array:
        """At an end of the clamp, the oracle's own value if that lies beyond."""
        beyond = ((got == low) & (values < low)) | ((got == high) & (values > high))
        return np.where(beyond, values, got)

    def open_elements() -> Array:
        mask: Array = plain.open_elements() | (values != values)
        return mask

    def wrong_values(got: Array) -> Mismatch | None:
        wrong, opened = plain.wrong_values(unclamped(got)) or Mismatch({}, {})
        differs = wrong.get("", np.zeros(got.shape, bool))
        outside = (got < low) | (got > high)
        if not (differs.any() or outside.any()):
            return Mismatch(wrong, opened)
        is_open = open_elements()
        # min and max drop a NaN or keep it by the order of their arguments.
        excused = is_open & ((differs & ((got == low) | (got == high))) | (outside & ~differs))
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
