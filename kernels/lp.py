"""Lp pooling: (sum of |x|^p)^(1/p) over each window, and its gradient."""

from __future__ import annotations

import math

import numpy as np

from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import (
    FLOATS,
    Array,
    allocate,
    check_companion,
    is_channels_last,
    plane_groups,
    spatial_shape,
)
from poolcheck.kernels.axes import Axis, PerAxis, Pool, adaptive_axes, sliding_axes
from poolcheck.kernels.running import run
from poolcheck.kernels.scattering import max_gradient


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
) -> Array:
    """The p-norm of each window, for any p above 0. `math.inf` gives the largest magnitude.

    Padding adds nothing, so an empty window gives 0.
    """
    lengths = spatial_shape(x, FLOATS)
    return _norm(x, sliding_axes(lengths, kernel, stride, pads, dilation, auto_pad, ceil_mode), p)


def global_lp_pool(x: Array, p: float) -> Array:
    """The p-norm of each plane. The spatial axes stay, with length 1."""
    return _norm(x, adaptive_axes(spatial_shape(x, FLOATS), 1), p)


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
    return run(Pool(axes, "max" if p == math.inf else "sum", divisor_override=1, power=p), x)[0]


def _gradient(x: Array, upstream: Array, axes: tuple[Axis, ...], p: float) -> Array:
    p = _checked_power(p)
    check_companion("upstream", upstream, (*x.shape[:2], *[axis.size for axis in axes]), x.dtype)
    gradient = allocate(x.shape, x.dtype, is_channels_last(x))
    if x.size == 0:
        return gradient
    with np.errstate(all="ignore"):
        for group in plane_groups(max(x.shape, upstream.shape, key=math.prod)):
            # In float64, where the two powers of a narrower type stay in range.
            cells, shares = (each[group].astype(np.float64, order="C") for each in (x, upstream))
            gradient[group] = _wide_gradient(cells, shares, axes, p)
    return gradient


def _wide_gradient(x: Array, upstream: Array, axes: tuple[Axis, ...], p: float) -> Array:
    """sign(x) |x|^(p-1), times the sum of upstream y^(1-p) over the windows that hold the cell."""
    if p == math.inf:
        received = max_gradient(Pool(axes, "max", indices=True), np.abs(x), upstream, None)
        slopes = np.sign(x)
    else:
        norms = _norm(x, axes, p)
        shares = upstream * norms ** (1 - p)
        shares[norms == 0] = 0
        received = run(Pool(axes, "sum", backward=True, divisor_override=1), shares)[0]
        slopes = x if p == 2 else np.sign(x) * np.abs(x) ** (p - 1)
    gradient: Array = received * slopes
    gradient[(received == 0) | (x == 0)] = 0  # Even where the other factor is not finite.
    return gradient
