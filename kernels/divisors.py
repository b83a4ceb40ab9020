"""What each sum of an average is divided by."""

from __future__ import annotations

import math

import numpy as np

from poolcheck.kernels.arrays import Array
from poolcheck.kernels.axes import Axis, PoolRequest
from poolcheck.kernels.windows import windows_of


def shared_divisor(pool: PoolRequest) -> int | None:
    """The divisor of every window, if they all have the same."""
    if pool.divisor_override is not None:
        return pool.divisor_override
    shared = 1
    for axis in _counted(pool):
        if not axis.kernel or axis.begin or (axis.size - 1) * axis.stride + axis.span > axis.length:
            return None
        shared *= axis.kernel
    return shared


def divisor_factors(pool: PoolRequest, dtype: str) -> Array:
    """A factor for each column of the output, and then one for each of its rows."""
    *others, last = pool.axes
    factors = np.empty(last.size + math.prod([axis.size for axis in others]), dtype)
    if (shared := shared_divisor(pool)) is not None:
        factors[: last.size], factors[last.size :] = shared, 1
        return factors
    *rows, columns = [windows_of(axis, False).table().cells[1] for axis in _counted(pool)]
    if len(rows) == 2:
        rows = [np.multiply.outer(*rows, dtype=np.float64).ravel()]
    factors[: last.size], factors[last.size :] = columns, rows[0] if rows else 1
    return factors


def _counted(pool: PoolRequest) -> tuple[Axis, ...]:
    """The axes, with their padding as part of them if it counts."""
    if not pool.count_include_pad:
        return pool.axes
    return tuple([Axis(axis.begin + axis.length + axis.end, *axis[1:5]) for axis in pool.axes])
