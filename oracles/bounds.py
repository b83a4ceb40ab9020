"""How far a right answer may lie from the exact one. docs/dialects.md derives these."""

from __future__ import annotations

import numpy as np

from poolcheck.inputs import RANGES, Range
from poolcheck.result import Array


def accumulator(dtype: str) -> Range:
    return RANGES["float64" if dtype == "float64" else "float32"]


def average_bound(
    dtype: str, values: Array, magnitudes: Array, taps: Array, divisors: Array, summed_in: Range
) -> Array:
    summing = (taps + 3) * summed_in.roundoff * magnitudes / np.abs(divisors)
    summing += (taps + 1) * summed_in.smallest_normal
    output = RANGES[dtype]
    size = np.maximum(np.abs(values) + summing, output.smallest_normal)
    bound: Array = summing + output.roundoff * size
    return bound


def gradient_bound(dtype: str, magnitudes: Array, shares: Array) -> Array:
    output, tiny = RANGES[dtype], accumulator(dtype).smallest_normal
    rounding = (shares + 3) * output.roundoff * magnitudes
    bound: Array = rounding + (shares + 1) * tiny + shares * output.smallest_subnormal
    return bound


def lp_interval(
    dtype: str, p: float, totals: Array, magnitudes: Array, taps: Array, kernel_cells: float
) -> tuple[Array, Array, Array]:
    """The least and the greatest right answer, and the error of the sum of powers."""
    output, summing = RANGES[dtype], (taps + 3) * accumulator(dtype).roundoff
    error = (summing + 4 * output.roundoff) * magnitudes + 2 * kernel_cells * output.smallest_normal
    low, high = totals - error, totals + error
    if p != 1:
        low, high = np.maximum(low, 0) ** (1 / p), high ** (1 / p)

    def margin(end: Array) -> Array:
        """A root is exp(log(sum) / p), so its error grows with the logarithm."""
        logarithm = np.abs(np.log(np.where(end == 0, 1, np.abs(end))))
        relative = 4 * output.roundoff + (output.roundoff + summing) * logarithm
        widening: Array = np.abs(end) * relative + output.smallest_normal
        return widening

    return low - margin(low), high + margin(high), error


def lp_gradient_bound(dtype: str, p: float, slopes: Array, shares: Array, error: Array) -> Array:
    """A cell's gradient is its slope x^(p-1) times the shares g * y^(1-p), which err by `error`."""
    output = RANGES[dtype]
    logarithms = sum(np.abs(np.log(np.where(a == 0, 1, np.abs(a)))) for a in (slopes, shares))
    powers = (12 + (2 + p) * logarithms) * output.roundoff * np.abs(shares)
    bound: Array = np.abs(slopes) * (error + powers) + output.smallest_normal
    return bound
