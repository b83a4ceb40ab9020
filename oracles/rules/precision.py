"""Changed rules for the type in which a pool computes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles.avg import Average
from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.reference import Reference
from poolcheck.oracles.rules.rule import Rule, amending, before_judging
from poolcheck.oracles.unpool import Unpool
from poolcheck.result import Array

_FLOAT32, _INT32 = inputs.RANGES["float32"], inputs.RANGES["int32"]


def _allow(reference: Reference, where: Callable[[Array], Array]) -> None:
    def adjust(got: Array) -> None:
        reference.values = np.where(where(got), got, reference.values)

    before_judging(reference, adjust)


def _rounded(values: Array) -> Array:
    return values.astype(np.float32).astype(np.float64)


def _floats_through_float32(reference: Reference) -> None:
    def adjust(got: Array) -> None:
        mismatch = type(reference).wrong_values(reference, got)
        if not (mismatch and any(mask.any() for mask in mismatch.wrong.values())):
            return  # Only its backward pass may do so.
        # What float32 cannot hold overflows, or the conversion saturates.
        top = np.inf if np.isinf(got).any() else _FLOAT32.highest
        if not isinstance(reference, Average | Lp):
            reference.values = _rounded(reference.values).clip(-top, top)
            return
        if (np.abs(reference.x) > _FLOAT32.highest).any():
            reference.x = _rounded(reference.x).clip(-top, top)
            reference.compute()
        if isinstance(reference, Lp):
            reference.case = reference.case.replace(dtype="float32")
            reference.take_root()
        else:
            reference.bound = reference.bound_if_summed_in(_FLOAT32)
            lost = (reference.magnitudes > _FLOAT32.highest) & ~(np.abs(got) < top)
            reference.values = np.where(lost, got, reference.values)

    if reference.case.gradient:
        coarser = _FLOAT32.roundoff / inputs.RANGES["float64"].roundoff
        reference.backward = reference.backward._replace(bound=reference.backward.bound * coarser)
    before_judging(reference, adjust)


def _integers_through_float32(reference: Reference) -> None:
    def adjust(got: Array) -> None:
        rounded = _rounded(reference.values)
        # What comes back through an int32 and does not fit ends at either of its limits.
        saturates = (np.abs(rounded) > _INT32.highest) & np.isin(got, _INT32[:2])
        reference.values = np.where(saturates, got, rounded.astype(np.int64))

    before_judging(reference, adjust)


def _through_float32(reading: Reading) -> Reading:
    if reading.case.dtype == "float64":
        return reading.amended(_floats_through_float32)
    if reading.case.dtype in ("int32", "int64"):
        return reading.amended(_integers_through_float32)
    return reading


def _wraps_int64(reading: Reading) -> Reading:
    def amend(reference: Max) -> None:
        reference.x = reference.x.astype(np.int32).astype(np.int64)
        reference.compute()

    return reading.amended(amend) if reading.case.dtype == "int64" else reading


def _truncates_bfloat16(reading: Reading) -> Reading:
    def amend(reference: Average) -> None:
        bits = reference.values.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
        _allow(reference, lambda got: got == bits.view(np.float32))

    return reading.amended(amend) if reading.case.dtype == "bfloat16" else reading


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
        reference.bound = reference.bound_if_summed_in(
            narrow._replace(smallest_normal=narrow.smallest_subnormal)
        )
        # A partial sum that overflows never comes back to a finite number.
        overflows = (reference.taps > 1) & (reference.magnitudes > narrow.highest)
        _allow(reference, lambda got: overflows & ~np.isfinite(got))

    return reading.amended(amend) if reading.case.dtype in ("float16", "bfloat16") else reading


def _clamps(reference: Max | Average) -> None:
    if reference.x.dtype.kind != "f":
        return
    highest = inputs.RANGES[reference.case.dtype].highest
    reference.values = reference.values.clip(-highest, highest)
    # A clamp by comparisons may turn NaN into either limit.
    lost = np.isnan(reference.values)
    if isinstance(reference, Average):
        lost |= reference.may_overflow()
    _allow(reference, lambda got: lost & (np.abs(got) == highest))


def _loses_nan(reference: Average) -> None:
    reference.values = np.where(np.isnan(reference.values), -np.inf, reference.values)


RULES = {
    "through-float32": Rule(
        "it computes in float32",
        (Max, Average, Lp, LpInfinity, Unpool),
        _through_float32,
        ("value", "gradient"),
        patchy=True,
    ),
    "wraps-int64": Rule("it keeps only the low 32 bits of an int64", (Max,), _wraps_int64),
    "truncates-bfloat16": Rule(
        "it cuts a float32 answer down to bfloat16, where it should round",
        (Average,),
        _truncates_bfloat16,
        ("value",),
    ),
    "narrow-accumulator": Rule(
        "the error is that of a sum kept in the input's 16-bit type",
        (Average, Lp),
        _narrow_accumulator,
        ("value", "gradient"),
    ),
    "clamps-to-finite": Rule(
        "it clamps its answer to the finite range", (Max, Average), amending(_clamps), ("value",)
    ),
    "nan-to-minus-infinity": Rule(
        "an average that is NaN comes out as -inf", (Average,), amending(_loses_nan), ("value",)
    ),
}
