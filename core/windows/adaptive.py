"""Windows that divide the input into a given number of parts, or that take all of it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from poolcheck.dialects.dialect import PORTABLE, Dialect
from poolcheck.features.widths import width_features
from poolcheck.windows.base import Features, Windows, ceil_div, of_all_axes, those_true


@dataclass(frozen=True)
class GlobalWindows(Windows):
    """One window a plane, which is an adaptive pool to size 1."""

    WIDE_NUMBERS: ClassVar[tuple[str, ...]] = ("kernel",)

    @classmethod
    def fields_giving(cls, lengths: Sequence[int], sizes: Sequence[int]) -> dict[str, Any]:
        return {}

    @property
    def are_in_range(self) -> bool:
        return min(self.sizes(PORTABLE)) > 0

    def sizes(self, dialect: Dialect) -> tuple[int, ...]:
        return (1,) * len(self.lengths)

    @property
    def taps(self) -> int:
        sides = zip(self.lengths, self.sizes(PORTABLE), strict=True)
        return math.prod([ceil_div(length, max(size, 1)) for length, size in sides])

    def own_features(self) -> Features:
        sizes = self.sizes(PORTABLE)
        along = list(map(_axis_features, self.lengths, sizes))
        return of_all_axes(along, are_unlike=len(set(sizes)) > 1)


@dataclass(frozen=True)
class AdaptiveWindows(GlobalWindows):
    output_size: tuple[int, ...]

    REQUIRED = ("output_size",)
    PER_AXIS: ClassVar[Mapping[str, float]] = {"output_size": 1}
    WIDE_NUMBERS = ("kernel", "output", "length")

    @classmethod
    def fields_giving(cls, lengths: Sequence[int], sizes: Sequence[int]) -> dict[str, Any]:
        return {"output_size": tuple(sizes)}

    def sizes(self, dialect: Dialect) -> tuple[int, ...]:
        return self.output_size


@lru_cache(maxsize=1024)
def _axis_features(length: int, size: int) -> Features:
    if size < 1:
        words = {"negative output size" if size else "output size 0"}
        return width_features(length=length, output=size) | words
    window = ceil_div(length, size)
    return width_features(length=length, kernel=window, output=size) | those_true({
        "axis of length 1": length == 1,
        "upsampling": size > length > 0,
        "uneven windows": length % size,
        "several windows": size > 1,
        "wide output": size >= 8,
        "kernel above 1": length > size,
    })  # fmt: skip
