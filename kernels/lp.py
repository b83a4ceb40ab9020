"""Lp pooling: (sum of |x|^p)^(1/p) over each window, and its gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import (
    FLOATS,
    Array,
    allocate,
    are_dense,
    check_companion,
    is_channels_last,
    plane_groups,
    spatial_shape,
)
from poolcheck.kernels.axes import Axis, PerAxis, PoolRequest, adaptive_axes, sliding_axes
from poolcheck.kernels.finishing import clamped
from poolcheck.kernels.program import program_for
from poolcheck.kernels.running import execute, run
from poolcheck.kernels.scatter import max_gradient


def lp_pool(
    x: Array,
    kernel: PerAxis,
    p: float,
    *,
    stride: PerAxis = 1,
    pads: PerAxis = 0,
    dilation: PerAxis = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    clamp: Sequence[float] | None = None,
) -> Array:
    """The p-norm of each window, for any p above 0. `math.inf` gives the largest magnitude.

    Padding adds nothing, so an empty window gives 0.
    """
    lengths = spatial_shape(x, FLOATS)
    axes = sliding_axes(lengths, kernel, stride, pads, dilation, auto_pad, ceil_mode)
    return clamped(_norm(x, axes, p), clamp)


def global_lp_pool(x: Array, p: float, *, clamp: Sequence[float] | None = None) -> Array:
    """The p-norm of each plane. The spatial axes stay, with length 1."""
    return clamped(_norm(x, adaptive_axes(spatial_shape(x, FLOATS), 1), p), clamp)


def lp_pool_backward(
    x: Array,
    upstream: Array,
    kernel: PerAxis,
    p: float,
    *,
    stride: PerAxis = 1,
    pads: PerAxis = 0,
    dilation: PerAxis = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
) -> Array:
    """The gradient of `lp_pool`: 0 for a cell of 0, and from a window whose norm is 0.

    For an infinite p it goes, with the cell's sign, to the first of the largest magnitudes.
    """
    lengths = spatial_shape(x, FLOATS)
    axes = sliding_axes(lengths, kernel, stride, pads, dilation, auto_pad, ceil_mode)
    return _gradient(x, upstream, axes, p)


def global_lp_pool_backward(x: Array, upstream: Array, p: float) -> Array:
    """The gradient of `global_lp_pool`."""
    return _gradient(x, upstream, adaptive_axes(spatial_shape(x, FLOATS), 1), p)


def _checked_power(p: float) -> float:
    try:
        positive = p > 0
    except TypeError:
        raise TypeError(f"p must be a number, not {p!r}") from None
    if not positive:
        raise InvalidPool(f"p must be above 0, not {p}")
    return float(p)


def _norm(x: Array, axes: tuple[Axis, ...], p: float) -> Array:
    p = _checked_power(p)
    return run(
        PoolRequest(axes, "max" if p == math.inf else "sum", divisor_override=1, power=p), x
    )[0]


def _gradient(x: Array, upstream: Array, axes: tuple[Axis, ...], p: float) -> Array:
    p = _checked_power(p)
    check_companion("upstream", upstream, (*x.shape[:2], *[axis.size for axis in axes]), x.dtype)
    channels_last = is_channels_last(x)
    gradient = allocate(x.shape, x.dtype, channels_last)
    pool = PoolRequest(axes, "sum", divisor_override=1, power=p)
    in_place = x.itemsize >= 4 and p < math.inf and are_dense(channels_last, x, upstream)
    if x.size == 0 or (in_place and _fill_gradient(pool, x, upstream, gradient, channels_last)):
        return gradient
    for group in plane_groups(max(x.shape, upstream.shape, key=math.prod)):
        # In float64, where the powers of a narrower type stay in range.
        cells, shares = (np.ascontiguousarray(each[group], np.float64) for each in (x, upstream))
        if p == math.inf:
            part = max_gradient(PoolRequest(axes, "max", indices=True), np.abs(cells), shares, None)
            part = np.where((part == 0) | (cells == 0), 0, np.where(cells < 0, -part, part))
        else:
            _fill_gradient(pool, cells, shares, part := np.empty_like(cells), False)
        with np.errstate(over="ignore"):
            gradient[group] = part
    return gradient


def _fill_gradient(
    pool: PoolRequest, x: Array, upstream: Array, gradient: Array, channels_last: bool
) -> bool:
    """sign(x) |x|^(p-1), times the sum of upstream y^(1-p) over the windows that hold the cell.

    Says whether a wider type could do no better.
    """
    shares = allocate(upstream.shape, x.dtype, channels_last)
    execute(program_for(pool._replace(shares=True), x, channels_last), x, shares, upstream)
    backward = program_for(pool._replace(backward=True), x, channels_last)
    return execute(backward, shares, gradient, x) or x.itemsize == 8
