"""How far two arrays part, when two formats may lay them out in different ways."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from poolcheck.result import Array

# Below this, a difference is lost in the error of a sigmoid or a softmax. It is torch's own atol.
NEGLIGIBLE = 1e-5
_TINY = 1e-30
_FILLER = 1e30  # Libraries give infinity or the largest float for a window with no cell.


def forms(y: Array, shape: tuple[int, ...], any_layout: bool = True) -> list[Array]:
    """`y` in that shape, by each change of layout that leads there."""
    found = [y]
    if any_layout and y.ndim >= 3:
        found += [np.moveaxis(y, *axes) for axes in ((-1, 1), (1, -1), (0, -1))]
    sides = [n for n in shape if n != 1]
    return [form.reshape(shape) for form in found if [n for n in form.shape if n != 1] == sides]


def largest_gap(want: Array, got: Array, ignored: float = 0.0) -> float:
    """The largest difference, less `ignored`, as a share of the largest value.

    Labels are no magnitudes, so for those it is the share of cells that are unequal.
    """
    if _holds_labels(want):
        return float((want != got).sum() / max(want.size, 1))
    if not (parts := _finite_parts(want, got)):
        return math.inf
    largest = np.abs(parts[0] - parts[1]).max(initial=0)
    return max(float(largest) - ignored, 0) / max(np.abs(parts[0]).max(initial=0), NEGLIGIBLE)


def typical_gap(want: Array, got: Array, ignored: float = 0.0) -> float:
    """The same in root mean squares. One cell that 8 bits cannot hold then counts for little."""
    if _holds_labels(want):
        return largest_gap(want, got)
    if not (parts := _finite_parts(want, got)):
        return math.inf
    gap, size = (
        math.sqrt(np.square(y).sum() / max(y.size, 1)) for y in (np.subtract(*parts), parts[0])
    )
    return max(gap - ignored, 0) / max(size, ignored, _TINY)


def gap_by_cell(want: Array, got: Array, floor: float) -> float:
    """The largest difference as a share of that cell's own size, plus `floor` of its channel's.

    A detector's one output may hold boxes of 1,280 pixels beside scores below 1. Any axis may be
    that of the channels, so for each cell the axis is taken that gives the smallest size.
    """
    if not _finite_parts(want, got):
        return math.inf
    want, got = (np.nan_to_num(_real(y), posinf=0, neginf=0) for y in (want, got))
    sizes = np.abs(want)
    of_channel = sizes.max(initial=0)
    for axis, length in enumerate(sizes.shape):
        if length < sizes.size:  # A channel of one cell says nothing of that cell's neighbours.
            others = tuple(other for other in range(sizes.ndim) if other != axis)
            of_channel = np.minimum(of_channel, sizes.max(others, keepdims=True))
    return float((np.abs(want - got) / (sizes + floor * of_channel + _TINY)).max(initial=0))


def is_silent(y: Array) -> bool:
    """Whether it is empty, or holds reals of which each is 0 or NaN."""
    return not y.size or (y.dtype.kind == "f" and not np.nan_to_num(y).any())


def _holds_labels(y: Array) -> bool:
    return y.dtype.kind in "biu" and y.dtype.name not in ("int8", "uint8", "int16")


def is_telling(outputs: Mapping[str, Array]) -> bool:
    """Whether a change would show, whichever of them it leads to. A label or a 0 hides it."""
    return bool(outputs) and all(
        not _holds_labels(y)
        and np.abs(values := _real(y))[np.isfinite(values)].max(initial=0) > 100 * NEGLIGIBLE
        for y in outputs.values()
    )


def _real(y: Array) -> Array:
    real = np.abs(y) if y.dtype.kind == "c" else y.astype(np.float64)
    return np.where(np.abs(real) > _FILLER, np.copysign(np.inf, real), real)


def _finite_parts(want: Array, got: Array) -> tuple[Array, Array] | None:
    """None if they have NaN or infinity in different places."""
    want, got = _real(want), _real(got)
    finite = np.isfinite(want) & np.isfinite(got)
    is_alike = np.array_equal(want[~finite], got[~finite], equal_nan=True)
    return (want[finite], got[finite]) if is_alike else None
