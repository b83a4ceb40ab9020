"""Changed rules for the type in which a pool computes."""

from __future__ import annotations

import numpy as np

from poolcheck import inputs
from poolcheck.oracles.avg import Average
from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.reference import Reference
from poolcheck.oracles.rules.rule import Rule, amending
from poolcheck.oracles.unpool import Unpool


def _through_float32(reading: Reading) -> Reading:
    def amend(reference: Reference) -> None:
        narrow, own = inputs.RANGES["float32"], inputs.RANGES[reference.case.dtype]
        coarser = narrow.roundoff / (own.roundoff or 1)
        if reference.case.gradient:
            backward = reference.backward
            reference.backward = backward._replace(bound=backward.bound * coarser)
        if isinstance(reference, Average):
            reference.bound = reference.bound_if_summed_in(narrow)
        elif isinstance(reference, Lp):
            reference.case = reference.case.replace(dtype="float32")
            reference.take_root()
        else:
            rounded = inputs.widened(inputs.cast(reference.values, "float32"))
            reference.values = rounded.astype(reference.values.dtype)

    return (
        reading.amended(amend) if reading.case.dtype in ("float64", "int64", "int32") else reading
    )


def _narrow_accumulator(reading: Reading) -> Reading:
    def amend(reference: Average | Lp) -> None:
        narrow = inputs.RANGES[reference.case.dtype]
        if isinstance(reference, Lp):
            widening = 1 + (reference.taps + 3) * narrow.roundoff / min(reference.p, 1)
            spread = np.abs(reference.magnitudes ** (1 / reference.p)) * (widening - 1)
            reference.low, reference.high = reference.low - spread, reference.high + spread
            if reference.case.gradient:
                gradient, bound = reference.backward
                grown = bound + np.abs(gradient) * (widening.max(initial=1) - 1) * reference.p
                reference.backward = reference.backward._replace(bound=grown)
            return
        bound = reference.bound_if_summed_in(
            narrow._replace(smallest_normal=narrow.smallest_subnormal)
        )
        # A partial sum that overflows can end as anything.
        reference.bound = np.where(reference.magnitudes > narrow.highest, np.inf, bound)
        reference.magnitudes = np.where(reference.bound == np.inf, np.inf, reference.magnitudes)

    return reading.amended(amend) if reading.case.dtype in ("float16", "bfloat16") else reading


def _clamps(reference: Reference) -> None:
    if reference.x.dtype.kind == "f":
        limits = inputs.RANGES[reference.case.dtype]
        reference.values = np.clip(reference.values, limits.lowest, limits.highest)
        if isinstance(reference, Average):
            lost = np.isnan(reference.values) | reference.may_overflow()
            reference.values = np.where(lost, 0, reference.values)
            reference.bound = np.where(lost, np.inf, np.nan_to_num(reference.bound, posinf=1))


RULES = {
    "through-float32": Rule(
        "it computes in float32",
        (Max, Average, Lp, LpInfinity, Unpool),
        _through_float32,
        ("value", "gradient"),
        patchy=True,
    ),
    "narrow-accumulator": Rule(
        "the error is that of a sum kept in the input's 16-bit type",
        (Average, Lp),
        _narrow_accumulator,
        ("value", "gradient"),
        varies=True,
    ),
    "clamps-to-finite": Rule(
        "it clamps its answer to the finite range", (Max, Average), amending(_clamps), ("value",)
    ),
}
