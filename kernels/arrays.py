"""The arrays that the kernels take: their types, and how they lie in memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

FLOATS = {np.dtype(t): np.dtype(t).name for t in ("f4", "f8", "f2", ml_dtypes.bfloat16)}
NUMBERS = FLOATS | {np.dtype(t): t for t in ("int8", "uint8", "int16", "int32", "int64")}
QUANTIZED = {np.dtype(t): t for t in ("int8", "uint8", "int16")}

_GROUP_CELLS = 1 << 16
# By the number of axes: the order that moves the channels last, and the one that moves them back.
_TO_LAST = {ndim: (0, *range(2, ndim), 1) for ndim in (3, 4, 5)}
_FROM_LAST = {ndim: (0, ndim - 1, *range(1, ndim - 1)) for ndim in (3, 4, 5)}


def spatial_shape(x: Array, dtypes: dict[Any, str]) -> tuple[int, ...]:
    """The lengths of the pooled axes, once `x` is known to be a valid input."""
    if not isinstance(x, np.ndarray):
        raise TypeError(f"x must be a numpy array, not {type(x).__name__}")
    if x.dtype not in dtypes:
        raise TypeError(
            f"x must have one of the dtypes {', '.join(dtypes.values())}, not {x.dtype}"
        )
    if not 3 <= x.ndim <= 5:
        raise ValueError(f"x must be [N, C, *spatial] with 1 to 3 spatial axes, not {x.shape}")
    if 0 in x.shape[2:]:
        raise ValueError(f"x must have no empty spatial axis, but its shape is {x.shape}")
    return x.shape[2:]


def check_companion(name: str, array: Array, shape: tuple[int, ...], dtype: Any) -> None:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} must be a numpy array, not {type(array).__name__}")
    if array.dtype != dtype:
        raise TypeError(f"{name} must have the dtype {dtype}, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} must have the output's shape {shape}, not {array.shape}")


def is_channels_last(x: Array) -> bool:
    return not x.flags.c_contiguous and x.transpose(_TO_LAST[x.ndim]).flags.c_contiguous


def are_dense(channels_last: bool, *arrays: Array) -> bool:
    """Whether all lie without gaps in that layout."""
    moved = [each.transpose(_TO_LAST[each.ndim]) for each in arrays] if channels_last else arrays
    return all(each.flags.c_contiguous for each in moved)


def planes_and_channels(shape: tuple[int, ...], channels_last: bool) -> tuple[int, int]:
    """The steps see either layout as [planes, *spatial, channels]."""
    return (shape[0], shape[1]) if channels_last else (shape[0] * shape[1], 1)


def allocate(shape: tuple[int, ...], dtype: Any, channels_last: bool) -> Array:
    if not channels_last:
        return np.empty(shape, dtype)
    return np.empty((shape[0], *shape[2:], shape[1]), dtype).transpose(_FROM_LAST[len(shape)])


def plane_groups(shape: tuple[int, ...], least: int = 1) -> Iterator[tuple[slice, slice]]:
    """Slices of the batch and the channels that cover an array, a few planes at a time."""
    batch, channels = shape[:2]
    planes = max(least, _GROUP_CELLS // math.prod(shape[2:]))
    images = max(1, planes // channels)
    for image in range(0, batch, images):
        for channel in range(0, channels, planes):
            yield slice(image, image + images), slice(channel, channel + planes)
