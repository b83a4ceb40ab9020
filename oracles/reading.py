"""What the oracle is asked to compute.

A case alone does not fix the answer. With kernel 2, stride 2, pads 1 and ceil mode, an axis of 3
cells has two windows in torch and three in ncnn. A `Reading` is a case with all such points
settled: where the windows lie, and what an average divides by.

`reading_of` gives the dialect's own reading, and `open_readings` the others that it allows. A
changed rule (see `rules/`) turns a reading into a deliberately wrong one. `Reading.reference`
computes the answer of any of them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.geometry import Axis
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles import fractional, windows
from poolcheck.oracles.avg import Average
from poolcheck.oracles.clamp import clamped
from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.neighbours import with_later_steps
from poolcheck.oracles.quantized import QuantizedAverage, QuantizedMax
from poolcheck.oracles.reference import Reference
from poolcheck.oracles.unpool import Unpool
from poolcheck.oracles.windows import Placement

# By family, and by whether the case is quantised.
_ORACLES: dict[tuple[str, bool], type[Reference]] = {
    ("max", False): Max,
    ("max", True): QuantizedMax,
    ("avg", False): Average,
    ("avg", True): QuantizedAverage,
    ("lp", False): Lp,
    ("unpool", False): Unpool,
}
# By the kind of windows. Sliding ones are tabulated from the reading's `axes`, which rules change.
_PLACEMENTS: dict[str, Placement | None] = {
    "sliding": None,
    "adaptive": windows.adaptive_tables,
    "global": windows.adaptive_tables,
    "fractional": fractional.tables,
}
_MOST_READINGS = 125
_small_windows = lru_cache(maxsize=8192)(windows.sliding_windows)


def oracle_of(case: Case) -> type[Reference]:
    if case.p == math.inf:
        return LpInfinity
    return _ORACLES[case.definition.family, case.quantization is not None]


class Reading(NamedTuple):
    case: Case
    dialect: Dialect
    axes: tuple[Axis, ...]  # Empty unless the pool slides.
    ceil_mode: bool
    keeps_last_window: bool
    divided_by: int
    # For a pool that does not slide, what gives the table of windows along each axis.
    place: Placement | None = None
    amendments: tuple[Callable[[Any], None], ...] = ()

    def reference(self) -> Reference:
        case = self.case
        if case.lazy_input:
            return reference_for(case.compacted(), self.dialect)
        if self.place:
            tables = self.place(case, self.dialect)
        else:
            along = _small_windows if case.cells < 4096 else windows.sliding_windows
            tables = [along(*axis, self.divided_by) for axis in self.axes]
        with np.errstate(all="ignore"):
            reference = oracle_of(case)(case, tables, self.dialect)
            for amend in self.amendments:
                amend(reference)
        if case.neighbours:
            return with_later_steps(reference, case.neighbours)
        return clamped(reference) if case.clamp else reference

    def with_axes(self, change: Callable[[Axis], Axis]) -> Reading:
        return self._replace(axes=tuple(map(change, self.axes)))

    def resized(self, change: Callable[[Axis], Axis] = lambda axis: axis) -> Reading:
        """With changed axes, and the output size that follows from them."""
        return self.with_axes(
            lambda axis: change(axis).sized(self.ceil_mode, self.keeps_last_window)
        )

    def amended(self, amend: Callable[[Any], None]) -> Reading:
        return self._replace(amendments=(*self.amendments, amend))


def reading_of(case: Case, dialect: Dialect) -> Reading:
    """`case` must be valid in `dialect`."""
    axes = geometry.axes(case, dialect)
    by = windows.INPUT_TAPS
    if case.count_include_pad:
        by = windows.ALL_TAPS if dialect.overhang == "counted" else windows.PADDED_TAPS
    ceil_mode = case.ceil_mode and case.auto_pad == "NOTSET"
    keeps_last, place = dialect.last_ceil_window == "kept", _PLACEMENTS[case.definition.windows]
    return Reading(case, dialect, axes, ceil_mode, keeps_last, by, place)


def reference_for(case: Case, dialect: Dialect) -> Reference:
    return reading_of(case, dialect).reference()


def open_readings(reading: Reading) -> Iterator[tuple[str, Reading]]:
    """The other geometries and divisors that the dialect allows, each with its open point."""
    case, dialect = reading.case, reading.dialect
    if case.random_u:
        for point, place in fractional.other_placements(case, dialect):
            yield point, reading._replace(place=place)
    others = []
    lp_rule = dialect.lp_last_ceil_window if case.p is not None else ""
    if "open" in (dialect.last_ceil_window, lp_rule) and reading.ceil_mode:
        kept = reading._replace(keeps_last_window=True).resized()
        others.append(("a last ceil window that starts past the input", kept))
    size_rule = dialect.valid_ceil_size if case.auto_pad == "VALID" else dialect.same_ceil_size
    if case.ceil_mode and not reading.ceil_mode and size_rule == "open":
        point = f"the size under {case.auto_pad.partition('_')[0]} in ceil mode"
        others.append((point, reading._replace(ceil_mode=True).resized()))
    if dialect.negative_same_total == "open" and case.auto_pad.startswith("SAME"):
        skips = itertools.product(*(range(max(0, -axis.same_total) + 1) for axis in reading.axes))
        for skip in itertools.islice(skips, 1, _MOST_READINGS):
            axes = [a._replace(begin=a.begin - n) for a, n in zip(reading.axes, skip, strict=True)]
            others.append(
                ("which cells a negative SAME total skips", reading._replace(axes=tuple(axes)))
            )
    others = [(point, other) for point, other in others if other.axes != reading.axes]
    yield from others
    if dialect.overhang == "open" and reading.divided_by == windows.PADDED_TAPS:
        for point, other in [("overhang in the divisor", reading), *others]:
            if other.ceil_mode:
                yield point, other._replace(divided_by=windows.ALL_TAPS)
