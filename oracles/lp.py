"""The oracles of the Lp pools. docs/dialects.md derives the bounds."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from poolcheck import inputs
from poolcheck.oracles import bounds
from poolcheck.oracles.max import Max
from poolcheck.oracles.reference import (
    EMPTY,
    OVERFLOW,
    Backward,
    Mismatch,
    Reference,
    same,
    sorted_out,
)
from poolcheck.result import Array

NO_REAL_ROOT = "an Lp pool of negative cells, where no absolute value is taken"
NO_DERIVATIVE = "the gradient of an Lp pool where it has no finite one"


class Lp(Reference):
    bound: Array

    def compute(self) -> None:
        assert self.case.p is not None
        self.p, self.signed = self.case.p, self.dialect.lp_sign == "signed"
        self.cells = self.x if self.signed else np.abs(self.x)
        powers = self.cells**self.p
        self.totals, self.magnitudes, self.taps = self.sums(powers)
        self.overflows = self.windows_with(np.isinf(powers) & np.isfinite(self.x))
        self.take_root()

    def take_root(self) -> None:
        p, totals, limits = self.p, self.totals, inputs.RANGES[self.case.dtype]
        kernel = np.prod(self.case.kernel or self.case.input_shape[2:])
        self.values = totals if p == 1 else totals ** (1 / p)
        self.low, self.high, error = bounds.lp_interval(
            self.case.dtype, p, totals, self.magnitudes, self.taps, kernel
        )
        self.bound = (self.high - self.low) / 2
        large = np.fmax(self.magnitudes, np.where(np.isfinite(totals), self.high, 0))
        self.points = {
            EMPTY: self.taps == 0,
            OVERFLOW: self.overflows | (large > limits.highest / 2),
        }
        if self.signed and p != 1:
            doubtful = (totals < error) | bool(p % 1)
            self.points[NO_REAL_ROOT] = doubtful & self.windows_with(self.x < 0) & bool(p % 2)

    @property
    def centre(self) -> Array:
        return np.where(np.isfinite(self.bound), self.low + self.bound, self.values)

    def open_elements(self) -> Array:
        mask: Array = np.logical_or.reduce(list(self.points.values()))
        return mask

    def wrong_values(self, got: Array) -> Mismatch | None:
        inside = (self.low <= got) & (got <= self.high) & np.isfinite(self.values)
        return sorted_out(~(inside | same(got, self.values)), self.points)

    @cached_property
    def backward(self) -> Backward:
        """Cell x of a window with answer y receives g * x^(p-1) * y^(1-p)."""
        p, upstream = self.p, inputs.upstream_gradient(self.shape)
        with np.errstate(all="ignore"):
            smooth = ~self._rough_windows & (self.totals != 0)
            share, *ends = (
                np.where(smooth, upstream * np.abs(y) ** (1 - p), 0)
                for y in (self.values, self.low, self.high)
            )
            error = np.maximum(*(np.abs(end - share) for end in ends))
            slopes = self.cells ** (p - 1) * (1 if self.signed else np.sign(self.x))
            slopes = np.where(np.isfinite(slopes), slopes, 0)
            total, rounding = self.spread(share)
            gradient = slopes * total
            bound = bounds.lp_gradient_bound(
                self.case.dtype, p, slopes, total, self.spread(error).gradient + rounding
            )
        return Backward(gradient, bound)

    @cached_property
    def _rough_windows(self) -> Array:
        """Those where a term of the gradient is undefined, or leaves the type's normal range."""
        limits = inputs.RANGES[self.case.dtype]
        sizes = np.abs(self.x)
        terms = sizes, sizes**self.p, sizes ** (self.p - 1)
        tame = np.logical_and.reduce([_is_well_inside(term, limits) for term in terms])
        share = np.abs(self.values) ** (1 - self.p)
        rough = self.open_elements() | self.windows_with(~tame & (self.x != 0))
        rough |= ~(_is_well_inside(share, limits) & _is_well_inside(np.abs(self.values), limits))
        rough |= (self.low <= 0) & (self.high >= 0)
        zeros = ~self.windows_with(self.x != 0)
        return np.where(zeros, self.dialect.lp_zero_gradient == "open", rough)

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        if (close := self.is_near(got, *self.backward)).all():
            return None
        rough = self.spread(self._rough_windows).gradient > 0
        if self.p < 1 or (self.p == 1 and not self.signed):  # A kink, or an infinite slope.
            rough |= (self.x == 0) & (self.spread(self.magnitudes > 0).gradient > 0)
        return sorted_out(~close, {NO_DERIVATIVE: rough})


def _is_well_inside(sizes: Array, limits: inputs.Range) -> Array:
    """With room for the upstream gradient and the window's size, which may multiply it."""
    inside: Array = (sizes > limits.smallest_normal * 4) & (sizes < limits.highest / 4096)
    return inside


class LpInfinity(Max):
    """A maximum, of absolute values unless the dialect says otherwise."""

    def compute(self) -> None:
        self.signs = np.ones_like(self.x)
        if self.dialect.lp_infinity == "absolute":
            self.signs, self.x = np.where(self.x < 0, -1.0, 1.0), np.abs(self.x)
        super().compute()

    def routed(self, indices: Array) -> Backward:
        gradient, bound = super().routed(indices)
        return Backward(gradient * self.signs, bound)

    def _open_values(self, got: Array) -> dict[str, Array]:
        return super()._open_values(got) | {EMPTY: self.empty}

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        if self.is_near(got, *self.backward).all():
            return None
        unsigned = Max(self.case, self.tables, self.dialect)
        unsigned.x, unsigned.values, unsigned.indices = self.x, self.values, self.indices
        unsigned.empty = self.empty
        if not (mismatch := unsigned.wrong_gradient(values, None, got * self.signs)):
            return None
        spatial = tuple(range(2, got.ndim))
        kinked = ((self.values == 0) | ~np.isfinite(self.values)) & ~self.empty
        points = {NO_DERIVATIVE: np.broadcast_to(kinked.any(spatial, keepdims=True), got.shape)}
        rest = sorted_out(mismatch.wrong[""], points) or Mismatch({}, {})
        return Mismatch(rest.wrong, mismatch.open | rest.open)
