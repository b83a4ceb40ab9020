"""Input arrays: dtypes, memory layouts, and generated values that are the same on every machine."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolcheck.arrays.fills import (
    FLOAT_PALETTE,
    MIXED_FILLS,
    Palette,
    integer_palette,
    mixed_values,
)
from poolcheck.result import Array

FLOAT_DTYPES = ("float32", "float64", "float16", "bfloat16")
INTEGER_DTYPES = ("int8", "uint8", "int32", "int64", "int16")  # C headers number them in order.
DTYPES = FLOAT_DTYPES + INTEGER_DTYPES
QUANTIZED_DTYPES = ("int8", "uint8", "int16")
LAYOUTS = ("contiguous", "channels_last", "transposed")  # Dense: each cell once, and no gaps.
VIEWS = ("sliced", "expanded")
ALL_LAYOUTS = LAYOUTS + VIEWS
GAP = 123  # What lies between the cells of a sliced array.
PLAIN_FILLS = ("distinct", "positive", "negative", "ties", "extremes")
FLOAT_FILLS = ("fractions", "nan", "infinities", "negative_infinity", "subnormal")
INTEGER_FILLS = (*PLAIN_FILLS, "constant", "scattered", "peak_last", *MIXED_FILLS)
FILLS = INTEGER_FILLS + FLOAT_FILLS
WRITTEN_OUT_CELLS = 4096


class Range(NamedTuple):
    lowest: float
    highest: float
    roundoff: float = 0.0
    smallest_normal: float = 0.0
    smallest_subnormal: float = 0.0


def _float_range(significant_bits: int, top_exponent: int) -> Range:
    roundoff, normal = 2.0**-significant_bits, 2.0 ** (1 - top_exponent)
    highest = math.ldexp(2 - 2 * roundoff, top_exponent)
    return Range(-highest, highest, roundoff, normal, normal * 2 * roundoff)


RANGES = {
    "float32": _float_range(24, 127),
    "float64": _float_range(53, 1023),
    "float16": _float_range(11, 15),
    "bfloat16": _float_range(8, 127),
    **{name: Range(int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGER_DTYPES},
}


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # A worker in another interpreter may not have it.

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype(name)


def cast(values: Sequence[float] | Array, dtype: str) -> Array:
    with np.errstate(all="ignore"):
        exact = np.asarray(values, np.int64 if dtype in INTEGER_DTYPES else np.float64)
        return exact.astype(numpy_dtype(dtype))


def widened(array: Array) -> Array:
    """The same numbers in the type that the oracle computes in."""
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64, order="C")


def numbers(array: Array) -> tuple[float, ...]:
    # One NaN object for all, so that equal cases compare and hash as equal.
    wide = widened(array).ravel()
    listed = wide.tolist()
    for position in np.flatnonzero(wide != wide).tolist():
        listed[position] = math.nan
    return tuple(listed)


def json_number(value: float) -> float | str:
    if not math.isfinite(value):
        return str(value)
    plain_integer = value == int(value) and abs(value) < 2**53 and repr(value) != "-0.0"
    return int(value) if plain_integer else value


def power(p: float) -> float:
    """An Lp pool's p, as an int where it is whole: some APIs take nothing else."""
    return int(p) if math.isfinite(p) and p % 1 == 0 else p


def laid_out(values: Array, layout: str) -> Array:
    """A copy of `values`, of the same shape, that lies in memory as `layout` says."""
    if layout == "channels_last":
        last = values.ndim - 1
        return (
            values.transpose(0, *range(2, last + 1), 1).copy().transpose(0, last, *range(1, last))
        )
    if layout == "transposed":
        return values.swapaxes(-1, -2).copy().swapaxes(-1, -2)
    if layout == "sliced":
        margins = [(0, 0), *[(1, 0)] * (values.ndim - 1)]
        whole = np.pad(values.repeat(2, -1), margins, constant_values=GAP)
        return whole[(slice(None), *[slice(1, None)] * (values.ndim - 2), slice(1, None, 2))]
    if layout == "expanded" and (axis := expanded_axis(values)) is not None:
        first = values.take([0], axis)
        strides = [0 if n == axis else step for n, step in enumerate(first.strides)]
        return np.ndarray(values.shape, values.dtype, first, strides=strides)
    return values.copy()


def expanded_axis(values: Array) -> int | None:
    """The batch axis, unless it has one sample or only the channels repeat."""
    axes = [axis for axis in (0, 1) if values.size and values.shape[axis] > 1]
    repeating = (axis for axis in axes if _repeated(values, axis).tobytes() == values.tobytes())
    return next(repeating, axes[0] if axes else None)


def _repeated(values: Array, axis: int) -> Array:
    return values.take([0] * values.shape[axis], axis)


def fitted(values: Array, layout: str) -> Array:
    """The values as that layout can hold them: an expanded array repeats its first slice."""
    if layout != "expanded" or (axis := expanded_axis(values)) is None:
        return values
    return _repeated(values, axis)


_UPSTREAM = np.tile(np.arange(1.0, 62), 64)


def upstream_gradient(shape: tuple[int, ...], layout: str = "contiguous") -> Array:
    """1, 2, ... 61, 1, ...: exact in every float type, with a period that no shape shares."""
    cells = math.prod(shape)
    flat = _UPSTREAM[:cells].copy() if cells <= len(_UPSTREAM) else np.resize(_UPSTREAM, cells)
    return fitted(flat.reshape(shape), layout)


def generate(fill: str, cells: int, dtype: str, planes: int = 1) -> Array:
    """The flat values of an input. Only a mixed fill minds how many planes share the cells."""
    if fill not in MIXED_FILLS:
        planes = 1  # Inputs of one size then share their place in the caches.
    if cells <= WRITTEN_OUT_CELLS:
        return _generate_small(fill, cells, dtype, planes)
    if cells <= 100_000:
        return _generate_medium(fill, cells, dtype, planes)
    return _generate_large(fill, cells, dtype, planes)


@cache
def _palette(dtype: str) -> Palette:
    if dtype in FLOAT_DTYPES:
        return FLOAT_PALETTE
    return integer_palette(int(RANGES[dtype].lowest), int(RANGES[dtype].highest))


def _generate(fill: str, cells: int, dtype: str, planes: int) -> Array:
    if fill in MIXED_FILLS:
        values = cast(mixed_values(fill, planes, cells, _palette(dtype)) if cells else [], dtype)
    elif fill == "constant":  # Rounding errors add up, and an integer sum grows fastest.
        one = RANGES[dtype].highest if dtype in INTEGER_DTYPES else 0.1
        values = cast([one], dtype).repeat(cells)
    else:
        values = cast(_fill_values(fill, _shuffled(cells), dtype), dtype)
    values.flags.writeable = False
    return values


# An input is made for the backend, and again for the oracle some hundred cases later.
_generate_small = lru_cache(maxsize=4096)(_generate)
_generate_medium = lru_cache(maxsize=32)(_generate)
_generate_large = lru_cache(maxsize=1)(_generate)


_shuffler = threading.local()


@lru_cache(maxsize=1024)
def _small_permutation(cells: int) -> Array:
    # NumPy guarantees the stream of RandomState, and not that of its newer generators. Seeding one
    # again is twenty times as fast as making one.
    if not hasattr(_shuffler, "state"):
        _shuffler.state = np.random.RandomState()
    _shuffler.state.seed(cells)
    order: Array = _shuffler.state.permutation(cells)
    return order


def _shuffled(cells: int) -> Array:
    shuffle = _small_permutation if cells <= WRITTEN_OUT_CELLS else _small_permutation.__wrapped__
    return shuffle(cells)


def bottom(dtype: str) -> float:
    """The value that nothing in the type lies below, and so where a maximum starts."""
    return RANGES[dtype].lowest if dtype in INTEGER_DTYPES else -math.inf


def distinct_wholes(dtype: str) -> int:
    """How far the type can count from 1. Generated values start again after that."""
    limits = RANGES[dtype]
    return int(1 / limits.roundoff if limits.roundoff else min(limits.highest, 2**31))


def _fill_values(fill: str, order: Array, dtype: str) -> Array:
    """Values by their rank in `order`, a permutation; the special ones take the lowest ranks."""
    limits = RANGES[dtype]
    wholes = distinct_wholes(dtype)
    positive: Array = (order if len(order) <= wholes else order % wholes) + 1
    signed: Array = positive if dtype == "uint8" else positive * (1 - 2 * (order & 1))
    match fill:
        case "distinct":
            return signed
        case "positive":
            return positive
        case "negative":
            return positive if dtype == "uint8" else -positive
        case "ties":
            return np.take([2, 2, 0, 1, 2], order % 5)
        case "scattered" if dtype == "int16":
            spread: Array = (order * 40503 + 19777) % 65536 - 32768
            return spread
        case "scattered":  # All over the range of a byte.
            scattered: Array = (order * 151 + 77) % 256
            return scattered if dtype == "uint8" else scattered - 128
        case "peak_last":  # The last taps of a long window decide its maximum, and move its mean.
            peaked: Array = order % 7 + 20
            peaked[-(len(order) // 32 + 1) :] += 80
            peaked[-1:] = min(wholes, 2**16)
            return peaked
        case "fractions":  # Every bit of the significand is used, and sums only grow.
            return 0.5 + (order * 0.6180339887498949 + 0.1) % 1.0
        case "nan":
            return np.where(order % 4 == 0, np.nan, signed)
        case "infinities":
            return np.select([order % 5 == 0, order % 7 == 1], [np.inf, -np.inf], signed)
        case "negative_infinity":
            return np.where(order % 4 == 3, signed, -np.inf)
        case "subnormal":
            steps: Array = np.sign(signed) * (order % 100 + 1)
            return steps * limits.smallest_subnormal
    if dtype in INTEGER_DTYPES:
        near = [limits.lowest, limits.highest - 1, limits.lowest, limits.highest, limits.lowest + 1]
    else:
        near = [limits.lowest, limits.highest, limits.lowest, limits.highest * 0.75, 1.0]
    return np.take(near, order % 5)
