"""Changed rules for Lp pools."""

from __future__ import annotations

import math

import numpy as np

from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.rules.rule import Rule, amending, under


def _scaled(reference: Lp, factor: object) -> None:
    if reference.case.gradient:  # The values show the rule; their gradient need only be finite.
        reference.backward = reference.backward._replace(bound=np.full(reference.x.shape, np.inf))
    factor = np.nan_to_num(np.asarray(factor, float), posinf=1)
    reference.totals, reference.magnitudes = (
        reference.totals * factor,
        reference.magnitudes * factor,
    )
    reference.take_root()


def _as_if_full(reference: Lp) -> None:
    kernel = math.prod(reference.case.kernel or reference.case.input_shape[2:])
    if (reference.taps != kernel).any():
        _scaled(reference, kernel / reference.taps)


def _no_root(reference: Lp) -> None:
    _scaled(reference, 1)
    reference.p = 1
    reference.take_root()


RULES = {
    "lp-keeps-sign": Rule(
        "it takes no absolute value",
        (Lp, LpInfinity),
        lambda r: under(**{"lp_infinity" if r.case.p == math.inf else "lp_sign": "signed"})(r),
        convention={"lp_sign": "signed", "lp_infinity": "signed"},
    ),
    "lp-takes-absolute": Rule(
        "it takes the absolute value",
        (Lp, LpInfinity),
        under(lp_sign="absolute", lp_infinity="absolute"),
        convention={"lp_sign": "absolute", "lp_infinity": "absolute"},
    ),
    "lp-scales-to-kernel": Rule(
        "it scales the sum of a clipped window up to the whole kernel", (Lp,), amending(_as_if_full)
    ),
    "lp-averages": Rule(
        "it averages the powers where it should sum them",
        (Lp,),
        amending(lambda reference: _scaled(reference, 1 / reference.taps)),
    ),
    "lp-no-root": Rule("it leaves out the p-th root", (Lp,), amending(_no_root)),
}
