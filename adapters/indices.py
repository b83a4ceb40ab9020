"""Between a library's own numbering of cells and ours, which is row-major within one plane."""

from __future__ import annotations

import math

import numpy as np

from poolcheck.result import Array


def in_plane(numbering: Array, own: Array) -> Array:
    """An index into another plane passes neither for a negative one nor for one of this plane."""
    cells = math.prod(numbering.shape[2:])
    fits = own.ndim == numbering.ndim and own.shape[:2] == numbering.shape[:2]
    if not (fits and numbering.size and own.size and own.dtype.kind in "iu"):
        return own
    names = numbering.reshape(-1, cells)
    given = own.reshape(len(names), -1).astype(np.int64)
    # One sorted list for all planes, each in a range of its own.
    starts = np.arange(len(names))[:, None] * (top := int(names.max()) + 2)
    keys = (names + starts).ravel()
    order = np.argsort(keys)
    wanted = given.clip(0, top - 1) + starts
    found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=keys.size - 1)]
    local = np.where(keys[found] == wanted, found % cells, np.maximum(given, cells))
    return np.where(given < 0, given, local).reshape(own.shape)


def as_own(numbering: Array, indices: Array) -> Array:
    """An index outside its plane stays outside the whole numbering."""
    if not indices.size:
        return indices
    names = numbering.reshape(*numbering.shape[:2], -1)
    inside = indices.clip(0, names.shape[2] - 1)
    named = np.take_along_axis(names, inside.reshape(*names.shape[:2], -1), 2)
    outside = np.where(indices < 0, indices, np.maximum(indices, names.max() + 1))
    return np.where(indices == inside, named.reshape(indices.shape), outside)
