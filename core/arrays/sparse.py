"""Inputs too large to fill, to copy or to show. They are made only where the backend is called.

To see whether a kernel numbers cells in 32 bits, an input needs more than 2^31 of them. Zeros that
are never touched take no memory. So a `sparse` input is zeros but for its last cells, and its pool
has a few small windows, such as one in each corner. The oracle pools only the cells that those
windows hold, and never sees the whole array.

All that differs for such an input is in `LazyInput`. Other code asks for `case.lazy_input`, which
is None for an ordinary case.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.fields import Config
from poolcheck.features.widths import HUGE
from poolcheck.result import Array

FILL = "sparse"
_MOST_TAPS = 4096
_FILLED_CELLS = 2**17  # At the end of the input. They count from 1 to 100, over and over.


@dataclass(frozen=True)
class LazyInput:
    case: Config

    most_cells: ClassVar[int] = 2**32
    filled_cells: ClassVar[int] = _FILLED_CELLS
    features: ClassVar[frozenset[str]] = frozenset({"zeros", "ties", HUGE})
    in_words: ClassVar[str] = "zeros of {shape}, but for the last cells"

    def array(self) -> Array:
        """A new, writable, row-major array. To copy it would take all the memory that it spans."""
        x = np.zeros(self.case.cells, inputs.numpy_dtype(self.case.dtype))
        x[-_FILLED_CELLS:] = np.arange(min(x.size, _FILLED_CELLS)) % 100 + 1
        return x.reshape(self.case.input_shape)

    def source(self, dtype: str) -> list[str]:
        """The lines of a script that make the same array, as `x`."""
        return [
            f"x = np.zeros({self.case.cells}, {dtype})",
            f"x[-{_FILLED_CELLS}:] = np.arange(min(x.size, {_FILLED_CELLS})) % 100 + 1",
            f"x = x.reshape{self.case.input_shape}",
        ]

    def held_cells(self) -> Array:
        """The cells that the windows hold, side by side."""
        shape = self.case.input_shape
        taps = [
            [at * axis.stride + tap for at in range(axis.size) for tap in range(axis.kernel)]
            for axis in geometry.axes(self.case)
        ]
        cells = np.ravel_multi_index(np.ix_(*map(range, shape[:2]), *taps), shape)
        filled = cells - max(self.case.cells - _FILLED_CELLS, 0)
        return np.where(filled < 0, 0, filled % 100 + 1)

    def fault(self) -> str:
        """Why the answer does not follow from the cells that the windows hold, or "" if it does."""
        case = self.case
        others = case.gradient, case.return_indices, case.ceil_mode, case.clamp, *case.pads
        is_plain = case.auto_pad in ("NOTSET", "VALID") and {*case.dilation} == {1}
        is_plain &= case.is_sliding and case.definition.family in ("max", "avg")
        if any(others) or not is_plain or case.layout != "contiguous" or case.neighbours:
            return "it is for a contiguous max or avg pool with only a kernel and a stride"
        sides = zip(case.kernel, case.stride, case.input_shape[2:], strict=True)
        if not case.cells or not all(0 < kernel <= min(rest) for kernel, *rest in sides):
            return "its windows must fit the input, and may not overlap"
        if np.prod([*geometry.output_shape(case), *case.kernel], dtype=float) > _MOST_TAPS:
            return f"its windows may hold at most {_MOST_TAPS:,} cells in all"
        return ""


def lazy_input(case: Config) -> LazyInput | None:
    return LazyInput(case) if case.fill == FILL else None
