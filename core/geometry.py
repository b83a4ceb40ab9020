"""A pool's pads and output size along each axis."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from poolcheck.config import Config
from poolcheck.dialect import PORTABLE, Dialect

_COPIES_A_TAP = 32  # Even a naive kernel pads with one call of a library.


class Axis(NamedTuple):
    """One axis of a sliding pool, with automatic pads worked out."""

    length: int
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int
    size: int = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def slack(self) -> int:
        return self.length + self.begin + self.end - self.span

    @property
    def same_total(self) -> int:
        """The total pad that SAME calls for, before a negative one is raised to zero."""
        return (ceil_div(self.length, self.stride) - 1) * self.stride + self.span - self.length

    def sized(self, ceil_mode: bool, keeps_last_window: bool = False) -> Axis:
        if not ceil_mode:
            return self._replace(size=self.slack // self.stride + 1)
        size = ceil_div(self.slack, self.stride) + 1
        starts_past_input = (size - 1) * self.stride >= self.length + self.begin
        return self._replace(size=size - (starts_past_input and not keeps_last_window))

    def same_padded(self, total: int, auto_pad: str) -> Axis:
        begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(begin=begin, end=total - begin)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


@lru_cache(maxsize=8192)
def resolve(given: tuple[int, ...], auto_pad: str, ceil_mode: bool, keeps_last: bool) -> Axis:
    """`given` is length, kernel, stride, dilation and the two explicit pads."""
    axis = Axis(*given)
    if auto_pad == "NOTSET":
        return axis.sized(ceil_mode, keeps_last)
    if auto_pad == "VALID":
        return axis.sized(ceil_mode=False)
    padded = axis.same_padded(max(0, axis.same_total), auto_pad)
    return padded._replace(size=ceil_div(axis.length, axis.stride))


def given_axes(case: Config) -> Iterator[tuple[int, ...]]:
    begins, ends = case.pads[: case.rank], case.pads[case.rank :]
    lengths = case.input_shape[2:]
    return zip(lengths, case.kernel, case.stride, case.dilation, begins, ends, strict=True)


def axes(case: Config, dialect: Dialect = PORTABLE) -> tuple[Axis, ...]:
    """The axes of a sliding pool whose numbers are in range."""
    mode = case.auto_pad, case.ceil_mode, dialect.last_ceil_window == "kept"
    return tuple([resolve(given, *mode) for given in given_axes(case)])


def output_shape(case: Config, dialect: Dialect = PORTABLE) -> tuple[int, ...]:
    if case.is_sliding:
        return case.input_shape[:2] + tuple(axis.size for axis in axes(case, dialect))
    return case.input_shape[:2] + (case.output_size or (1,) * case.rank)


def has_axes(case: Config) -> bool:
    """Whether its numbers are in range, so that its windows can be worked out."""
    if not case.is_sliding:
        return min(case.output_size, default=1) > 0
    return (
        min(case.kernel + case.stride + case.dilation) > 0
        and min(case.pads) >= 0
        and (case.auto_pad == "NOTSET" or not any(case.pads))
    )


def window_taps(case: Config) -> int:
    """About how many cells one window holds."""
    if case.is_sliding:
        return math.prod(case.kernel)
    sizes = case.output_size or (1,) * case.rank
    pairs = zip(case.input_shape[2:], sizes, strict=True)
    return math.prod(ceil_div(length, max(size, 1)) for length, size in pairs)


def input_taps(case: Config) -> int:
    """About the most input cells that one window holds."""
    if not case.is_sliding:
        return window_taps(case)
    sides = zip(case.input_shape[2:], case.kernel, case.dilation, strict=True)
    return math.prod([min(kernel, ceil_div(length, step)) for length, kernel, step in sides])


def naive_work(case: Config) -> int:
    """The steps of a kernel that pads its input and then visits every tap."""
    if not has_axes(case):
        return case.cells
    taps = math.prod([max(side, 1) for side in output_shape(case)]) * window_taps(case)
    padded = case.cells
    if case.is_sliding:
        sides = [axis.length + axis.begin + axis.end for axis in axes(case)]
        padded = math.prod([*case.input_shape[:2], *sides])
    return max(taps, padded // _COPIES_A_TAP)
