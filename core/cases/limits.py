"""Limits that keep a slip in a file from taking all of a machine's memory or time."""

from __future__ import annotations

import math

from poolcheck.arrays import sparse
from poolcheck.cases.fields import Config
from poolcheck.cases.geometry import has_axes, output_shape
from poolcheck.cases.mismatched_tensors import handed_shape
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import UsageError

MAX_NUMBER = 2**31 - 1  # Also a backend's `limit`, unless it has another.
MAX_ARGUMENT = 2**63 - 1
MAX_CELLS = 2**28
MAX_TAPS = 2**33
_MOST_WINDOWS = Dialect(last_ceil_window="kept")


def check_limits(case: Config) -> None:
    for name in "input_shape", "kernel", "stride", "dilation", "pads", "output_size":
        _check(name, "a size", max(map(abs, getattr(case, name)), default=0), MAX_ARGUMENT)
    _check("divisor_override", "a size", abs(case.divisor_override or 0), MAX_NUMBER)
    _check("stray_index", "an index", abs(case.stray_index or 0), MAX_ARGUMENT)
    most_cells = lazy.most_cells if (lazy := sparse.lazy_input(case)) else MAX_CELLS
    _check("input_shape", "a cell count", _volume(case.input_shape), most_cells)
    if not has_axes(case):
        return
    if case.mismatch:
        handed = _volume(handed_shape(case, case.mismatch.tensor))
        _check("mismatch", "a cell count", handed, MAX_CELLS)
    outputs = _volume(output_shape(case, _MOST_WINDOWS))
    _check(
        "output_size" if case.output_size else "pads", "an output cell count", outputs, MAX_CELLS
    )
    field = "kernel" if case.kernel else "output_size"
    _check(field, "a tap count (outputs times window)", outputs * case.windows.input_taps, MAX_TAPS)


def _volume(shape: tuple[int, ...]) -> int:
    # An empty batch must not excuse the other axes: their windows are still tabulated.
    return math.prod(max(side, 1) for side in shape)


def _check(field: str, what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise UsageError(f"{field}: {what} of {amount:,} is past the limit of {limit:,}")
