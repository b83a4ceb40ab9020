"""What an Lp pool and its gradient do to each cell, before and after the sums over windows."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce

from poolcheck.kernels.native.control import Variable, specialised, vectors, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import ELEMENTS, Step
from poolcheck.kernels.native.values import (
    INT64,
    Value,
    any_lane,
    larger,
    math_call,
    select,
    smaller,
)

_FLOAT64 = ELEMENTS["float64"]
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the lowest bits.


def power(step: Step) -> None:
    p = _power(step)
    for plain, at, mask in _each_vector(step, (1, 2, 3, 4)):
        step.read_ahead(step.source + at, 1)
        size = math_call("fabs", (step.source + at).load(mask))
        cells = reduce(operator.mul, [size] * plain) if plain else _raised(size, p)
        (step.target + at).store(cells, mask)


def root(step: Step) -> None:
    exponent = _power(step).constant(1) / _power(step)
    for plain, at, mask in _each_vector(step, (1, 2)):
        total = (step.source + at).load(mask)
        if plain == 1:
            cells = select(total < 0, 0, total)  # An empty window's maximum is -inf.
        else:
            cells = math_call("sqrt", total) if plain else _raised(total, exponent)
        step.write(step.target + at, cells, mask)


def share(step: Step) -> None:
    """From a window's sum to g y^(1-p). The companion is g, the gradient of the output y."""
    p, upstream = _power(step), Pointer.at(step.tile.companion, step.element)
    exponent = (p.constant(1) - p) / p
    for plain, at, mask in _each_vector(step, (1, 2)):
        total, shares = (step.source + at).load(mask), (upstream + at).load(mask)
        if plain != 1:
            shares = (
                shares / math_call("sqrt", total) if plain else shares * _raised(total, exponent)
            )
        step.write(step.target + at, select(total.equals(0), 0, shares), mask)


def slope(step: Step) -> None:
    """From the shares that a cell received to its gradient. The companion is x.

    It reports a fault where a power may have left the range of float32.
    """
    p, x = _power(step), Pointer.at(step.tile.companion, step.element)
    inverse = p.constant(1) / larger(p, 1.0)
    low, high = (_raised(step.blank.constant(end), inverse) for end in (2.0**-120, 2.0**90))
    doubtful = Variable(low > high)
    for plain, at, mask in _each_vector(step, (1, 2, 3, 4)):
        received, cells = (step.source + at).load(mask), (x + at).load(mask)
        size = math_call("fabs", cells)
        one = select(cells.is_nan(), cells, 1)
        factor = (
            reduce(operator.mul, [size] * (plain - 1) or [one]) if plain else _raised(size, p - 1.0)
        )
        gradient = received * math_call("copysign", factor, cells)
        # Nothing comes of a zero, even where the other factor is not finite.
        gradient = select(received.equals(0) | size.equals(0), 0, gradient)
        safe = (
            (size >= low) & (size <= high) & (math_call("fabs", gradient) < math.inf)
        ) | size.equals(0)
        doubtful.set(doubtful.get() | ~safe)
        step.write(step.target + at, gradient, mask)
    with when(any_lane(doubtful.get())):
        step.report_fault()


def _power(step: Step) -> Value:
    return Pointer.at(step.settings.constants, _FLOAT64)[0]


def _each_vector(step: Step, plain: tuple[int, ...]) -> Iterator[tuple[int, Value, Value | None]]:
    """Emit the loop over the tile for each plain p, and once with 0 for all others."""
    p = _power(step)
    whole = smaller(p, max(plain)).to(INT64)
    for choice in specialised(select(whole.to(_FLOAT64).equals(p), whole, 0), (0, *plain)):
        for at, mask in vectors(step.cells, step.lanes):
            yield choice, at, mask


def _raised(base: Value, exponent: Value) -> Value:
    """For a base that is not negative. A float32 goes by series in float64, a vector at a time."""
    if base.element == _FLOAT64:
        return math_call("pow", base, exponent.broadcast(base.lanes))
    wide = base.to(_FLOAT64)
    twos = (wide.view(INT64) - _ROOT_HALF_BITS) >> 52
    fraction = (wide.view(INT64) - (twos << 52)).view(_FLOAT64)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    odd_terms = [2 / math.log(2) / (2 * n + 1) for n in range(6)]
    whole = (twos + wide.constant(_ROUNDER).view(INT64)).view(_FLOAT64) - _ROUNDER
    scaled = (whole + ratio * _polynomial(ratio * ratio, odd_terms)) * exponent
    scaled = smaller(larger(scaled, -200.0), 200.0)
    rounded = scaled + _ROUNDER
    terms = [math.log(2) ** n / math.factorial(n) for n in range(9)]
    near_one = _polynomial(scaled - (rounded - _ROUNDER), terms)
    result = (near_one.view(INT64) + (rounded.view(INT64) << 52)).view(_FLOAT64).to(base.element)
    return select((base > 0) & (base < math.inf), result, base)


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = math_call("fmuladd", total, x, x.constant(coefficient))
    return total
