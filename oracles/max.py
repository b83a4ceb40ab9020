"""The oracle of the max pools.

A maximum is exact, so its value is simply compared. The hard part is that equal cells tie. In the
window [5 2 5] the oracle names cell 0, but cell 2 is just as right, and the gradient may go to
either. So an index is right if it names a maximum of its own window. A gradient is first compared
with the likely choices, such as the last of the equal cells. If none fits, `ties.py` searches.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.geometry import coordinates
from poolcheck.oracles import loops
from poolcheck.oracles.reference import (
    EMPTY,
    NAN,
    SUBNORMAL,
    Backward,
    Mismatch,
    Reference,
    is_filler,
    same,
    sorted_out,
)
from poolcheck.oracles.ties import Ties
from poolcheck.result import Array

EMPTY_INDEX = "the index of an empty window"
PADDING = "padding taken as the lowest finite float"
NAN_GRADIENT = "the gradient of a window with NaN"
UNDECIDED = "a gradient of so many equal maxima that the search for its cells was cut short"


class Max(Reference):
    indices: Array

    def compute(self) -> None:
        self.values, self.indices = self.maxima(self.x)
        self.empty: Array = self.indices < 0

    @property
    def winners(self) -> Array:
        """The maxima, as cells of `x`."""
        return self.values

    @property
    def has_ties(self) -> bool:  # type: ignore[override]
        return bool((self.indices != self.last_maxima()).any())

    def last_maxima(self) -> Array:
        """The indices, if the last of equal maxima won: the first, seen in a mirror."""
        sides = self._volume[1:]
        mirrored = []
        for table, side in zip(self._tables, sides, strict=True):
            mirrored.append(table.copy())
            mirrored[-1][:, :2] = side - table[:, 1::-1]
        x = self.x.reshape(self._volume)[:, ::-1, ::-1, ::-1].copy()
        zs, ys, xs = mirrored
        indices = loops.max_pool(x, zs, ys, xs, x.dtype.type(0))[1].reshape(self.shape)
        return np.where(indices < 0, -1, math.prod(sides) - 1 - indices)

    @cached_property
    def backward(self) -> Backward:
        return self.routed(self.indices)

    def routed(self, indices: Array) -> Backward:
        """The gradient of a maximum that chose `indices`. One outside its plane gets nothing."""
        flat = self._planes, math.prod(self.shape[2:])
        received = np.zeros((self._planes, math.prod(self._volume[1:]), 4))
        loops.route(self.upstream.reshape(flat), indices.reshape(flat), received)
        return self._tallied(received)

    def shared(self) -> Backward:
        """The gradient, if equal maxima share it equally."""
        shape = self._planes, *map(len, self._tables)
        received = np.zeros((*self._volume, 4))
        x, winners = self.x.reshape(self._volume), self.winners.reshape(shape)
        loops.share(self.upstream.reshape(shape), x, winners, *self._tables, received)
        return self._tallied(received)

    def open_elements(self) -> Array:
        mask = self.windows_with(self.is_subnormal(self.x) & (self.x != 0))
        for point in self._open_values(np.full(self.shape, self._lowest)).values():
            mask |= point
        return mask

    @property
    def _lowest(self) -> float:
        return inputs.RANGES[self.case.dtype].lowest

    def _open_choices(self, got: Array) -> dict[str, Array]:
        """Windows whose choice of a cell is open, if `got` is a value that a choice could give."""
        if self.x.dtype.kind == "i":
            return {}
        points, tiny = {}, self.is_subnormal(self.x) & (self.x != 0)
        if self.dialect.max_over_nan == "open" and (has_nan := np.isnan(self.values)).any():
            # A maximum that skips NaN may be left with what it started from.
            unset = is_filler(self.case, got) & (got != 0)
            is_flushed_cell = (got == 0) & self.windows_with(tiny)
            points[NAN] = has_nan & (unset | self.is_own_cell(got) | is_flushed_cell)
        if tiny.any():
            # Taken as zeros they all tie, so any of them may win. No other number may.
            least = -self.maxima(np.where(self.is_subnormal(self.x), -self.x, -np.inf))[0]
            possible = (got == 0) | ((least <= got) & (got <= self.values))
            points[SUBNORMAL] = self.windows_with(tiny) & self.is_subnormal(self.values) & possible
        return points

    def _open_values(self, got: Array) -> dict[str, Array]:
        points = {}
        if self.dialect.empty_max == "open":
            points[EMPTY] = self.empty & is_filler(self.case, got)
        if self.dialect.max_padding == "open" and self.case.is_sliding:
            padded = self.sums(self.x)[2] < math.prod(self.case.kernel)
            points[PADDING] = padded & (self.values == -np.inf) & (got == self._lowest)
        return points | self._open_choices(got)

    def wrong_values(self, got: Array) -> Mismatch | None:
        if (got == self.values).all() or not (differs := ~same(got, self.values)).any():
            return None
        return sorted_out(differs, self._open_values(got))

    def _in_own_window(self, indices: Array) -> Array:
        spatial = self.case.input_shape[2:]
        inside: Array = (indices >= 0) & (indices < math.prod(spatial))
        cells = coordinates(np.where(inside, indices, 0), spatial)
        for axis, (cell, table) in enumerate(zip(cells, self.tables, strict=True)):
            first, stop, step = table.T[:3].reshape(3, -1, *(1,) * (len(spatial) - 1 - axis))
            inside &= (first <= cell) & (cell < stop) & ((cell - first) % step == 0)
        return inside

    def _right_choices(self, values: Array, indices: Array) -> Array:
        """Which indices name a maximum of their own window."""
        planes = self.x.reshape(*self.shape[:2], -1)
        in_plane = (indices >= 0) & (indices < planes.shape[2])
        chosen = np.where(in_plane, indices, 0).reshape(*self.shape[:2], -1)
        named = np.take_along_axis(planes, chosen, 2).reshape(self.shape)
        right: Array = self._in_own_window(indices) & same(named, self.winners)
        # Where the value is wrong, an index that agrees with it is no second fault.
        right |= in_plane & same(named, values) & ~same(values, self.winners)
        return right

    def wrong_indices(self, values: Array, got: Array) -> Mismatch | None:
        differs = got != self.indices
        if not differs.any():
            return None
        astray = differs & ~self.empty & ~self._right_choices(values, got)
        is_choice = self._in_own_window(got) | ((got < 0) & np.isnan(self.values))
        points = {point: mask & is_choice for point, mask in self._open_choices(values).items()}
        mismatch = sorted_out(astray, points) or Mismatch({}, {})
        names_cell = self.empty & (got >= 0)
        if self.dialect.empty_window_index == "open":
            mismatch.open[EMPTY_INDEX] = names_cell & (got < self.case.cells)
            names_cell &= got >= self.case.cells
        mismatch.wrong[EMPTY_INDEX] = names_cell
        return mismatch

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        if (close := self.is_near(got, *self.backward)).all():
            return None
        spatial = tuple(range(2, got.ndim))
        # The likely other choices first, for all planes at once: its own indices, and the last tie.
        others = [self.routed(self.last_maxima())]
        if indices is not None:
            right = self._right_choices(values, indices)
            others.append(self.routed(np.where(right, indices, self.indices)))
        if self.dialect.tied_gradient != "one":
            others.append(self.shared())
        for other in others:
            close |= self.is_near(got, *other).all(spatial, keepdims=True)
        return None if close.all() else self._unexplained(~close, values, got)

    def _unexplained(self, differs: Array, values: Array, got: Array) -> Mismatch:
        """Plane by plane, by a search among the ties."""
        points = self._open_choices(values)
        if self.dialect.nan_gradient == "open":
            points[NAN_GRADIENT] = np.isnan(self.values)
        # Such a window may give each of its cells up to its whole share, or NaN.
        free = np.logical_or.reduce([np.zeros(self.shape, bool), *points.values()])
        shares, rounding = self.spread(self.upstream * free)
        extra = np.where(shares > 0, shares + rounding, 0)
        opened = {point: np.zeros_like(differs) for point in (*points, UNDECIDED)}
        for plane in zip(*np.nonzero(differs.any(tuple(range(2, got.ndim)))), strict=True):
            ties = Ties(self, plane, values[plane], got[plane], free[plane], extra[plane])
            is_explained: bool | None = ties.some_split_explains()
            if is_explained and self._takes_one_cell(free[plane]):
                is_explained = ties.some_choice_explains()
            if is_explained is False:
                break  # One plane is enough to fail the case.
            reasons = [point for point, mask in points.items() if mask[plane].any()]
            for point in [UNDECIDED] if is_explained is None else reasons:
                opened[point][plane] = differs[plane]
            differs[plane] = False
        return Mismatch({"": differs}, opened)

    def _takes_one_cell(self, free: Array) -> bool:
        """Equal shares, where they are allowed, have been tried unless a window is free."""
        rule: str = self.dialect.tied_gradient
        return rule == "one" or (rule == "shared" and not free.any())
