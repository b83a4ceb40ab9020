"""Cells go back to where their indices point: max unpooling, and the gradient of a maximum."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import numpy as np

from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import (
    FLOATS,
    NUMBERS,
    Array,
    allocate,
    are_dense,
    check_companion,
    is_channels_last,
    plane_groups,
    planes_and_channels,
    spatial_shape,
)
from poolcheck.kernels.axes import PoolRequest
from poolcheck.kernels.program import scatter_program
from poolcheck.kernels.running import execute, run

_BY_SIZE = {1: "int8", 2: "float16", 4: "int32", 8: "int64"}  # Unpooling only copies bits.


def max_unpool(values: Array, indices: Array, output_shape: Sequence[int]) -> Array:
    """An array of `output_shape`, [N, C, *spatial], that is 0 but where `indices` point.

    Indices are row-major within a plane, as `max_pool` gives them. Of equal ones the last wins.
    """
    spatial_shape(values, NUMBERS)
    check_companion("indices", indices, values.shape, np.dtype(np.int64))
    shape = tuple(map(operator.index, output_shape))
    if len(shape) != values.ndim or shape[:2] != values.shape[:2] or min(shape[2:]) < 1:
        raise InvalidPool(f"output_shape {shape} cannot hold values of the shape {values.shape}")
    channels_last = is_channels_last(values) and are_dense(True, indices)
    if not channels_last:
        values, indices = np.ascontiguousarray(values), np.ascontiguousarray(indices)
    output = allocate(shape, values.dtype, channels_last)
    if output.size:
        _scatter(values, indices, output, channels_last, adds=False)
    return output


def max_unpool_backward(grad_output: Array, indices: Array) -> Array:
    """The gradient of `max_unpool` for its values. `grad_output` has the shape of its output.

    Of values with equal indices only the last is written, so the others get no gradient.
    """
    spatial_shape(grad_output, FLOATS)
    numbers = np.arange(np.size(indices), dtype=np.int64).reshape(np.shape(indices))
    writers = max_unpool(numbers, indices, grad_output.shape)
    places = indices.reshape(*indices.shape[:2], math.prod(indices.shape[2:]))
    flat = *grad_output.shape[:2], math.prod(grad_output.shape[2:])
    writer, gradient = (
        np.take_along_axis(cells.reshape(flat), places, 2).reshape(indices.shape)
        for cells in (writers, grad_output)
    )
    gradient[writer != numbers] = 0
    return gradient


def max_gradient(pool: PoolRequest, x: Array, grad_output: Array, indices: Array | None) -> Array:
    channels_last = is_channels_last(x)
    gradient = allocate(x.shape, x.dtype, channels_last)
    if x.size == 0:
        return gradient
    if indices is not None and x.itemsize >= 4 and are_dense(channels_last, grad_output, indices):
        _scatter(grad_output, indices, gradient, channels_last, adds=True)
        return gradient
    # Indices, copies and float32 sums exist for only a few planes at a time.
    summed = np.float64 if x.itemsize == 8 else np.float32
    for group in plane_groups(max(x.shape, grad_output.shape, key=math.prod)):
        winners = run(pool, x[group])[1] if indices is None else indices[group]
        part = np.empty(x[group].shape, summed)
        shares = np.ascontiguousarray(grad_output[group], summed)
        _scatter(shares, np.ascontiguousarray(winners), part, False, adds=True)
        with np.errstate(over="ignore"):
            gradient[group] = part
    return gradient


def _scatter(values: Array, indices: Array, target: Array, channels_last: bool, adds: bool) -> None:
    planes = planes_and_channels(values.shape, channels_last)
    outputs, cells = math.prod(values.shape[2:]), math.prod(target.shape[2:])
    variant = (NUMBERS[values.dtype], "sum") if adds else (_BY_SIZE[values.itemsize], "")
    if not execute(scatter_program(*variant, *planes, outputs, cells), values, target, indices):
        raise InvalidPool(
            f"indices must {'be -1 or ' * adds}lie in a plane, which has {cells} cells"
        )
