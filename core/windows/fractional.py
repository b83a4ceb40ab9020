"""Windows of one size, at steps that need not be whole: Graham's fractional pooling.

`output_size` windows are spread over the input, and the sample `random_u` decides which of the
steps between them are the longer ones. oracles/fractional.py has the formula.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from poolcheck.dialects.dialect import Dialect
from poolcheck.features.widths import width_features
from poolcheck.windows.base import Features, Windows, ceil_div, of_all_axes, those_true

PLAIN_SAMPLE = 0.5


@dataclass(frozen=True)
class FractionalWindows(Windows):
    kernel: tuple[int, ...]
    output_size: tuple[int, ...]
    random_u: tuple[float, ...]

    REQUIRED = ("kernel", "output_size", "random_u")
    PER_AXIS: ClassVar[Mapping[str, float]] = {
        "kernel": 1,
        "output_size": 1,
        "random_u": PLAIN_SAMPLE,
    }
    WIDE_NUMBERS = ("kernel", "output", "length")

    @classmethod
    def fields_giving(cls, lengths: Sequence[int], sizes: Sequence[int]) -> dict[str, Any]:
        sides = zip(lengths, sizes, strict=True)
        return {
            "kernel": tuple(max(min(ceil_div(n, size), n - size + 1), 1) for n, size in sides),
            "output_size": tuple(sizes),
            "random_u": (PLAIN_SAMPLE,) * len(sizes),
        }

    @property
    def are_in_range(self) -> bool:
        return min(self.kernel + self.output_size) > 0

    def sizes(self, dialect: Dialect) -> tuple[int, ...]:
        return self.output_size

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def input_taps(self) -> int:
        return math.prod(map(min, self.kernel, self.lengths))

    def broken_fields(self) -> list[dict[str, Any]]:
        rank, last = len(self.lengths), self.lengths[-1]
        kernels = [(size,) * rank for size in (0, -1, last + 1)]
        kernels += [(*self.kernel[:-1], size) for size in (0, -1, last + 1)]
        one_too_many = last - self.kernel[-1] + 2
        return [
            *({"kernel": kernel} for kernel in kernels),
            {"output_size": (one_too_many, *self.output_size[1:])},
            {"output_size": (*self.output_size[:-1], one_too_many)},
        ]

    def own_features(self) -> Features:
        along = list(map(_axis_features, self.lengths, self.kernel, self.output_size))
        are_unlike = len(set(self.kernel)) > 1 or len(set(self.output_size)) > 1
        samples = those_true({"unlike samples": len(set(self.random_u)) > 1})
        return of_all_axes(along, are_unlike) | samples


@lru_cache(maxsize=4096)
def _axis_features(length: int, kernel: int, size: int) -> Features:
    last_start, steps = length - kernel, size - 1
    return width_features(length=length, kernel=kernel, output=size) | those_true({
        "kernel below 1": kernel < 1,
        "output size 0": size == 0,
        "negative output size": size < 0,
        "too many windows": steps > last_start,
        "no spare cell": steps == last_start,
        "lone window": size == 1 and last_start > 0,
        "uneven steps": 0 < steps < last_start and last_start % steps,
        "overlapping windows": steps > 0 and last_start < kernel * steps,
        "gaps between windows": steps > 0 and last_start > kernel * steps,
        "axis of length 1": length == 1,
        "several windows": size > 1,
        "wide output": size >= 8,
        "kernel above 1": kernel > 1,
        "kernel above 2": kernel > 2,
        "kernel above 4": kernel > 4,
        f"kernel {kernel}": kernel >= 0,
    })  # fmt: skip
