"""Limits that keep a slip in a file from taking all of a machine's memory or time."""

from __future__ import annotations

import math

from poolcheck.config import Config
from poolcheck.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.geometry import axes, has_axes, output_shape, window_taps

MAX_NUMBER = 2**31 - 1
MAX_CELLS = 2**28
MAX_TAPS = 2**33
_MOST_WINDOWS = Dialect(last_ceil_window="kept")


def check_limits(case: Config) -> None:
    for name in "input_shape", "kernel", "stride", "dilation", "pads", "output_size":
        _check(name, "a size", max(map(abs, getattr(case, name)), default=0), MAX_NUMBER)
    _check("divisor_override", "a size", abs(case.divisor_override or 0), MAX_NUMBER)
    _check("input_shape", "a cell count", _volume(case.input_shape), MAX_CELLS)
    if not has_axes(case):
        return
    outputs = _volume(output_shape(case, _MOST_WINDOWS))
    if case.is_sliding:
        padded = [axis.length + axis.begin + axis.end for axis in axes(case)]
        field = "pads" if any(case.pads) else "kernel"
        _check(field, "a padded cell count", _volume((*case.input_shape[:2], *padded)), MAX_CELLS)
    else:
        _check("output_size", "a cell count", outputs, MAX_CELLS)
    field = "kernel" if case.is_sliding else "output_size"
    _check(field, "a tap count (outputs times window)", outputs * window_taps(case), MAX_TAPS)


def _volume(shape: tuple[int, ...]) -> int:
    # An empty batch must not excuse the other axes: their windows are still tabulated.
    return math.prod(max(side, 1) for side in shape)


def _check(field: str, what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise UsageError(f"{field}: {what} of {amount:,} is past the limit of {limit:,}")
