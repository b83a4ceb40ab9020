"""The two ends of an Lp pool: |x|^p before the sums, and their p-th root after."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from poolcheck.kernels.native.control import specialised, vectors
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import ELEMENTS, Step
from poolcheck.kernels.native.values import INT64, Value, larger, math_call, select, smaller

_FLOAT64 = ELEMENTS["float64"]
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the lowest bits.


def power(step: Step) -> None:
    for p, raised in _each_exponent(step, (1, 2, 3)):
        for at, mask in vectors(step.cells, step.lanes):
            step.read_ahead(step.source + at, 1)
            size = math_call("fabs", (step.source + at).load(mask))
            cells = math.prod([size] * (p - 1), start=size) if p else raised(size)
            (step.target + at).store(cells, mask)


def root(step: Step) -> None:
    for p, raised in _each_exponent(step, (1, 2), inverse=True):
        for at, mask in vectors(step.cells, step.lanes):
            total = (step.source + at).load(mask)
            if p == 1:
                cells = select(total < 0, 0, total)  # An empty window's maximum is -inf.
            else:
                cells = math_call("sqrt", total) if p else raised(total)
            step.write(step.target + at, cells, mask)


def _each_exponent(
    step: Step, plain: tuple[int, ...], inverse: bool = False
) -> Iterator[tuple[int, Callable[[Value], Value]]]:
    """Emit the body for each plain p, and with 0 for all others, which take the function."""
    p = Pointer.at(step.settings.divisors, _FLOAT64)[0]
    whole = smaller(p, max(plain)).to(INT64)
    exponent = p.constant(1.0) / p if inverse else p
    for choice in specialised(select(whole.to(_FLOAT64).equals(p), whole, 0), (0, *plain)):
        yield choice, lambda base: _raised(base, exponent)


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
