"""Changed rules for Lp pools."""

from __future__ import annotations

import math

import numpy as np

from poolcheck.oracles.lp import NO_REAL_ROOT, Lp, LpInfinity
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.reference import EMPTY
from poolcheck.oracles.rules.rule import Rule, amending, under
from poolcheck.result import Array


def _keeps_sign(reading: Reading) -> Reading:
    if reading.case.p == math.inf:
        return under(lp_infinity="signed")(reading)
    if reading.dialect.lp_sign == "signed":
        return reading
    # Left open, a window without a real root would let the rule explain any answer there.
    return under(lp_sign="signed")(reading).amended(lambda lp: lp.points.pop(NO_REAL_ROOT, None))


def _scaled(reference: Lp, factor: Array) -> None:
    reference.weights = np.where(reference.taps == 0, 1, factor)
    reference.totals = reference.totals * reference.weights
    reference.magnitudes = reference.magnitudes * reference.weights
    reference.take_root()


def _no_root(reference: Lp) -> None:
    if reference.case.gradient:
        share = reference.p * reference.upstream
        reference.backward = reference.passed_back(share, 0 * share)
    p, reference.p = reference.p, 1
    reference.take_root()
    reference.p = p


def _nan_as_padding(reference: Lp) -> None:
    if (hidden := np.isnan(reference.x)).any():
        kernel = math.prod(reference.case.kernel or reference.case.input_shape[2:])
        reference.x = np.where(hidden, 0, reference.x)
        reference.compute()
        _scaled(reference, kernel / (kernel - reference.sums(hidden)[0]))
        reference.points[EMPTY] = reference.sums(hidden)[0] == reference.taps


RULES = {
    "lp-skips-nan": Rule(
        "it skips NaN, and scales the sum up to the whole window",
        (Lp,),
        amending(_nan_as_padding),
        one_with="skips-nan",
    ),
    "lp-keeps-sign": Rule(
        "it takes no absolute value",
        (Lp, LpInfinity),
        _keeps_sign,
        convention={"lp_sign": "signed", "lp_infinity": "signed"},
    ),
    "lp-takes-absolute": Rule(
        "it takes the absolute value",
        (Lp, LpInfinity),
        under(lp_sign="absolute", lp_infinity="absolute"),
        convention={"lp_sign": "absolute", "lp_infinity": "absolute"},
    ),
    "lp-scales-to-kernel": Rule(
        "it scales the sum of a clipped window up to the whole kernel",
        (Lp,),
        amending(lambda reference: _scaled(reference, reference.kernel_cells / reference.taps)),
    ),
    "lp-averages": Rule(
        "it averages the powers where it should sum them",
        (Lp,),
        amending(lambda reference: _scaled(reference, 1 / reference.taps)),
    ),
    "lp-no-root": Rule("it leaves out the p-th root", (Lp,), amending(_no_root)),
}
