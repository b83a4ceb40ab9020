"""The sizes that follow from a case: its output's shape, its axes, and the work that it takes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from poolcheck.cases.fields import Config
from poolcheck.dialects.dialect import PORTABLE, Dialect
from poolcheck.windows.base import ceil_div as ceil_div
from poolcheck.windows.sliding import Axis as Axis
from poolcheck.windows.sliding import SlidingWindows
from poolcheck.windows.sliding import resolve as resolve

_COPIES_A_TAP = 32  # Even a naive kernel pads with one call of a library.


def given_axes(case: Config) -> tuple[tuple[int, ...], ...]:
    """For each axis of a sliding pool: its length, kernel, stride, dilation and explicit pads."""
    windows = case.windows
    return windows.given_axes if isinstance(windows, SlidingWindows) else ()


def axes(case: Config, dialect: Dialect = PORTABLE) -> tuple[Axis, ...]:
    """The axes of a sliding pool whose numbers are in range. Any other pool has none."""
    windows = case.windows
    return windows.axes(dialect) if isinstance(windows, SlidingWindows) else ()


def output_shape(case: Config, dialect: Dialect = PORTABLE) -> tuple[int, ...]:
    return case.input_shape[:2] + case.windows.sizes(dialect)


def has_axes(case: Config) -> bool:
    """Whether its numbers are in range, so that its windows can be worked out."""
    return case.windows.are_in_range


def window_taps(case: Config) -> int:
    """About how many cells one window holds."""
    return case.windows.taps


def naive_work(case: Config) -> int:
    """The steps of a kernel that pads its input and then visits every tap."""
    if not has_axes(case):
        return case.cells
    taps = math.prod([max(side, 1) for side in output_shape(case)]) * window_taps(case)
    padded = math.prod([*case.input_shape[:2], *case.windows.padded_lengths])
    return max(taps, padded // _COPIES_A_TAP)


def coordinates(index: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    """Where a row-major index, or each of an array of them, lies along each axis of `shape`.

    This is numpy's `unravel_index`. In numpy 2.4.6 that is wrong on an array of more than 8,192
    indices whose last axis has length 1.
    """
    found = []
    for side in reversed(shape):
        index, place = divmod(index, side)
        found.append(place)
    return tuple(reversed(found))
