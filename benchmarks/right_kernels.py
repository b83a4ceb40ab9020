"""Correct kernels that differ from one another as real ones may. None must be blamed."""

import numpy as np
from plain_pool import LpPool, PlainPool, QuantizedPool, TfliteStyle, Unpool, instead_of

from poolcheck import Unsupported

plain = PlainPool()
RIGHT = ["plain"]


def right(step, base=PlainPool):
    def register(function):
        RIGHT.append(function.__name__)
        return instead_of(step, function, base)

    return register


def _accumulator(case):
    return np.float64 if case.dtype == "float64" else np.float32


@right("total")
def sums_backwards(self, case, taps):
    return taps[..., ::-1].astype(_accumulator(case)).cumsum(2)[..., -1]


@right("average")
def multiplies_by_reciprocal(self, case, taps, windows):
    kind = _accumulator(case)
    return taps.astype(kind).sum(2) * (1 / self.divisor(case, windows).astype(kind))


@right("average")
def divides_each_tap(self, case, taps, windows):
    kind = _accumulator(case)
    return (taps.astype(kind) / self.divisor(case, windows).astype(kind)[:, None]).sum(2)


@right("pick")
def last_tie_wins(self, winners):
    return winners.shape[2] - 1 - winners[..., ::-1].argmax(2)


@right("pick")
def middle_tie_wins(self, winners):
    return (2 * winners.cumsum(2) > winners.sum(2, keepdims=True)).argmax(2)


@right("largest")
def maximum_skips_nan(self, taps):
    return np.fmax.reduce(taps, 2)


@right("planes")
def flushes_subnormals(self, case, x):
    planes = plain.planes(case, x)
    return np.where(abs(planes) < 2.0**-126, 0, planes) if case.dtype == "float32" else planes


@right("check")
def only_2d_float32_max(self, case):
    if (case.op, case.rank, case.dtype) != ("max", 2, "float32"):
        raise Unsupported
    plain.check(case)


@right("rounded", QuantizedPool)
def ties_away_from_zero(self, steps):
    return np.trunc(steps + np.copysign(0.5, steps))


@right("rescaled", QuantizedPool)
def reciprocal_of_31_bits(self, case, totals, divisors):
    """As TOSA does it: an integer multiplier, and a shift that rounds."""
    fraction, exponent = np.frexp(self.ratio(case) / divisors)
    shift = np.clip(31 - exponent.astype(np.int64), 1, 62)
    multiplier = np.rint(np.ldexp(fraction, np.minimum(exponent + shift, 31))).astype(np.int64)
    return (totals * multiplier + (1 << (shift - 1))) >> shift


tflite_style, ties_to_even = TfliteStyle(), QuantizedPool()
lp_in_float32, plain_unpool = LpPool(), Unpool()
RIGHT += ["tflite_style", "ties_to_even", "lp_in_float32", "plain_unpool"]
