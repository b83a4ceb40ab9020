"""Stored integers: `x` stands for scale * (x - zero_point), on each side of a pool."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolcheck.errors import InvalidPool
from poolcheck.kernels.arrays import QUANTIZED, Array

_RANGES = {dtype: range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) for dtype in QUANTIZED}
_LARGEST = float(np.finfo(np.float32).max)
_FAR = 2.0**100  # A ratio further from 1 gives the same outputs, and would leave float32's range.


class Rescaling(NamedTuple):
    """An output is `ratio` times the pool of x - `zero_point`, plus `output_zero_point`."""

    zero_point: int = 0
    ratio: float = 1.0
    output_zero_point: int = 0

    @property
    def changes_nothing(self) -> bool:
        return self.ratio == 1 and self.zero_point == self.output_zero_point


def rescaling_for(x: Array, quantization: Sequence[float] | None) -> Rescaling | None:
    if quantization is None:
        return None
    try:
        scale, zero_point, output_scale, output_zero_point = quantization
    except (TypeError, ValueError):
        raise TypeError(
            "quantization must be (scale, zero_point, output_scale, output_zero_point), "
            f"not {quantization!r}"
        ) from None
    plain = type(scale) is type(output_scale) is float
    plain &= type(zero_point) is type(output_zero_point) is int
    find = _remembered if plain else _rescaling
    return find(x.dtype, scale, zero_point, output_scale, output_zero_point)


def _rescaling(
    dtype: Any, scale: float, zero_point: Any, output_scale: float, output_zero_point: Any
) -> Rescaling:
    ratio = _scale("scale", scale) / _scale("output_scale", output_scale)
    return Rescaling(
        _zero_point("zero_point", zero_point, dtype),
        min(max(ratio, 1 / _FAR), _FAR),
        _zero_point("output_zero_point", output_zero_point, dtype),
    )


_remembered = lru_cache(maxsize=256)(_rescaling)


def _scale(name: str, given: float) -> float:
    try:
        rounded = float(np.float32(given)) if 0 < given <= _LARGEST else math.nan
    except TypeError:
        raise TypeError(f"{name} must be a number, not {given!r}") from None
    if not rounded > 0:
        raise InvalidPool(f"{name} must be positive and finite as a float32, not {given}")
    return rounded


def _zero_point(name: str, given: Any, dtype: Any) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {given!r}") from None
    if number not in _RANGES[dtype]:
        raise InvalidPool(f"{name} must lie in the range of {dtype}, and {number} does not")
    return number
