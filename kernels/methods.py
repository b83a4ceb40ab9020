"""Which type a pool works in, which method pools each axis, and how large a tile is.

The thresholds were measured with benchmarks/kernel_speed.py. None takes an answer out of its bound.
"""

from __future__ import annotations

import math

from poolcheck.kernels.axes import PoolRequest
from poolcheck.kernels.native.memory import REGISTER_BYTES, VECTOR_BYTES
from poolcheck.kernels.native.step import ITEMSIZES
from poolcheck.kernels.steps.converting import WIDENED
from poolcheck.kernels.steps.outer_axis import FEW_ROWS
from poolcheck.kernels.steps.small_stride import UNROLLED_KERNELS
from poolcheck.kernels.steps.square import SQUARES
from poolcheck.kernels.windows import Windows

TABLED = ("few_rows", "many_rows", "sliding_rows", "each_window", "close_windows", "each_tap")
# A band of these pays for all the cells it touches, even those it shares with the band before.
RESTARTING = ("sliding_rows", "long_windows", "square3_1", "square5_1", "square3_2", "square5_3")

TILE_BYTES = 16 << 10
_RESTARTING_BYTES = 256 << 10
_SLIDING_OVERLAP = 8  # Windows that cover each cell.
_LONG_OVERLAP = 14
_ARGMAX_OVERLAP = 10
_BYTE_MEAN_OVERLAP = 32
_LISTED_TAPS = 1 << 16
_EXACT_TAPS = 1 << 16  # float32 holds the sum of so many differences of bytes exactly.
_SMALL_PLANE = 256  # Cells.
_LONG_RUN = 24  # Outputs for each input.
_MASKED_LENGTH = 1 << 28  # The masks of a row are computed in 32 bits.


def working_type(pool: PoolRequest, dtype: str, windows: list[Windows], channels: int) -> str:
    """Bytes stay bytes where they fill a vector. Else narrow types are widened to a float."""
    if dtype == "int16" and pool.reduction == "sum":
        return "float64"  # float32 would round a sum of 256 taps.
    if ITEMSIZES[dtype] > 1 or pool.indices:
        return WIDENED.get(dtype, dtype)
    if pool.reduction == "max":
        is_global = channels == 1 == len(windows) and _is_whole(windows[0])
        fills = windows[0].length >= VECTOR_BYTES if is_global else channels >= REGISTER_BYTES
        return dtype if fills and not pool.rescaling else "float32"
    fills = channels >= REGISTER_BYTES
    if _taps(windows) > _EXACT_TAPS:
        return "float64"
    return dtype if fills and _overlap(windows) <= _BYTE_MEAN_OVERLAP else "float32"


def takes_argmax(windows: list[Windows], channels: int, dtype: str) -> bool:
    """Whether indices cost less from every tap of every window than from keys."""
    fills = channels * ITEMSIZES[dtype] >= REGISTER_BYTES
    return fills and _overlap(windows) <= _ARGMAX_OVERLAP and _taps(windows) <= _LISTED_TAPS


def square_method(windows: list[Windows], channels: int, dtype: str) -> str | None:
    """The method that pools the last two axes at once, if there is one."""
    if len(windows) < 2 or channels > 1 or dtype != "float32":
        return None
    rows, (_, _, length, size, taps, gap, stride, begin) = windows[-2:]
    alike = (rows.taps, rows.stride, rows.gap, gap) == (taps, stride, 1, 1)
    fits = (
        alike and (taps, stride) in SQUARES and max(length, size * stride, begin) < _MASKED_LENGTH
    )
    return f"square{taps}_{stride}" if fits else None


def method_for(windows: Windows, inner: int, dtype: str, is_last: bool, is_only: bool) -> str:
    """`inner` is the number of cells in memory from one position on the axis to the next."""
    if inner > 1 or not is_last:
        if min(windows.taps, windows.length) <= FEW_ROWS:
            return "few_rows"
        overlap = _overlap([windows]) * min(1, windows.length / windows.size)
        return "sliding_rows" if overlap >= _SLIDING_OVERLAP else "many_rows"
    if ITEMSIZES[dtype] == 1:
        return "byte_planes"
    if is_only and _is_whole(windows) and windows.length <= _SMALL_PLANE and "float" in dtype:
        return "small_planes"
    return _last_axis_method(windows, VECTOR_BYTES // ITEMSIZES[dtype])


def _last_axis_method(windows: Windows, lanes: int) -> str:
    axis, backward, length, size, taps, gap, stride, _ = windows
    maskable = max(length, size * stride) < _MASKED_LENGTH
    # These two walk over the padding as well, so there must not be much more of it than input.
    if stride and size > 1 and maskable and axis.span <= 4 * length + 64:
        if taps >= _LONG_OVERLAP * stride and size * stride >= lanes:
            return "long_windows"
        if stride in UNROLLED_KERNELS and (size > 2 or gap > 1):
            return f"stride{stride}"
    starts_are_close = backward if axis.kernel else size >= length
    if axis.dilation > 1 or (starts_are_close and size >= _LONG_RUN * length):
        return "each_tap"
    return "close_windows" if starts_are_close and maskable and size > 2 else "each_window"


def _is_whole(windows: Windows) -> bool:
    return windows.axis.is_global and not windows.backward


def _taps(windows: list[Windows]) -> int:
    return math.prod([min(each.taps, each.length) for each in windows])


def _overlap(windows: list[Windows]) -> float:
    return _taps(windows) * math.prod([each.size / each.length for each in windows])


def spare_bytes(method: str, windows: list[Windows], size: int, dtype: str) -> int:
    """The room that a method needs for itself, to make `size` outputs of the first of the axes."""
    first = windows[0]
    if method == "sliding_rows":
        return min(first.taps * first.gap, first.length) * VECTOR_BYTES
    if method == "long_windows":
        return (2 * size * first.stride + first.axis.span) * ITEMSIZES[dtype] + 4 * VECTOR_BYTES
    if method.startswith("square"):
        return (first.stride + 1) * REGISTER_BYTES
    return _taps(windows) * 8 if method in ("argmax", "byte_mean") else 0


def tile_shape(leading: Windows, slab_bytes: int, lanes: int, restarts: bool) -> tuple[int, int]:
    """The planes in a tile, and the outputs on its first axis.

    A band that `restarts` is made long enough for the cells it shares to be the smaller part.
    """
    plane_bytes = max(leading.length, leading.size) * slab_bytes
    if plane_bytes <= TILE_BYTES:
        planes = TILE_BYTES // plane_bytes
        return planes if planes < 8 else planes & -8, leading.size  # `small_planes` takes eight.
    band = max(1, TILE_BYTES * leading.size // plane_bytes)
    if restarts:
        shared = ((leading.taps - 1) * leading.gap + 1) * leading.size // leading.length - 1
        affordable = _RESTARTING_BYTES * leading.size // plane_bytes
        band = max(band, shared, min(4 * shared, affordable))
    band = -(-leading.size // round(leading.size / min(band, leading.size)))  # No short last band.
    return 1, min(leading.size, band if band < 4 * lanes else -(-band // lanes) * lanes)
