"""The oracle of the average pools.

A right average may differ from the exact one by a rounding for each tap. From 4,096 taps that is as
much as dividing by n + 1 in float32 changes it. So where the cells are small whole numbers, whose
sums do not round, the bound counts the zeros among them for far less: a 64x64 window with twelve
other cells is allowed about 780 roundings, and not 4,099.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.limits import MAX_ARGUMENT
from poolcheck.oracles import bounds
from poolcheck.oracles.reference import (
    EMPTY,
    OVERFLOW,
    SUBNORMAL,
    Backward,
    Mismatch,
    Reference,
    is_filler,
    sorted_out,
)
from poolcheck.result import Array

DRIFT = "an average that drifts by more than 0.1%, as a long float sum may"
_HEADROOM = 2.0**32  # More than any window has taps.
_NOTABLE = 1e-3


class Average(Reference):
    bound: Array
    _is_tightened = False

    def compute(self) -> None:
        totals, self.magnitudes, self.taps = self.sums(self.x)
        self.values = totals / self.divisors
        self.bound = self.bound_if_summed_in(bounds.accumulator(self.case.dtype))
        self._tighten_bound()
        if self.case.dtype == "float64" and (lost := np.isinf(self.magnitudes)).any():
            totals, magnitudes, _ = self.sums(self.x / _HEADROOM)
            values, summed_in = totals / self.divisors, inputs.RANGES["float64"]
            bound = bounds.average_bound(
                "float64", values, magnitudes, self.taps, self.divisors, summed_in
            )
            self.values = np.where(lost, values * _HEADROOM, self.values)
            self.bound = np.where(lost, bound * _HEADROOM, self.bound)

    def _tighten_bound(self) -> None:
        """Where a plane's sums are exact, which then holds for its prefix sums as well."""
        fewest, summed_in = bounds.FEWEST_ZEROS_THAT_TIGHTEN, bounds.accumulator(self.case.dtype)
        if self.x.size - np.count_nonzero(self.x) < fewest or self.taps.max(initial=0) < fewest:
            return
        spatial = tuple(range(2, self.x.ndim))
        is_exact = (np.rint(self.x) == self.x).all(spatial, keepdims=True)
        is_exact &= np.abs(self.x).sum(spatial, keepdims=True) * summed_in.roundoff <= 1
        zeros = self.sums(self.x == 0)[0] * is_exact
        roundings = bounds.roundings_of_exact_sum(self.taps, zeros, summed_in)
        parts = self.values, self.magnitudes, roundings, self.divisors
        self._loose, self._is_tightened = self.bound, True
        self._tight = self.bound = bounds.average_bound(self.case.dtype, *parts, summed_in)

    @property
    def loose_bound(self) -> Array:
        """With a rounding for every tap. Pins of formats 2 and 3 measure errors in this."""
        if not self._is_tightened:
            return self.bound
        return np.where(self.bound == self._tight, self._loose, self.bound)  # A clamp cuts both.

    def bound_if_summed_in(self, accumulator: inputs.Range) -> Array:
        parts = self.values, self.magnitudes, self.taps, self.divisors
        return bounds.average_bound(self.case.dtype, *parts, accumulator)

    @cached_property
    def divisors(self) -> Array:
        if self.case.divisor_override is not None:
            return np.full(self.pooled_shape[2:], self.case.divisor_override)
        product: Array = self.tables[0][:, 3]
        if math.prod(self.case.kernel) > MAX_ARGUMENT:
            product = product.astype(float)
        for table in self.tables[1:]:
            product = product[..., None] * table[:, 3]
        return product

    @cached_property
    def backward(self) -> Backward:
        with np.errstate(divide="ignore"):
            return self.spread(self.upstream / self.divisors)

    def may_overflow(self) -> Array:
        return (self.taps > 1) & (self.magnitudes > bounds.accumulator(self.case.dtype).highest / 2)

    def open_elements(self) -> Array:
        tiny = self.windows_with(self.is_subnormal(self.x) & (self.x != 0))
        mask: Array = tiny | (self.taps == 0) | self.may_overflow()
        return mask

    def wrong_values(self, got: Array) -> Mismatch | None:
        want, x = self.values, self.x
        if (close := self.is_near(got, want, self.bound)).all():
            return self._drift(got)
        flushed = self.sums(np.where(self.is_subnormal(x), 0, x))[0] / self.divisors
        to_zero = (got == 0) & (self.is_subnormal(want) | self.is_subnormal(flushed))
        points = {
            EMPTY: (self.taps == 0) & is_filler(self.case, got),
            # A sum that has overflowed never comes back to a finite number.
            OVERFLOW: self.may_overflow() & ~np.isfinite(got) & ~self.windows_with(x != x),
            SUBNORMAL: (np.abs(got - flushed) < self.bound) | to_zero,
        }
        return sorted_out(~close, points)

    def detail(self, point: str, got: Array, mask: Array) -> str:
        if point != DRIFT:
            return ""
        share = np.abs((got - self.values) * self.divisors) / self.magnitudes
        return f"off by up to {share[mask].max():.2%} of the cells' mean size"

    def _drift(self, got: Array) -> Mismatch | None:
        roundoff = inputs.RANGES[self.case.dtype].roundoff
        if roundoff > 1e-6 or self.x.size * roundoff < _NOTABLE:
            return None
        notable = _NOTABLE * self.magnitudes / np.abs(self.divisors)
        drifts = (np.abs(got - self.values) > notable) & (self.taps * roundoff >= _NOTABLE)
        drifts &= np.isfinite(got) & ~self.is_subnormal(self.values)
        return sorted_out(drifts, {DRIFT: drifts})
