"""Between the narrow types and the floats that hold them exactly, a tile at a time.

The reduction of these steps names the float. Their constants are a `Rescaling`.

float16 goes by integer arithmetic, because LLVM's own conversion calls a library function that
Numba does not link on processors without the instruction.
"""

from __future__ import annotations

from poolcheck.kernels.native.control import vectors
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import ELEMENTS, Step
from poolcheck.kernels.native.values import (
    INT32,
    Value,
    bits_of,
    larger,
    math_call,
    select,
    smaller,
)

WIDENED = {
    "float16": "float32",
    "bfloat16": "float32",
    "int8": "float32",
    "uint8": "float32",
    "int16": "float32",
    "int32": "float64",
}

_FLOAT32 = ELEMENTS["float32"]
_MAGNITUDE = 0x7FFFFFFF
_EXPONENT_SHIFT = (127 - 15) << 23  # The difference between the two formats' biases.


def widen(step: Step) -> None:
    target = Pointer.at(step.tile.target, ELEMENTS[step.reduction])
    zero_point = Pointer.at(step.settings.constants, target.element)[0]
    source = Pointer.at(step.tile.source, step.element, target.lanes)
    for at, mask in vectors(step.cells, target.lanes):
        cells = (source + at).load(mask)
        if step.dtype == "float16":
            wide = _from_float16(cells.to(INT32))
        elif step.dtype == "bfloat16":
            wide = (cells.to(INT32) << 16).view(_FLOAT32)
        else:
            wide = cells.to(target.element, signed=step.dtype != "uint8") - zero_point
        (target + at).store(wide, mask)


def narrow(step: Step) -> None:
    """To the nearest, ties to even. Integers are rescaled and saturate, and NaN counts as 0."""
    source = Pointer.at(step.tile.source, ELEMENTS[step.reduction])
    ratio, zero_point = (Pointer.at(step.settings.constants, source.element)[n] for n in (1, 2))
    target = Pointer.at(step.tile.target, step.element, source.lanes)
    for at, mask in vectors(step.cells, source.lanes):
        wide = (source + at).load(mask)
        if step.dtype == "float16":
            cells = _to_float16(wide)
        elif step.dtype == "bfloat16":
            bits = wide.view(INT32)
            cells = select(wide.is_nan(), 0x7FC0, _round_off(bits, 16))
        else:
            lowest = 0 if step.dtype == "uint8" else -(1 << (bits_of(step.element) - 1))
            highest = lowest + (1 << bits_of(step.element)) - 1
            exact = select(wide.is_nan(), 0, wide) * ratio + zero_point
            cells = math_call("rint", smaller(larger(exact, lowest), highest)).to(INT32)
        (target + at).store(cells.to(step.element), mask)


def _round_off(bits: Value, places: int) -> Value:
    return (bits + ((1 << (places - 1)) - 1) + ((bits >> places) & 1)) >> places


def _from_float16(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + select(magnitude >= 0x7C00, 2, 1).to(INT32) * _EXPONENT_SHIFT
    subnormal = (magnitude.to(_FLOAT32) * 2.0**-24).view(INT32)
    return (select(magnitude < 0x400, subnormal, normal) | (bits & ~_MAGNITUDE)).view(_FLOAT32)


def _to_float16(wide: Value) -> Value:
    magnitude = wide.view(INT32) & _MAGNITUDE
    size = magnitude.view(_FLOAT32)
    # Adding a half leaves units of 2**-24, which is float16's spacing there, correctly rounded.
    subnormal = (size + 0.5).view(INT32) & 0x7FF
    finite = select(size < 2.0**-14, subnormal, _round_off(magnitude - _EXPONENT_SHIFT, 13))
    bits = select(wide.is_nan(), 0x7E00, select(size >= 65536.0, 0x7C00, finite))
    return bits | ((wide.view(INT32) >> 16) & 0x8000)
