"""Max unpooling: each value goes back to the cell that its index names."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from poolcheck.compiling import compiled
from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import NUMBERS, Array, check_companion, spatial_shape


def max_unpool(values: Array, indices: Array, output_shape: Sequence[int]) -> Array:
    """An array of `output_shape`, [N, C, *spatial], that is 0 but where `indices` point.

    Indices are row-major within a plane, as `max_pool` gives them. Of equal ones the last wins.
    """
    spatial_shape(values, NUMBERS)
    check_companion("indices", indices, values.shape, np.dtype(np.int64))
    shape = tuple(map(operator.index, output_shape))
    if len(shape) != values.ndim or shape[:2] != values.shape[:2] or min(shape[2:]) < 1:
        raise InvalidPool(f"output_shape {shape} cannot hold values of the shape {values.shape}")
    output = np.zeros(shape, values.dtype)
    if values.size:
        planes, bits = shape[0] * shape[1], f"u{values.itemsize}"
        cells, places = (
            np.array(each, order="C").reshape(planes, -1) for each in (values, indices)
        )
        if not _place(output.reshape(planes, -1).view(bits), cells.view(bits), places):
            raise InvalidPool(f"indices must lie in a plane, which has {output[0, 0].size} cells")
    return output


@compiled()
def _place(output: Array, values: Array, indices: Array) -> bool:
    for plane in range(len(values)):
        for cell in range(values.shape[1]):
            if not 0 <= indices[plane, cell] < output.shape[1]:
                return False
            output[plane, indices[plane, cell]] = values[plane, cell]
    return True
