"""What an embedded runtime asks beyond the pool: a fused activation, and one rounding of ties."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import Array, allocate, is_channels_last, plane_groups
from poolcheck.kernels.axes import PoolRequest
from poolcheck.kernels.running import run

_TIES = ("open", "even", "away", "up")
# Twice a mean of integers is whole, or at least 2**-31 from it. float64 errs by far less.
_TIE_WIDTH = 2.0**-32


def clamped(y: Array, clamp: Sequence[float] | None) -> Array:
    """In place. NaN stays NaN."""
    if clamp is None:
        return y
    try:
        low, high = clamp
        is_ordered = low <= high
    except (TypeError, ValueError):
        raise TypeError(f"clamp must be (low, high), not {clamp!r}") from None
    if not is_ordered:
        raise InvalidPool(f"clamp must have low <= high, not {clamp!r}")
    if y.dtype.kind in "iu":
        limits = np.iinfo(y.dtype)
        if not all(limits.min <= end <= limits.max and end == int(end) for end in clamp):
            raise InvalidPool(f"clamp must hold two values of {y.dtype}, not {clamp!r}")
    low, high = np.array([low, high]).astype(y.dtype)
    with np.errstate(invalid="ignore"):
        np.putmask(y, y < low, low)
        np.putmask(y, y > high, high)
    return y


def average(pool: PoolRequest, x: Array, ties: str) -> Array:
    """`ties` binds where there is nothing to rescale."""
    if ties not in _TIES:
        raise ValueError(f"ties must be one of {', '.join(_TIES)}, not {ties!r}")
    if ties == "open" or not (pool.rescaling and pool.rescaling.changes_nothing):
        return run(pool, x)[0]
    zero, limits = pool.rescaling.zero_point, np.iinfo(x.dtype)
    y = allocate((*x.shape[:2], *[axis.size for axis in pool.axes]), x.dtype, is_channels_last(x))
    for group in plane_groups(x.shape) if y.size else ():
        means = run(pool._replace(rescaling=None), x[group].astype(np.float64) - zero)[0]
        y[group] = _rounded(np.nan_to_num(means) + zero, ties).clip(limits.min, limits.max)
    return y


def _rounded(means: Array, ties: str) -> Array:
    halves = np.rint(2 * means)
    exact: Array = np.where(np.abs(2 * means - halves) < _TIE_WIDTH, halves / 2, means)
    if ties == "even":
        return np.rint(exact)
    return np.floor(exact + 0.5) if ties == "up" else np.trunc(exact + np.copysign(0.5, exact))
