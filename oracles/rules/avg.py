"""Changed rules for what an average divides by, and how it sums."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles import windows
from poolcheck.oracles.avg import Average
from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.quantized import QuantizedAverage
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.reference import Reference
from poolcheck.oracles.rules.rule import Rule, amending, before_judging
from poolcheck.result import Array

_AVERAGES = (Average, QuantizedAverage)


def _divided(by: int, when: Callable[[Reading], bool]) -> Callable[[Reading], Reading]:
    return lambda reading: reading._replace(divided_by=by) if when(reading) else reading


def _without_override(reading: Reading) -> Reading:
    if reading.case.divisor_override is None:
        return reading
    return reading._replace(case=reading.case.replace(divisor_override=None))


def _rescaled_override(reading: Reading) -> Reading:
    def rescale(reference: Average) -> None:
        factor = math.prod(reference.case.kernel) / (reading.case.divisor_override or 1)
        reference.divisors = reference.divisors / factor
        scaled = np.abs(reference.values) * math.prod(reference.case.kernel)
        overflows = scaled >= inputs.RANGES[reference.case.dtype].highest
        reference.values = reference.values * factor
        reference.bound = np.where(overflows, np.inf, reference.bound * 4 * abs(factor))

    plain = _without_override(reading)
    return reading if plain is reading else plain.amended(rescale)


def _allow_start_value(reference: Max, hidden: Array, got: Array) -> None:
    """A maximum that sees no cell returns what it started from, which may be finite."""
    lowest = inputs.RANGES[reference.case.dtype].lowest
    unset = reference.windows_with(hidden) & (reference.values == -np.inf) & (got == lowest)
    reference.values = np.where(unset, got, reference.values)


def _skips(unseen: Callable[[Array], Array]) -> Callable[[Reading], Reading]:
    def amend(reference: Reference) -> None:
        x, hidden = reference.x, unseen(reference.x)
        if not hidden.any():
            return
        if isinstance(reference, Max):
            reference.values, reference.indices = reference.maxima(np.where(hidden, -np.inf, x))
            before_judging(reference, partial(_allow_start_value, reference, hidden))
        elif isinstance(reference, Lp):
            reference.x = np.where(hidden, 0, x)
            reference.compute()
        elif isinstance(reference, Average):
            if not reference.case.count_include_pad:
                reference.divisors = reference.divisors - reference.sums(hidden)[0]
            reference.values = reference.sums(np.where(hidden, 0, x))[0] / reference.divisors
            reference.bound = reference.bound_if_summed_in(inputs.RANGES[reference.case.dtype])

    return amending(amend)


RULES = {
    "divisor-begin-pad": Rule(
        "the divisor takes the end pad to be as wide as the begin pad",
        _AVERAGES,
        lambda r: r.with_axes(lambda a: a._replace(end=a.begin)) if r.case.count_include_pad else r,
    ),
    "counts-overhang": Rule(
        "the divisor counts overhang",
        _AVERAGES,
        _divided(windows.ALL_TAPS, lambda r: r.case.count_include_pad),
        convention={"overhang": "counted"},
    ),
    "omits-overhang": Rule(
        "the divisor leaves out overhang",
        _AVERAGES,
        _divided(windows.PADDED_TAPS, lambda r: r.case.count_include_pad),
        convention={"overhang": "ignored"},
    ),
    "counts-pads": Rule(
        "the divisor counts padding although count_include_pad is off",
        _AVERAGES,
        _divided(windows.PADDED_TAPS, lambda r: r.divided_by == windows.INPUT_TAPS),
    ),
    "whole-kernel": Rule(
        "the divisor is always the whole kernel",
        _AVERAGES,
        _divided(windows.ALL_TAPS, lambda r: True),
    ),
    "omits-pads": Rule(
        "the divisor leaves out padding although count_include_pad is on",
        _AVERAGES,
        _divided(windows.INPUT_TAPS, lambda r: True),
    ),
    "ignores-override": Rule("it ignores divisor_override", _AVERAGES, _without_override),
    "rescales-override": Rule(
        "it applies divisor_override by scaling the ordinary average by the whole kernel",
        (Average,),
        _rescaled_override,
    ),
    "skips-nan": Rule("it skips NaN", (Max, Average, Lp, LpInfinity), _skips(np.isnan)),
    "skips-non-finite": Rule(
        "it skips NaN and infinities", (Average,), _skips(lambda x: ~np.isfinite(x))
    ),
}
