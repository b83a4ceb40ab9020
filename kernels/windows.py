"""Which cells each window takes, as tables.

The gradient of an average is itself a sum over windows: for each input cell, the outputs that
cover it are evenly spaced. So `backward` here only exchanges the two sides of the axis.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from poolcheck.compiling import compiled
from poolcheck.kernels.arrays import Array
from poolcheck.kernels.axes import Axis

_REMEMBERED_WINDOWS = 64


class Table(NamedTuple):
    """An array that a program refers to by address."""

    cells: Array
    address: int


def table_of(cells: Array) -> Table:
    return Table(cells, cells.ctypes.data)


class Windows(NamedTuple):
    """`size` windows over `length` cells, each of at most `taps` taps, `gap` cells apart."""

    axis: Axis
    backward: bool
    length: int
    size: int
    taps: int
    gap: int
    stride: int  # 0 unless the windows are evenly spaced, from `begin` cells before the first.
    begin: int

    def table(self) -> Table:
        """Three rows: a window's first cell, its taps, and how many from it on are the same."""
        return (_remembered_table if self.size <= _REMEMBERED_WINDOWS else _table)(self)

    def bands(self, band: int) -> Table:
        """For each run of `band` windows: the first, the one after, and the same for its cells."""
        if band >= self.size:
            return _one_band(self.size, self.length)
        first = np.arange(0, self.size, band, dtype=np.int64)
        last = np.minimum(first + band, self.size)
        if self.stride:
            origin = first * self.stride - self.begin
            end = (last - 1) * self.stride - self.begin + self.axis.span
        else:
            starts, counts, _ = self.table().cells
            origin = np.minimum.reduceat(np.where(counts, starts, self.length), first)
            end = np.maximum.reduceat(
                np.where(counts, starts + (counts - 1) * self.gap + 1, 0), first
            )
            if self.gap == 1:  # `close_windows` loads from the start of an empty window too.
                origin = np.minimum.reduceat(starts, first)
        origin = np.clip(origin, 0, self.length)
        return table_of(np.stack([first, last, origin, np.clip(end, origin, self.length)], axis=1))


@lru_cache(maxsize=4096)
def windows_of(axis: Axis, backward: bool) -> Windows:
    length, size, kernel, stride, dilation, begin, _ = axis
    if backward:
        length, size = size, length
    if not kernel:
        taps = min(length, (length + size - math.gcd(length, size) - 1) // size + 1)
        return Windows(axis, backward, length, size, taps, 1, 0, 0)
    if not backward:
        return Windows(axis, False, length, size, kernel, dilation, stride, begin)
    if stride == 1:
        return Windows(axis, True, length, size, kernel, dilation, 1, axis.span - 1 - begin)
    common = math.gcd(stride, dilation)
    taps = min(length, (kernel - 1) // (stride // common) + 1)
    return Windows(axis, True, length, size, taps, dilation // common, 0, 0)


@lru_cache(maxsize=1024)
def _one_band(size: int, length: int) -> Table:
    return table_of(np.array([[0, size, 0, length]], np.int64))


def _table(windows: Windows) -> Table:
    cells = np.empty((3, windows.size), np.int64)
    with global_compiler_lock:  # A fork must wait for the imports that Numba first makes here.
        _tabulate(cells, windows.backward, windows.gap, *windows.axis[:6])
    return table_of(cells)


_remembered_table = lru_cache(maxsize=4096)(_table)


@compiled()
def _tabulate(
    table: NDArray[np.int64],
    backward: bool,
    gap: int,
    length: int,
    size: int,
    kernel: int,
    stride: int,
    dilation: int,
    begin: int,
) -> None:
    cells, count = (size, length) if backward else (length, size)
    for window in range(count):
        if kernel == 0:
            start = window * cells // count
            last = ((window + 1) * cells - 1) // count
        elif backward:
            start = max(0, (window + begin - (kernel - 1) * dilation + stride - 1) // stride)
            last = min(cells - 1, (window + begin) // stride)
            while dilation > 1 and start <= last and (window + begin - start * stride) % dilation:
                start += 1
        else:
            start = window * stride - begin
            last = min(cells - 1, start + (kernel - 1) * dilation)
            if start < 0:
                start %= dilation
        table[0, window] = min(start, cells)
        table[1, window] = max(0, last - start + 1 if gap == 1 else (last - start) // gap + 1)
    table[2, count - 1] = 1
    for window in range(count - 1, 0, -1):
        same = table[0, window - 1] == table[0, window] and table[1, window - 1] == table[1, window]
        table[2, window - 1] = table[2, window] * same + 1
