"""The oracles of the Lp pools: the p-th root of the sum of a window's p-th powers.

For p = 2 the window [3 -4] gives 5. A root magnifies or shrinks the error of the sum, so the oracle
works out the least and the greatest right answer, and not one bound. Libraries disagree on whether
to take absolute values first: for p = 1 the same window gives 7 in ONNX and -1 in torch. The
dialect's `lp_sign` says which. docs/tolerance.md has the bounds.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles import bounds
from poolcheck.oracles.max import Max
from poolcheck.oracles.reference import (
    EMPTY,
    OVERFLOW,
    SUBNORMAL,
    Backward,
    Mismatch,
    Reference,
    is_filler,
    same,
    sorted_out,
)
from poolcheck.result import Array

NO_REAL_ROOT = "an Lp pool of negative cells, where no absolute value is taken"
NO_DERIVATIVE = "the gradient of an Lp pool at a kink, or beyond the normal range"


class Lp(Reference):
    bound: Array
    own_rounding = 2.0**-51  # numpy's power is not the same to the last bit with AVX-512.
    weights: Array | float = 1.0  # Of each window's sum. Only a changed rule has others.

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
        self.values = totals if p == 1 else totals ** (1 / p)
        self.low, self.high, error = bounds.lp_interval(
            self.case.dtype, p, totals, self.magnitudes, self.taps, self.kernel_cells
        )
        self.bound = (self.high - self.low) / 2
        large = np.fmax(self.magnitudes, np.where(np.isfinite(totals), self.high, 0))
        self.points = {
            EMPTY: self.taps == 0,
            OVERFLOW: self.overflows | (large > limits.highest / 2),
        }
        if p < 1:  # A subnormal's power is then a normal number, which the bound does not cover.
            self.points[SUBNORMAL] = self.windows_with(self.is_subnormal(self.x) & (self.x != 0))
        if self.signed and p != 1:
            doubtful = (totals < error) | bool(p % 1)
            self.points[NO_REAL_ROOT] = doubtful & self.windows_with(self.x < 0) & bool(p % 2)

    @property
    def kernel_cells(self) -> int:
        return math.prod(self.case.kernel or self.case.input_shape[2:])

    def unclamped_centre(self) -> Array:
        return np.where(np.isfinite(self.bound), self.low + self.bound, self.values)

    def open_elements(self) -> Array:
        mask: Array = np.logical_or.reduce(list(self.points.values()))
        return mask

    def wrong_values(self, got: Array) -> Mismatch | None:
        inside = (self.low <= got) & (got <= self.high) & np.isfinite(self.values)
        if (right := inside | same(got, self.values)).all():
            return None
        # An open value is not finite, or at most the norm of the cells' absolute values.
        total, sizes, taps = self.sums(np.abs(self.x) ** self.p)
        norm = bounds.lp_interval(self.case.dtype, self.p, total, sizes, taps, self.kernel_cells)[1]
        is_possible = ~np.isfinite(got) | ~(np.abs(got) > norm)
        points = {point: mask & is_possible for point, mask in self.points.items()}
        points[OVERFLOW] &= ~np.isfinite(got) | ~np.isfinite(norm)
        points[EMPTY] &= is_filler(self.case, got)
        return sorted_out(~right, points)

    @cached_property
    @np.errstate(all="ignore")
    def backward(self) -> Backward:
        """Cell x of a window with answer y receives g * x^(p-1) * y^(1-p)."""
        smooth = self._smooth_windows
        share, *ends = (
            np.where(smooth, self._share(y), 0) for y in (self.values, self.low, self.high)
        )
        error = np.maximum(*(np.abs(end - share) for end in ends))
        power = bounds.lp_power_error(self.case.dtype, self.p, np.where(smooth, self.values, 1))
        return self.passed_back(share, error + (share + error) * power)

    def passed_back(self, share: Array, error: Array) -> Backward:
        """The gradient, if each window hands its cells this share, to multiply by their slopes."""
        slopes = np.where(np.isfinite(self._slopes), self._slopes, 0)
        total, rounding = self.spread(share)
        upstream = self.spread(self.upstream).gradient
        x, error = np.where(slopes == 0, 1, self.x), self.spread(error).gradient + rounding
        bound = bounds.lp_gradient_bound(self.case.dtype, self.p, x, slopes, total, error, upstream)
        return Backward(slopes * total, bound)

    def _share(self, y: Array) -> Array:
        upstream = self.upstream
        share: Array = upstream * self.weights * np.abs(y) ** (1 - self.p)
        return share

    @cached_property
    def _slopes(self) -> Array:
        slopes: Array = self.cells ** (self.p - 1) * (1 if self.signed else np.sign(self.x))
        return slopes

    @property
    def _smooth_windows(self) -> Array:
        smooth: Array = ~self._rough_windows & (self.totals != 0)
        return smooth

    @cached_property
    def _rough_windows(self) -> Array:
        """Those whose share is undefined, or may leave the type's normal range on its way."""
        y, limits = np.abs(self.values), inputs.RANGES[self.case.dtype]
        rough = self.open_elements() | ((self.low <= 0) & (self.high >= 0))
        rough |= ~(_is_normal(y, limits) & _is_normal(y ** (1 - self.p), limits))
        # A sum that is taken as an average times the kernel's size scales the share up by that.
        rough |= self._share(y) * self.kernel_cells / min(self.p, 1) > limits.highest / 2
        zeros = ~self.windows_with(self.x != 0)
        return np.where(zeros, self.dialect.lp_zero_gradient == "open", rough)

    @np.errstate(all="ignore")
    def open_gradient(self) -> Array:
        """The input cells whose gradient is undefined, or may leave the type's normal range."""
        p, limits, sizes = self.p, inputs.RANGES[self.case.dtype], np.abs(self.x)
        slopes = np.abs(self._slopes)
        tame = _is_normal(sizes, limits) & _is_normal(slopes, limits)
        shares = self.spread(np.where(self._smooth_windows, self._share(self.values), 0)).gradient
        tame &= np.maximum(shares, 1) * np.maximum(slopes, 1) * max(p, 1 / p) < limits.highest / 2
        if p < 2 and p != 1:  # As (x / y)^(p-1), an underflow in the quotient would show.
            largest = np.where(self._rough_windows, 0, np.abs(self.values))
            spatial = tuple(range(2, sizes.ndim))
            tame &= sizes > largest.max(spatial, keepdims=True, initial=0) * limits.smallest_normal
        rough: Array = (~tame & (self.x != 0)) | (self.spread(self._rough_windows).gradient > 0)
        if p < 1 or (p == 1 and not self.signed):  # A kink, or an infinite slope.
            rough |= (self.x == 0) & (self.spread(self.magnitudes > 0).gradient > 0)
        return rough

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        if (close := self.is_near(got, *self.backward)).all():
            return None
        is_open = self.open_gradient()
        if self.p >= 1:  # A cell of 0 may get 0/0, or a subgradient: no more than its windows got.
            upstream, bound = self.spread(self.upstream)
            is_open &= (self.x != 0) | ~np.isfinite(got) | (np.abs(got) <= upstream + bound)
        return sorted_out(~close, {NO_DERIVATIVE: is_open})


def _is_normal(sizes: Array, limits: inputs.Range) -> Array:
    """With room to spare, and so that the reciprocal is normal too."""
    inside: Array = (sizes > limits.smallest_normal * 4) & (sizes < limits.highest / 4)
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
        kink = (self.x == 0) & (self.dialect.lp_infinity == "absolute")
        return Backward(np.where(kink, 0, gradient * self.signs), bound)

    def _open_values(self, got: Array) -> dict[str, Array]:
        return super()._open_values(got) | {EMPTY: self.empty & is_filler(self.case, got)}

    def wrong_gradient(self, values: Array, indices: Array | None, got: Array) -> Mismatch | None:
        if self.is_near(got, *self.backward).all():
            return None
        unsigned = Max(self.case, self.tables, self.dialect)
        unsigned.x, unsigned.values, unsigned.indices = self.x, self.values, self.indices
        unsigned.empty = self.empty
        if not (mismatch := unsigned.wrong_gradient(values, None, got * self.signs)):
            return None
        rest = sorted_out(mismatch.wrong[""], {NO_DERIVATIVE: self.open_gradient()})
        return Mismatch(rest.wrong, mismatch.open | rest.open) if rest else mismatch

    def open_gradient(self) -> Array:
        """Each plane with a maximum at which the absolute value has no derivative."""
        kinked = ((self.values == 0) | ~np.isfinite(self.values)) & ~self.empty
        spatial = tuple(range(2, self.x.ndim))
        return np.broadcast_to(kinked.any(spatial, keepdims=True), self.x.shape)
