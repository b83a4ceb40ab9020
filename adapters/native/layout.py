"""Where the cells of a tensor lie in a native kernel's buffer.

A kernel that writes into part of a larger tensor, as a fused concatenation does, takes strides. If
it names the layout `sliced`, its buffers get gaps. With two channels last, and `.` for a gap:

    contiguous   a b c d e f          strides (N, C, W) = (6, 1, 2)
    sliced       a b . . . c d . . . e f                  (15, 1, 5)

The innermost axis keeps a stride of 1, as vector code needs. Each of its runs is followed by a gap,
which gives what libraries call a pixel stride or a row pitch. Half of the cases also have a gap
after every other axis.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolcheck.cases.case import Case
from poolcheck.result import Array

_AXES = 5  # N, C and three spatial ones, of which the last may be absent.
# In elements. They differ, so that a kernel which takes one stride for the other is wrong.
_INPUT_GAP, _OUTPUT_GAP = 3, 5


class Layout(NamedTuple):
    shape: tuple[int, ...]  # N, C and the spatial axes.
    strides: tuple[int, ...]  # In elements, of all five axes in that order.
    span: int  # The elements from the first cell to the last, with the gaps.
    has_gaps: bool

    def view(self, memory: Any, dtype: np.dtype[Any]) -> Array:
        """The cells that lie in those bytes, as [N, C, *spatial]."""
        if not self.span:
            return np.empty(self.shape, dtype)
        steps = [stride * dtype.itemsize for stride in self.strides[: len(self.shape)]]
        return np.ndarray(self.shape, dtype, memory, 0, steps)

    def filled(self, cells: Array, gap: int) -> bytearray:
        """The bytes of a buffer that holds those cells, and the byte `gap` between them."""
        memory = bytearray([gap]) * (self.span * cells.itemsize)
        self.view(memory, cells.dtype)[...] = cells
        return memory

    def offset(self, at: tuple[int, ...]) -> int:
        return sum(int(index) * stride for index, stride in zip(at, self.strides, strict=False))


def layouts_of(
    case: Case, input_shape: tuple[int, ...], output_shape: tuple[int, ...], channels_last: bool
) -> tuple[Layout, Layout]:
    """The layout of the kernel's input, and that of its output."""
    input_gap, output_gap, outer_gap = gaps_of(case)
    return (
        _layout(input_shape, channels_last, input_gap, outer_gap),
        _layout(output_shape, channels_last, output_gap, outer_gap),
    )


def gaps_of(case: Case) -> tuple[int, int, int]:
    """The gaps after the input's innermost axis, after the output's, and after each other axis."""
    if case.layout != "sliced":
        return 0, 0, 0
    return _INPUT_GAP, _OUTPUT_GAP, int(sum(case.input_shape) % 2 == 0)


@lru_cache(maxsize=4096)
def _layout(shape: tuple[int, ...], channels_last: bool, inner_gap: int, outer_gap: int) -> Layout:
    spatial = list(range(2, len(shape)))
    inside_out = [1, *reversed(spatial), 0] if channels_last else [*reversed(spatial), 1, 0]
    strides, stride = [0] * _AXES, 1
    for axis in inside_out:
        strides[axis] = stride
        stride *= shape[axis] + (inner_gap if axis == inside_out[0] else outer_gap)
    strides[len(shape) :] = [strides[len(shape) - 1]] * (_AXES - len(shape))
    last = sum((side - 1) * stride for side, stride in zip(shape, strides, strict=False))
    return Layout(shape, tuple(strides), last + 1 if all(shape) else 0, inner_gap > 0)
