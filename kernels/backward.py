"""The gradient of each pool with respect to `x`. `grad_output` has the output's shape and dtype.

The gradient of a maximum goes to the cell that its index names. Pass the `indices` of the forward
pass to save finding them again.
"""

from __future__ import annotations

import numpy as np

from poolcheck.kernels.arrays import FLOATS, Array, check_companion, spatial_shape
from poolcheck.kernels.axes import (
    Axis,
    PerAxis,
    PoolRequest,
    adaptive_axes,
    checked_divisor,
    sliding_axes,
)
from poolcheck.kernels.running import run
from poolcheck.kernels.scatter import max_gradient


def max_pool_backward(
    x: Array,
    grad_output: Array,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    pads: PerAxis = 0,
    dilation: PerAxis = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    indices: Array | None = None,
) -> Array:
    """The gradient of `max_pool`."""
    lengths = spatial_shape(x, FLOATS)
    axes = sliding_axes(lengths, kernel, stride, pads, dilation, auto_pad, ceil_mode)
    return _of_maximum(x, grad_output, axes, indices)


def avg_pool_backward(
    x: Array,
    grad_output: Array,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    pads: PerAxis = 0,
    dilation: PerAxis = 1,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
) -> Array:
    """The gradient of `avg_pool`. Only the shape and dtype of `x` matter."""
    axes = sliding_axes(
        spatial_shape(x, FLOATS), kernel, stride, pads, dilation, auto_pad, ceil_mode
    )
    return _of_average(x, grad_output, axes, count_include_pad, checked_divisor(divisor_override))


def adaptive_max_pool_backward(
    x: Array, grad_output: Array, output_size: PerAxis, *, indices: Array | None = None
) -> Array:
    """The gradient of `adaptive_max_pool`."""
    return _of_maximum(
        x, grad_output, adaptive_axes(spatial_shape(x, FLOATS), output_size), indices
    )


def adaptive_avg_pool_backward(x: Array, grad_output: Array, output_size: PerAxis) -> Array:
    """The gradient of `adaptive_avg_pool`."""
    return _of_average(x, grad_output, adaptive_axes(spatial_shape(x, FLOATS), output_size))


def global_max_pool_backward(
    x: Array, grad_output: Array, *, indices: Array | None = None
) -> Array:
    """The gradient of `global_max_pool`."""
    return adaptive_max_pool_backward(x, grad_output, 1, indices=indices)


def global_avg_pool_backward(x: Array, grad_output: Array) -> Array:
    """The gradient of `global_avg_pool`."""
    return adaptive_avg_pool_backward(x, grad_output, 1)


def _of_maximum(
    x: Array, grad_output: Array, axes: tuple[Axis, ...], indices: Array | None
) -> Array:
    _check_gradient(x, grad_output, axes)
    if indices is not None:
        check_companion("indices", indices, grad_output.shape, np.dtype(np.int64))
    return max_gradient(PoolRequest(axes, "max", indices=True), x, grad_output, indices)


def _of_average(
    x: Array,
    grad_output: Array,
    axes: tuple[Axis, ...],
    count_include_pad: bool = False,
    divisor: int | None = None,
) -> Array:
    _check_gradient(x, grad_output, axes)
    return run(
        PoolRequest(axes, "sum", False, True, bool(count_include_pad), divisor), grad_output
    )[0]


def _check_gradient(x: Array, grad_output: Array, axes: tuple[Axis, ...]) -> None:
    shape = (*x.shape[:2], *[axis.size for axis in axes])
    check_companion("grad_output", grad_output, shape, x.dtype)
