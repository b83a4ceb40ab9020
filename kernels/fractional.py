"""Fractional max pooling: the maximum at every place, of which the windows' own are kept."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import FLOATS, Array, check_companion, spatial_shape
from poolcheck.kernels.axes import Axis, PerAxis, PoolRequest, adaptive_axes, sliding_axes
from poolcheck.kernels.finishing import clamped
from poolcheck.kernels.running import run
from poolcheck.kernels.scatter import max_gradient


def fractional_max_pool(
    x: Array,
    kernel: PerAxis,
    output_size: PerAxis,
    random_u: float | Sequence[float],
    *,
    return_indices: bool = False,
    clamp: Sequence[float] | None = None,
) -> Array | tuple[Array, Array]:
    """`max_pool` where window i starts at floor((i + u) * step) - floor(u * step).

    The step is (length - kernel) / (output_size - 1), and the last window ends the axis.
    `random_u` gives u for each axis, or one for all, above 0 and below 1.
    """
    axes, starts = _windows(x, kernel, output_size, random_u)
    everywhere = run(PoolRequest(axes, "max", bool(return_indices)), x)
    values = clamped(_kept(everywhere[0], starts), clamp)
    return (values, _kept(everywhere[1], starts)) if return_indices else values


def fractional_max_pool_backward(
    x: Array,
    grad_output: Array,
    kernel: PerAxis,
    output_size: PerAxis,
    random_u: float | Sequence[float],
    *,
    indices: Array | None = None,
) -> Array:
    """The gradient of `fractional_max_pool`."""
    axes, starts = _windows(x, kernel, output_size, random_u)
    check_companion("grad_output", grad_output, (*x.shape[:2], *map(len, starts)), x.dtype)
    pool = PoolRequest(axes, "max", indices=True)
    if indices is None:
        indices = _kept(run(pool, x)[1], starts)
    check_companion("indices", indices, grad_output.shape, np.dtype(np.int64))
    return max_gradient(pool, x, grad_output, indices)


def _windows(
    x: Array, kernel: PerAxis, output_size: PerAxis, random_u: float | Sequence[float]
) -> tuple[tuple[Axis, ...], list[Array]]:
    """The axes of a pool with stride 1, and which of its windows are ours."""
    lengths = spatial_shape(x, FLOATS)
    axes = sliding_axes(lengths, kernel, 1, 0, 1, "NOTSET", False)
    counts = [axis.size for axis in adaptive_axes(lengths, output_size)]
    samples = np.array(random_u, float)
    if samples.shape not in ((), (len(axes),)) or not ((samples > 0) & (samples < 1)).all():
        raise InvalidPool(
            f"random_u must be one number or {len(axes)}, above 0 and below 1, not {random_u!r}"
        )
    places = [axis.size for axis in axes]
    return axes, list(map(_starts, places, counts, np.resize(samples, len(axes))))


def _starts(places: int, count: int, u: float) -> Array:
    if count > places:
        raise InvalidPool(f"{count} windows do not fit: the axis has places for {places}")
    offsets = ((np.arange(count - 1) + u) * (places - 1) / max(count - 1, 1)).astype(np.int64)
    return np.append(offsets - offsets[:1], places - 1)


def _kept(everywhere: Array, starts: list[Array]) -> Array:
    for axis, along in enumerate(starts, 2):
        everywhere = everywhere.take(along, axis)
    return everywhere
