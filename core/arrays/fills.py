"""Mixed planes: one input in which each plane has another pattern of values.

A vector kernel may overflow only on saturated values, and lose a tap only on scattered ones. Trying
every fill on every geometry would multiply the cases, so the planes of one input take the patterns
in turn. With the fill `mixed_0`, plane 0 is saturated high, plane 1 saturated low, and so on, and
plane 5 starts again. `mixed_1` starts one pattern later. So the five fills put each pattern in each
lane of a vector, whatever its width.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from poolcheck.result import Array

PATTERNS = ("saturated high", "saturated low", "negative", "scattered", "nearly all zeros")
MIXED_FILLS = tuple(f"mixed_{first}" for first in range(len(PATTERNS)))
# A plane of nearly all zeros has about so many other cells, however large it is. The bound on an
# average grows with that number.
_CELLS_NOT_ZERO = 12


class Palette(NamedTuple):
    """The values from which the patterns of one type are made."""

    lowest: float
    highest: float
    scattered: Array  # In rising order. The lower half serves as the negative values.
    spikes: Array  # Whole numbers above zero, so that their sums are exact and do not cancel.


# A float's own limits would overflow a sum, and leave the average open. These ends lie outside any
# activation's range, the scattered values lie on both sides of its ends, and bfloat16 holds all.
FLOAT_PALETTE = Palette(-1000, 1000, np.arange(-128, 128) / 16, np.arange(1, 6))


def integer_palette(lowest: int, highest: int) -> Palette:
    """The scattered values span a byte or an int16, and no more of a wider type."""
    scattered = np.arange(max(lowest, -(2**15)), min(highest, 2**15 - 1) + 1)
    return Palette(lowest, highest, scattered, scattered[-len(scattered) // 4 :])


def mixed_values(fill: str, planes: int, cells: int, palette: Palette) -> Array:
    """The flat values of so many planes, with `cells` in all."""
    noise = _noise(cells).reshape(planes, -1)
    values = np.empty(noise.shape, palette.scattered.dtype)
    for number, pattern in enumerate(PATTERNS):
        own = slice((number - MIXED_FILLS.index(fill)) % len(PATTERNS), None, len(PATTERNS))
        values[own] = _pattern(pattern, noise[own], palette)
    return values.ravel()


def _pattern(pattern: str, noise: Array, palette: Palette) -> Array | float:
    """`noise` has one row for each plane with this pattern."""
    match pattern:
        case "saturated high":
            return palette.highest
        case "saturated low":
            return palette.lowest
        case "negative":
            return _picked(palette.scattered[: len(palette.scattered) // 2], noise)
        case "scattered":
            return _picked(palette.scattered, noise)
    is_spike = noise % max(noise.shape[1] // _CELLS_NOT_ZERO, 8) == 0
    is_spike[:, -1] = True  # A loop that stops early loses the last cell.
    return np.where(is_spike, _picked(palette.spikes, noise >> 16), 0)


def _picked(values: Array, noise: Array) -> Array:
    return values.take(noise % len(values))


def _noise(cells: int) -> Array:
    """A hash of each cell's position: the same on every machine, and quicker than a shuffle."""
    noise: Array = np.arange(1, cells + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    noise ^= noise >> 15
    noise *= np.uint32(0x85EBCA6B)
    noise ^= noise >> 13
    return noise
