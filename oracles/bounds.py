"""How far a right answer may lie from the exact one. docs/dialects.md derives these."""

from __future__ import annotations

import numpy as np

from poolcheck.arrays.inputs import RANGES, Range, cast
from poolcheck.result import Array

# With fewer, `roundings_of_exact_sum` is the tap count.
FEWEST_ZEROS_THAT_TIGHTEN = 21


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


def roundings_of_exact_sum(taps: Array, zeros: Array, summed_in: Range) -> Array:
    """What takes the place of the tap count in `average_bound`, where no sum of cells rounds.

    A kernel that sums and then divides rounds once, and one that divides each tap first rounds
    only at the cells that are not zero. But a running mean, such as m += (x - m) / k, rounds at
    every zero too. Most of those errors cancel, and three terms cover what is left. The first is
    for a random walk. The second is for the lean of m = (m * (k - 1) + x) * (1 / k), which loses up
    to a twelfth of a rounding a step. The third is for windows so long that 1 / k hardly changes,
    so that many steps in a row round the same way.
    """
    drift = 4 * np.sqrt(zeros) + zeros / 8 + taps * taps * summed_in.roundoff
    roundings: Array = taps - zeros + np.minimum(zeros, drift)
    return roundings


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
    if misread := abs(float(cast([p], dtype)[0]) / p - 1):
        # The powers may be taken with p rounded to the type. Weighted by its share of the sum,
        # a tap's logarithm lies within log(taps) / p of the answer's.
        spread = np.log(np.maximum(taps, 1)) / p
        low = low * np.exp(-misread * (_log_size(low) + spread))
        high = high * np.exp(misread * (_log_size(high) + spread))

    def margin(end: Array) -> Array:
        """A root is exp(log(sum) / p), so its error grows with the logarithm."""
        relative = 4 * output.roundoff + (output.roundoff + summing) * _log_size(end)
        widening: Array = np.abs(end) * relative + output.smallest_normal
        return widening

    return low - margin(low), high + margin(high), error


def lp_power_error(dtype: str, p: float, bases: Array) -> Array:
    """The relative error of bases^(p-1) or bases^(1-p), which is that of the exponent times a log.

    An exponent may be rounded to the type twice, as p or 1/p and again less 1, and the power may be
    taken as exp(log) in the accumulator.
    """
    rounded = 0 if p in (1, 2) else (max(p, 1) + abs(p - 1)) * RANGES[dtype].roundoff
    exponent = rounded + 2 * abs(p - 1) * accumulator(dtype).roundoff
    error: Array = np.expm1(exponent * _log_size(bases))
    return error


def lp_gradient_bound(
    dtype: str, p: float, x: Array, slopes: Array, shares: Array, error: Array, upstream: Array
) -> Array:
    """A cell's gradient is its slope x^(p-1) times its summed shares g * y^(1-p).

    `error` is that of the shares, and `upstream` is the sum of their g.
    """
    output, power = RANGES[dtype], lp_power_error(dtype, p, x)
    relative = power + (1 + power) * (12 + p) * output.roundoff
    underflow = upstream * (accumulator(dtype).smallest_normal + output.smallest_subnormal)
    bound: Array = np.abs(slopes) * (error + (shares + error) * relative)
    return bound + underflow + output.smallest_normal


def _log_size(values: Array) -> Array:
    sizes: Array = np.abs(np.log(np.where(values == 0, 1, np.abs(values))))
    return sizes
