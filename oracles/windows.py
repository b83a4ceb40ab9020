"""The windows along one axis, as a table with one row an output position.

A row is (first, stop, step, divisor): the window's input cells are range(first, stop, step),
and `divisor` is this axis's factor in the divisor of an average.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from poolcheck.cases.case import Case
from poolcheck.compiling import compiled
from poolcheck.dialects.dialect import Dialect
from poolcheck.result import Array

Placement: TypeAlias = Callable[[Case, Dialect], list[Array]]  # It gives a table for each axis.
# Which taps an average divides by.
INPUT_TAPS, PADDED_TAPS, ALL_TAPS = range(3)


def sliding_windows(
    length: int, kernel: int, stride: int, dilation: int, begin: int, end: int, size: int, by: int
) -> Array:
    reach = length + abs(begin) + abs(end) + abs(size * stride) + abs(kernel * dilation)
    # Python's integers are slow, but do not overflow.
    tabulate = _tabulated if reach < 2**62 else _tabulated.py_func  # type: ignore[attr-defined]
    return tabulate(length, kernel, stride, dilation, begin, end, size, by)


@compiled()
def _tabulated(
    length: int, kernel: int, stride: int, dilation: int, begin: int, end: int, size: int, by: int
) -> Array:
    """Tap t of a window lies at start + t * dilation. They are counted, as there may be 2^63."""
    table = np.zeros((size, 4), np.int64)
    for position in range(size):
        start = position * stride - begin
        before_input = min(max(-(start // dilation), 0), kernel)
        before_end_pad = min(max(-((start - length) // dilation), 0), kernel)
        padded_taps = min(max(-((start - length - end) // dilation), 0), kernel)
        input_taps = before_end_pad - before_input
        first = stop = 0
        if input_taps > 0:
            first = start + before_input * dilation
            stop = first + (input_taps - 1) * dilation + 1
        table[position] = first, stop, dilation, (input_taps, padded_taps, kernel)[by]
    return table


def table_of(first: Array, stop: Array) -> Array:
    """For windows of adjacent cells."""
    return np.stack([first, stop, np.ones_like(first), stop - first], axis=1).astype(np.int64)


def adaptive_tables(case: Case, dialect: Dialect) -> list[Array]:
    return list(map(adaptive_windows, case.input_shape[2:], case.windows.sizes(dialect)))


@compiled()
def adaptive_windows(length: int, size: int) -> Array:
    table = np.zeros((size, 4), np.int64)
    for position in range(size):
        first = position * length // size
        stop = ((position + 1) * length + size - 1) // size
        table[position] = first, stop, 1, stop - first
    return table
