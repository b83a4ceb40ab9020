"""Max and average pools. `x` is [N, C, *spatial] with any strides, and is never modified.

With `quantization=(scale, zero_point, output_scale, output_zero_point)`, `x` and the result hold
int8, uint8 or int16 stored integers. Results round to the nearest and saturate; an average's `ties`
may be "even", "away" or "up". `clamp=(low, high)` is applied last, in stored values.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from poolcheck.kernels.arrays import FLOATS, NUMBERS, QUANTIZED, Array, spatial_shape
from poolcheck.kernels.axes import (
    Axis,
    PerAxis,
    PoolRequest,
    adaptive_axes,
    checked_divisor,
    sliding_axes,
)
from poolcheck.kernels.finishing import average, clamped
from poolcheck.kernels.quantization import rescaling_for
from poolcheck.kernels.running import run


def max_pool(
    x: Array,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    pads: PerAxis = 0,
    dilation: PerAxis = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    return_indices: bool = False,
    quantization: Sequence[float] | None = None,
    clamp: Sequence[float] | None = None,
) -> Array | tuple[Array, Array]:
    """The maximum of each window, and on request its row-major index in the plane.

    `pads` lists all begins, then all ends. Padding is ignored, NaN wins, and so does the first of
    equal maxima. An empty window gives -inf, or an integer type's minimum, and the index -1.
    """
    lengths = _lengths(x, NUMBERS, quantization)
    axes = sliding_axes(lengths, kernel, stride, pads, dilation, auto_pad, ceil_mode)
    return _maximum(x, axes, return_indices, quantization, clamp)


def avg_pool(
    x: Array,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    pads: PerAxis = 0,
    dilation: PerAxis = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    quantization: Sequence[float] | None = None,
    clamp: Sequence[float] | None = None,
    ties: str = "open",
) -> Array:
    """The sum of each window over the number of its input taps, or over `divisor_override`.

    `count_include_pad` counts the taps on padding too, but never those that `ceil_mode` leaves
    hanging beyond it.
    """
    lengths = _lengths(x, FLOATS, quantization)
    axes = sliding_axes(lengths, kernel, stride, pads, dilation, auto_pad, ceil_mode)
    pool = PoolRequest(
        axes,
        "sum",
        count_include_pad=bool(count_include_pad),
        divisor_override=checked_divisor(divisor_override),
        rescaling=rescaling_for(x, quantization),
    )
    return clamped(average(pool, x, ties), clamp)


def adaptive_max_pool(
    x: Array,
    output_size: PerAxis,
    *,
    return_indices: bool = False,
    quantization: Sequence[float] | None = None,
    clamp: Sequence[float] | None = None,
) -> Array | tuple[Array, Array]:
    """`max_pool` where window i of n covers [floor(i L / n), ceil((i + 1) L / n))."""
    axes = adaptive_axes(_lengths(x, NUMBERS, quantization), output_size)
    return _maximum(x, axes, return_indices, quantization, clamp)


def adaptive_avg_pool(
    x: Array,
    output_size: PerAxis,
    *,
    quantization: Sequence[float] | None = None,
    clamp: Sequence[float] | None = None,
    ties: str = "open",
) -> Array:
    """`avg_pool` over the windows of `adaptive_max_pool`."""
    axes = adaptive_axes(_lengths(x, FLOATS, quantization), output_size)
    pool = PoolRequest(axes, "sum", rescaling=rescaling_for(x, quantization))
    return clamped(average(pool, x, ties), clamp)


def global_max_pool(
    x: Array,
    *,
    return_indices: bool = False,
    quantization: Sequence[float] | None = None,
    clamp: Sequence[float] | None = None,
) -> Array | tuple[Array, Array]:
    """The maximum of each plane. The spatial axes stay, with length 1."""
    return adaptive_max_pool(
        x, 1, return_indices=return_indices, quantization=quantization, clamp=clamp
    )


def global_avg_pool(
    x: Array,
    *,
    quantization: Sequence[float] | None = None,
    clamp: Sequence[float] | None = None,
    ties: str = "open",
) -> Array:
    """The mean of each plane. The spatial axes stay, with length 1."""
    return adaptive_avg_pool(x, 1, quantization=quantization, clamp=clamp, ties=ties)


def _lengths(x: Array, dtypes: dict[Any, str], quantization: object) -> tuple[int, ...]:
    return spatial_shape(x, dtypes if quantization is None else QUANTIZED)


def _maximum(
    x: Array,
    axes: tuple[Axis, ...],
    indices: bool,
    quantization: Sequence[float] | None,
    clamp: Sequence[float] | None,
) -> Array | tuple[Array, Array]:
    rescaling = rescaling_for(x, quantization)
    if rescaling is not None and rescaling.changes_nothing:
        rescaling = None
    results = run(PoolRequest(axes, "max", bool(indices), rescaling=rescaling), x)
    values = clamped(results[0], clamp)
    return (values, results[1]) if indices else values
