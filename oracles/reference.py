"""What the oracle of every family of ops offers: the right answer, and where another departs.

To compare two arrays is not enough, because some elements have several right values. So a
`Reference` judges element by element, and returns a `Mismatch`: masks of the elements that are
wrong, and masks of those that differ only at a point which the dialect leaves open.

Take the maxima of the windows [1 2] and [3 NaN]. The oracle's answer is [2 NaN]. For the answer
[1 3], the first element is wrong. The second is open, unless the dialect demands NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles import bounds, loops
from poolcheck.result import Array

# The points that a dialect may leave open.
NAN = "the maximum of a window with NaN"
EMPTY = "the value of an empty window"
SUBNORMAL = "subnormals, which may count as zeros"
OVERFLOW = "a sum that overflows the accumulator"

_SINGLE_CELL = np.array([[0, 1, 1, 1]], np.int64)


class Backward(NamedTuple):
    gradient: Array
    bound: Array


class Mismatch(NamedTuple):
    """Masks of the elements that differ, by the fault they show or the point that is open."""

    wrong: dict[str, Array]
    open: dict[str, Array]


class Reference:
    """`tables` has the windows of each spatial axis. Values are int64 or float64, unrounded."""

    values: Array
    indices: Array | None = None
    bound: Array | None = None  # How far from `centre` a right value may lie; None if it is exact.
    clamped_centre: Array | None = None
    own_rounding = 0.0  # The share of a value by which it and its bound may differ between CPUs.
    has_ties = False
    writes_out_of_bounds = False  # Under a changed rule: its backward pass leaves the plane.

    def __init__(self, case: Case, tables: Sequence[Array], dialect: Dialect) -> None:
        self.case, self.tables, self.dialect = case, tables, dialect
        self.x = inputs.widened(case.values())
        self.pooled_shape = case.input_shape[:2] + tuple(map(len, tables))
        zs, ys, xs = (_SINGLE_CELL,) * (3 - case.rank) + tuple(tables)
        self._tables = zs, ys, xs
        self._planes = case.input_shape[0] * case.input_shape[1]
        self._volume = (self._planes, 1, 1)[: 4 - case.rank] + case.input_shape[2:]
        self.compute()

    def compute(self) -> None:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def gradient_shape(self) -> tuple[int, ...]:
        return self.case.input_shape

    @property
    def centre(self) -> Array:
        return self.unclamped_centre() if self.clamped_centre is None else self.clamped_centre

    def unclamped_centre(self) -> Array:
        return self.values

    @property
    def upstream(self) -> Array:
        return self.case.upstream(self.shape)

    def feed(self) -> dict[str, Array]:
        """The op's operands."""
        return {"x": self.case.values()}

    def open_elements(self) -> Array:
        """The output elements for which the dialect allows some value outside the bound."""
        return np.zeros(self.shape, bool)

    def wrong_values(self, got: Array) -> Mismatch | None:
        return sorted_out(~same(got, self.values), {})

    def detail(self, point: str, got: Array, mask: Array) -> str:
        """What more there is to say of the values that differ at an open point."""
        return ""

    def wrong_indices(self, values: Array, got: Array) -> Mismatch | None:
        raise NotImplementedError

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        return sorted_out(~self.is_near(got, *self.backward), {})

    @cached_property
    def backward(self) -> Backward:
        raise NotImplementedError

    def is_near(self, got: Array, want: Array, bound: Array) -> Array:
        close: Array = np.abs(got - want) < bound
        if close.all():
            return close
        highest = inputs.RANGES[self.case.dtype].highest
        overflows = (got == np.copysign(np.inf, want)) & (np.abs(want) + bound >= highest)
        close |= same(got, want) | overflows
        return close

    def is_subnormal(self, values: Array) -> Array:
        """Zero too."""
        return np.abs(values) < inputs.RANGES[self.case.dtype].smallest_normal

    def window(self, position: Sequence[int]) -> list[range]:
        """The cells along each axis of the window at this spatial output position."""
        return [range(*table[at, :3]) for table, at in zip(self.tables, position, strict=True)]

    def maxima(self, x: Array) -> tuple[Array, Array]:
        empty = inputs.RANGES[self.case.dtype].lowest if x.dtype.kind == "i" else -math.inf
        values, indices = loops.max_pool(x.reshape(self._volume), *self._tables, empty)
        return values.reshape(self.pooled_shape), indices.reshape(self.pooled_shape)

    def sums(self, x: Array) -> list[Array]:
        """Each window's sum, the summed sizes of its finite taps, and its tap count."""
        found = loops.window_sums(x.astype(float, copy=False).reshape(self._volume), *self._tables)
        return [array.reshape(self.pooled_shape) for array in found]

    def windows_with(self, cells: Array) -> Array:
        return self.sums(cells)[0] > 0

    def is_own_cell(self, got: Array) -> Array:
        """Which outputs equal some cell of their window."""
        wanted = got.astype(self.x.dtype).reshape(self._planes, *map(len, self._tables))
        found: Array = loops.holds(self.x.reshape(self._volume), wanted, *self._tables)
        return found.reshape(self.pooled_shape)

    def spread(self, shares: Array) -> Backward:
        """What each cell receives if every cell of a window gets that window's share."""
        received = np.zeros((*self._volume, 4))
        shares = shares.astype(float, copy=False).reshape(self._planes, *map(len, self._tables))
        loops.spread(shares, *self._tables, received)
        return self._tallied(received)

    def _tallied(self, received: Array) -> Backward:
        cells = received.reshape(*self.case.input_shape, 4)
        bound = bounds.gradient_bound(self.case.dtype, cells[..., 2], cells[..., 3])
        return Backward(cells[..., 0] + cells[..., 1], bound)


def is_filler(case: Case, got: Array) -> Array:
    """Which values may stand for a window that has no cell to choose or to divide by."""
    limits = inputs.RANGES[case.dtype]
    fillers: list[float] = [0]
    if case.dtype in inputs.INTEGER_DTYPES:
        fillers.append(limits.lowest)
    elif case.definition.family == "max" or case.p == math.inf:  # What a maximum starts from.
        fillers += [-math.inf, limits.lowest, inputs.RANGES["float32"].lowest]
    if (
        case.quantization
    ):  # A real 0, the lowest stored value in the output's scale, or NaN saturated.
        scale, zero_point, output_scale, output_zero_point = case.quantization
        lowest = (limits.lowest - zero_point) * scale / output_scale + output_zero_point
        fillers += [output_zero_point, math.floor(lowest), math.ceil(lowest), limits.highest]
    mask: Array = np.isin(got, fillers) | (got != got)
    return mask


def same(one: Array, other: Array) -> Array:
    equal: Array = (one == other) | ((one != one) & (other != other))
    return equal


def sorted_out(differs: Array, open_points: dict[str, Array]) -> Mismatch | None:
    if not differs.any():
        return None
    opened = {point: mask & differs for point, mask in open_points.items()}
    for mask in opened.values():
        differs = differs & ~mask
    return Mismatch({"": differs}, opened)
