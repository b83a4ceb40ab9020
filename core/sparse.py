"""Inputs too large to fill. They are zeros, which take no memory, but for their last cells."""

from __future__ import annotations

import numpy as np

from poolcheck import geometry, inputs
from poolcheck.config import Config
from poolcheck.result import Array

FILL = "sparse"
MOST_CELLS, _MOST_TAPS = 2**32, 4096
_FILLED_CELLS = 2**17
FORMULA = f"x[-{_FILLED_CELLS}:] = np.arange(min(x.size, {_FILLED_CELLS})) % 100 + 1"


def values(case: Config) -> Array:
    x = np.zeros(case.cells, inputs.numpy_dtype(case.dtype))
    x[-_FILLED_CELLS:] = np.arange(min(x.size, _FILLED_CELLS)) % 100 + 1
    return x.reshape(case.input_shape)


def fault(case: Config) -> str:
    """Why its answer does not follow from the cells that its windows hold, alone."""
    others = case.gradient, case.return_indices, case.ceil_mode, case.clamp, *case.pads
    is_plain = case.auto_pad in ("NOTSET", "VALID") and {*case.dilation} == {1}
    is_plain &= case.is_sliding and case.definition.family in ("max", "avg")
    if any(others) or not is_plain or case.layout != "contiguous":
        return "it is for a contiguous max or avg pool with only a kernel and a stride"
    sides = zip(case.kernel, case.stride, case.input_shape[2:], strict=True)
    if not case.cells or not all(0 < kernel <= min(rest) for kernel, *rest in sides):
        return "its windows must fit the input, and may not overlap"
    if np.prod([*geometry.output_shape(case), *case.kernel], dtype=float) > _MOST_TAPS:
        return f"its windows may hold at most {_MOST_TAPS:,} cells in all"
    return ""


def held(case: Config) -> Array:
    """The cells that its windows hold, side by side."""
    taps = [
        [at * axis.stride + tap for at in range(axis.size) for tap in range(axis.kernel)]
        for axis in geometry.axes(case)
    ]
    cells = np.ravel_multi_index(np.ix_(*map(range, case.input_shape[:2]), *taps), case.input_shape)
    filled = cells - max(case.cells - _FILLED_CELLS, 0)
    return np.where(filled < 0, 0, filled % 100 + 1)
