"""Changed rules for a fused activation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.clamps import stored_clamp
from poolcheck.oracles.avg import Average
from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.quantized import QuantizedAverage, QuantizedMax
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.rules.rule import Rule

EVERY_POOL = (Max, Average, QuantizedMax, QuantizedAverage, Lp, LpInfinity)


def _ignoring(low: bool, high: bool) -> Callable[[Reading], Reading]:
    def change(reading: Reading) -> Reading:
        if not (given := reading.case.clamp):
            return reading
        whole = stored_clamp(reading.case.replace(clamp=None))
        clamp = whole[0] if low else given[0], whole[1] if high else given[1]
        return reading._replace(case=reading.case.replace(clamp=clamp))

    return change


def _clamps_input(reading: Reading) -> Reading:
    if not (case := reading.case).clamp:
        return reading
    cells = np.clip(inputs.widened(case.values()), *stored_clamp(case))
    return reading._replace(case=case.replace(input=inputs.numbers(cells), clamp=None))


def _rule(text: str, change: Callable[[Reading], Reading]) -> Rule:
    return Rule(text, EVERY_POOL, change, ("value",))


RULES = {
    "ignores-clamp": _rule("it ignores the clamp", _ignoring(low=True, high=True)),
    "ignores-clamp-min": _rule("it ignores the clamp's low end", _ignoring(low=True, high=False)),
    "ignores-clamp-max": _rule("it ignores the clamp's high end", _ignoring(low=False, high=True)),
    "clamps-input": _rule("it clamps the input, and not the output", _clamps_input),
}
