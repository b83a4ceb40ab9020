"""Changed rules for how a quantised pool sums, rescales and rounds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.fields import Quantization
from poolcheck.oracles.quantized import Quantized, QuantizedAverage, QuantizedMax
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.rules.rule import Rule, amending, before_judging, under
from poolcheck.result import Array

_BOTH = (QuantizedMax, QuantizedAverage)


def _parameters(reference: Quantized) -> Quantization:
    assert reference.case.quantization
    return reference.case.quantization


def _rounding(rounded: Callable[[Array, int], Array]) -> Callable[[Reading], Reading]:
    """`rounded` gets the exact answer, and the output's zero point."""

    def amend(reference: Quantized) -> None:
        zero, exact, slack = (
            _parameters(reference).output_zero_point,
            reference.exact,
            reference.slack,
        )
        reference.slack = np.zeros_like(slack)  # It is spent before the rounding.
        reference.allow(rounded(exact + slack, zero))
        high = reference.high
        reference.allow(rounded(exact - slack, zero))
        reference.high = high

    return amending(amend)


def _wraps(reference: Quantized) -> None:
    exact, limits = np.clip(reference.exact, -1e9, 1e9), inputs.RANGES[reference.case.dtype]
    levels = reference.levels
    outside = (exact < limits.lowest) | (exact > limits.highest)

    def adjust(got: Array) -> None:
        # The turn is taken from the answer, as a tie at the type's end may round into either.
        turned = exact - levels * np.rint((exact - got) / levels) * outside
        reference.allow(turned)
        reference.low = np.where(np.abs(turned - got) > 1, got + 1, reference.low)

    reference.allow((exact - limits.lowest + 0.5) % levels + limits.lowest - 0.5)
    before_judging(reference, adjust)


def _pads_with_stored_zero(reference: QuantizedAverage) -> None:
    missing = reference.divisors - reference.taps
    reference.divide(reference.totals - missing * _parameters(reference).zero_point)


def _accumulates_in(bits: int) -> Callable[[Reading], Reading]:
    def amend(reference: QuantizedAverage) -> None:
        # Kernels wrap the sum at different steps, so what an overflow ends as is not predicted.
        largest = np.maximum(reference.magnitudes, reference.sums(reference.x)[1])
        lost = largest + np.abs(reference.divisors) / 2 >= 2 ** (bits - 1)
        reference.low = np.where(lost, -reference.levels, reference.low)
        reference.high = np.where(lost, reference.levels, reference.high)

    return amending(amend)


def _with(change: Callable[[Quantization], Quantization]) -> Callable[[Reading], Reading]:
    def apply(reading: Reading) -> Reading:
        assert reading.case.quantization
        return reading._replace(
            case=reading.case.replace(quantization=change(reading.case.quantization))
        )

    return apply


def _channels_as_last(reference: Quantized) -> None:
    shape = reference.shape
    for name in "values", "low", "high":
        setattr(reference, name, np.moveaxis(getattr(reference, name), 1, -1).reshape(shape))


def _ties(way: str, text: str) -> Rule:
    """It explains something only where the dialect demands another way."""

    def change(reading: Reading) -> Reading:
        is_open = reading.dialect.quantized_ties == "open"
        return reading if is_open else under(quantized_ties=way)(reading)

    return Rule(text, (QuantizedAverage,), change, convention={"quantized_ties": way})


RULES = {
    "ties-to-even": _ties("even", "it rounds a tie to the even step"),
    "ties-away": _ties("away", "it rounds a tie away from a stored 0"),
    "ties-up": _ties("up", "it rounds a tie up"),
    "not-requantized": Rule(
        "it ignores the output's scale and zero point",
        _BOTH,
        _with(lambda q: q._replace(output_scale=q.scale, output_zero_point=q.zero_point)),
    ),
    "ignores-output-zero-point": Rule(
        "it gives the output the input's zero point",
        _BOTH,
        _with(lambda q: q._replace(output_zero_point=q.zero_point)),
    ),
    "ignores-zero-point": Rule(
        "it takes the input's zero point for 0", _BOTH, _with(lambda q: q._replace(zero_point=0))
    ),
    "pads-without-zero-point": Rule(
        "the zero point is left out of the padding: a pad cell counts as a stored 0",
        (QuantizedAverage,),
        amending(_pads_with_stored_zero),
    ),
    "truncates": Rule(
        "it truncates where it should round", _BOTH, _rounding(lambda exact, _: np.trunc(exact))
    ),
    "truncates-about-zero-point": Rule(
        "it truncates towards the zero point where it should round",
        _BOTH,
        _rounding(lambda exact, zero: np.trunc(exact - zero) + zero),
    ),
    "rounds-down": Rule(
        "it rounds down, not to the nearest step", _BOTH, _rounding(lambda e, _: np.floor(e))
    ),
    "no-saturation": Rule("it wraps around where it should saturate", _BOTH, amending(_wraps)),
    "accumulator-of-32-bits": Rule(
        "its sum overflows 32 bits", (QuantizedAverage,), _accumulates_in(32)
    ),
    "accumulator-of-16-bits": Rule(
        "its sum overflows 16 bits", (QuantizedAverage,), _accumulates_in(16)
    ),
    "channels-mixed": Rule(
        "it writes the output channels last, and returns it as channels first",
        _BOTH,
        amending(_channels_as_last),
    ),
    "ties-either-way": _ties("open", "it rounds ties in no one way")._replace(is_loose=True),
    "one-step-off": Rule(
        "it is at most one step beyond the nearest, as with a coarse reciprocal",
        _BOTH,
        under(quantized_steps=1),
        is_loose=True,
        convention={"quantized_steps": 1},
    ),
}
