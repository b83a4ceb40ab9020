"""The definition of pooling, as loops.

`x` is [planes, depth, height, width]: a pool of lower rank has leading axes of length 1.
`zs`, `ys` and `xs` are the window tables of the three axes (see windows.py).
Bounds are checked, because diagnosis runs these loops under deliberately wrong rules.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from poolcheck.compiling import compiled
from poolcheck.result import Array


@compiled(boundscheck=True)
def max_pool(x: Array, zs: Array, ys: Array, xs: Array, empty: float) -> tuple[Array, Array]:
    """The values and their indices. NaN wins, and so does the first of equal maxima."""
    planes, _, height, width = x.shape
    shape = planes, len(zs), len(ys), len(xs)
    values, indices = np.empty(shape, x.dtype), np.empty(shape, np.int64)
    for plane, i, j, k in np.ndindex(shape):
        best, index = empty, -1
        for d in range(zs[i, 0], zs[i, 1], zs[i, 2]):
            for h in range(ys[j, 0], ys[j, 1], ys[j, 2]):
                for w in range(xs[k, 0], xs[k, 1], xs[k, 2]):
                    tap = x[plane, d, h, w]
                    if index < 0 or tap > best or (tap != tap and best == best):
                        best, index = tap, (d * height + h) * width + w
        values[plane, i, j, k], indices[plane, i, j, k] = best, index
    return values, indices


@compiled(boundscheck=True)
def window_sums(x: Array, zs: Array, ys: Array, xs: Array) -> tuple[Array, Array, Array]:
    """For each window: its sum, the sum of the sizes of its finite taps, and its tap count."""
    shape = len(x), len(zs), len(ys), len(xs)
    sums, magnitudes, counts = np.empty(shape), np.empty(shape), np.empty(shape)
    for plane, i, j, k in np.ndindex(shape):
        total = lost = special = magnitude = count = 0.0
        for d in range(zs[i, 0], zs[i, 1], zs[i, 2]):
            for h in range(ys[j, 0], ys[j, 1], ys[j, 2]):
                for w in range(xs[k, 0], xs[k, 1], xs[k, 2]):
                    tap = x[plane, d, h, w]
                    count += 1
                    if np.isfinite(tap):
                        total, error = _two_sum(total, tap)
                        lost += error
                        magnitude += abs(tap)
                    else:
                        special += tap
        sums[plane, i, j, k] = total + lost if special == 0 else special
        magnitudes[plane, i, j, k], counts[plane, i, j, k] = magnitude, count
    return sums, magnitudes, counts


@compiled(boundscheck=True)
def holds(x: Array, values: Array, zs: Array, ys: Array, xs: Array) -> Array:
    """Whether each window has a cell of its value."""
    found = np.zeros(values.shape, np.bool_)
    for plane, i, j, k in np.ndindex(values.shape):
        for d in range(zs[i, 0], zs[i, 1], zs[i, 2]):
            for h in range(ys[j, 0], ys[j, 1], ys[j, 2]):
                for w in range(xs[k, 0], xs[k, 1], xs[k, 2]):
                    found[plane, i, j, k] |= x[plane, d, h, w] == values[plane, i, j, k]
    return found


@compiled(boundscheck=True)
def spread(shares: Array, zs: Array, ys: Array, xs: Array, received: Array) -> None:
    """The gradient of an average: every cell of a window receives that window's share.

    `received` is [planes, depth, height, width, 4]; see `_receive` for the last axis.
    """
    for plane, i, j, k in np.ndindex(shares.shape):
        for d in range(zs[i, 0], zs[i, 1], zs[i, 2]):
            for h in range(ys[j, 0], ys[j, 1], ys[j, 2]):
                for w in range(xs[k, 0], xs[k, 1], xs[k, 2]):
                    _receive(received[plane, d, h, w], shares[plane, i, j, k])


@compiled(boundscheck=True)
def route(shares: Array, indices: Array, received: Array) -> None:
    """The gradient of a maximum: the chosen cell receives it all. Planes are flat here."""
    for plane, window in np.ndindex(shares.shape):
        if 0 <= indices[plane, window] < received.shape[1]:
            _receive(received[plane, indices[plane, window]], shares[plane, window])


@compiled(boundscheck=True)
def share(
    shares: Array, x: Array, maxima: Array, zs: Array, ys: Array, xs: Array, received: Array
) -> None:
    """The gradient of a maximum whose equal cells receive equal parts."""
    for plane, i, j, k in np.ndindex(shares.shape):
        tied = [
            (d, h, w)
            for d in range(zs[i, 0], zs[i, 1], zs[i, 2])
            for h in range(ys[j, 0], ys[j, 1], ys[j, 2])
            for w in range(xs[k, 0], xs[k, 1], xs[k, 2])
            if x[plane, d, h, w] == maxima[plane, i, j, k] or x[plane, d, h, w] != x[plane, d, h, w]
        ]
        for d, h, w in tied:
            _receive(received[plane, d, h, w], shares[plane, i, j, k] / len(tied))


@compiled(boundscheck=True)
def _receive(cell: Array, share: float | Array) -> None:
    """A cell holds its sum, what rounding lost from it, the shares' sizes, and their number."""
    cell[0], error = _two_sum(cell[0], share)
    cell[1] += error
    cell[2] += abs(share)
    cell[3] += 1


@compiled(boundscheck=True)
def _two_sum(a: Any, b: Any) -> tuple[float, float]:
    """a + b and its rounding error (Knuth), so that the oracle is finer than float64's bound."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)
