"""The oracles of the quantised pools.

A stored integer x stands for the real value scale * (x - zero_point). The oracle pools the real
values exactly, and expresses the result in steps of the output's scale. A right kernel gives the
nearest step. At equal scales the mean of 2 and 3 is 2.5, so both 2 and 3 pass, unless the dialect
names one way to round. A kernel may work in float32, so the same holds very near such a half.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles.avg import Average
from poolcheck.oracles.max import Max
from poolcheck.oracles.reference import EMPTY, Mismatch, Reference, is_filler, sorted_out
from poolcheck.result import Array

_ROUNDOFF = 2.0**-24
_LOWEST = inputs.RANGES["float64"].lowest  # In place of an empty maximum's -inf.
# By the dialect's `quantized_ties`, how the stored value is rounded.
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "even": np.rint,
    "away": lambda exact: np.copysign(np.floor(np.abs(exact) + 0.5), exact),
    "up": lambda exact: np.floor(exact + 0.5),
}


class Quantized(Reference):
    """`exact` is the answer in output steps, neither rounded nor clamped."""

    bound: Array
    low: Array
    high: Array
    unanswered: Array  # The windows whose value is open.

    def requantize(self, steps: Array, sizes: Array, taps: Array | int) -> None:
        """`steps` is the answer in input steps from the zero point; `sizes` is that of |x - z|."""
        assert self.case.quantization
        scale, _, output_scale, zero = self.case.quantization
        self.ratio = float(np.float32(scale)) / float(np.float32(output_scale))
        self.steps = steps
        self.slack = ((taps + 5) * self.ratio * sizes + self.levels) * _ROUNDOFF
        self.allow(np.maximum(steps * self.ratio, _LOWEST) + zero)

    @property
    def levels(self) -> int:
        """How many values the type has."""
        limits = inputs.RANGES[self.case.dtype]
        return int(limits.highest - limits.lowest) + 1

    @property
    def is_bit_exact(self) -> bool:
        """With nothing to rescale, the mean is a ratio of integers, and has one rounding."""
        assert self.case.quantization
        _, zero, _, output_zero = self.case.quantization
        return self.dialect.quantized_ties != "open" and self.ratio == 1 and zero == output_zero

    def allow(self, exact: Array) -> None:
        limits = inputs.RANGES[self.case.dtype]
        reach = 0.5 + self.slack + self.dialect.quantized_steps
        self.exact = exact
        if self.is_bit_exact:
            exact = ROUNDINGS[self.dialect.quantized_ties](exact)
            reach = self.dialect.quantized_steps
        # Clamped last, or a missing saturation would pass.
        ends = np.array([np.rint(exact), np.ceil(exact - reach), np.floor(exact + reach)])
        ends = np.minimum(np.maximum(ends, limits.lowest), limits.highest)  # np.clip is slower.
        self.values, self.low, self.high = ends.astype(np.int64)
        self.bound = (self.high - self.low) / 2

    def unclamped_centre(self) -> Array:
        return self.low + self.bound

    def open_elements(self) -> Array:
        return self.unanswered

    def wrong_values(self, got: Array) -> Mismatch | None:
        if (right := (self.low <= got) & (got <= self.high)).all():
            return None
        return sorted_out(~right, {EMPTY: self.unanswered & is_filler(self.case, got)})


class QuantizedMax(Quantized, Max):
    def compute(self) -> None:
        assert self.case.quantization
        self._winners, self.indices = self.maxima(self.x)
        self.empty = self.indices < 0
        self.unanswered = self.empty & (self.dialect.empty_max == "open")
        self.choose(self._winners)

    def choose(self, winners: Array) -> None:
        assert self.case.quantization
        steps = np.where(self.empty, -np.inf, winners - self.case.quantization.zero_point)
        self.requantize(steps, np.where(self.empty, 0, np.abs(steps)), 1)

    @property
    def winners(self) -> Array:
        return self._winners


class QuantizedAverage(Quantized, Average):
    def compute(self) -> None:
        assert self.case.quantization
        self.totals, self.magnitudes, self.taps = self.sums(
            self.x - self.case.quantization.zero_point
        )
        self.unanswered = self.taps == 0
        self.divide(self.totals)

    def divide(self, totals: Array) -> None:
        divisors = np.where(self.divisors == 0, 1, self.divisors)
        self.requantize(totals / divisors, self.magnitudes / np.abs(divisors), self.taps)
