"""Windows of one size that step over a padded input: the usual pool."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

from poolcheck.dialects.dialect import PORTABLE, Dialect
from poolcheck.features.widths import width_features
from poolcheck.windows.base import Features, Windows, ceil_div, of_all_axes, those_true

_OUT_OF_RANGE = frozenset((
    *("kernel below 1", "stride below 1", "dilation below 1"),
    *("negative pad", "pads together with auto_pad"),
))  # fmt: skip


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


@dataclass(frozen=True)
class SlidingWindows(Windows):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pads: tuple[int, ...]  # All begins, then all ends.
    auto_pad: str
    ceil_mode: bool

    REQUIRED = ("kernel",)
    PER_AXIS: ClassVar[Mapping[str, float]] = {"kernel": 1, "stride": 1, "dilation": 1}
    WIDE_NUMBERS = ("kernel", "output", "pad", "length", "stride", "dilation")

    @classmethod
    def fields_giving(cls, lengths: Sequence[int], sizes: Sequence[int]) -> dict[str, Any]:
        return {"kernel": tuple(n - size + 1 for n, size in zip(lengths, sizes, strict=True))}

    @cached_property
    def given_axes(self) -> tuple[tuple[int, ...], ...]:
        """For each axis: its length, kernel, stride, dilation and the two explicit pads."""
        begins, ends = self.pads[: len(self.lengths)], self.pads[len(self.lengths) :]
        numbers = self.lengths, self.kernel, self.stride, self.dilation, begins, ends
        return tuple(zip(*numbers, strict=True))

    def axes(self, dialect: Dialect) -> tuple[Axis, ...]:
        mode = self.auto_pad, self.ceil_mode, dialect.last_ceil_window == "kept"
        return tuple([resolve(given, *mode) for given in self.given_axes])

    @property
    def are_in_range(self) -> bool:
        return (
            min(self.kernel + self.stride + self.dilation) > 0
            and min(self.pads) >= 0
            and (self.auto_pad == "NOTSET" or not any(self.pads))
        )

    def sizes(self, dialect: Dialect) -> tuple[int, ...]:
        return tuple([axis.size for axis in self.axes(dialect)])

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def input_taps(self) -> int:
        sides = zip(self.lengths, self.kernel, self.dilation, strict=True)
        return math.prod([min(kernel, ceil_div(length, step)) for length, kernel, step in sides])

    @property
    def padded_lengths(self) -> tuple[int, ...]:
        return tuple([axis.length + axis.begin + axis.end for axis in self.axes(PORTABLE)])

    def own_features(self) -> Features:
        along = [axis_features(axis, self.auto_pad, self.ceil_mode) for axis in self.given_axes]
        found = of_all_axes(along, are_unlike=len({axis[1:] for axis in self.given_axes}) > 1)
        if found.isdisjoint(_OUT_OF_RANGE):
            return found
        # With an argument out of range on one axis, the windows of the others mean nothing.
        return found - {"no window fits", "empty window"}


@lru_cache(maxsize=4096)
def _argument_features(axis: Axis, auto_pad: str, ceil_mode: bool) -> Features:
    """What is seen in the arguments as they are given, be they in range or not."""
    pad, same = max(axis.begin, axis.end), auto_pad.startswith("SAME")
    return those_true({
        **{f"{name} below 1": getattr(axis, name) < 1 for name in ("kernel", "stride", "dilation")},
        "negative pad": min(axis.begin, axis.end) < 0,
        "pads together with auto_pad": auto_pad != "NOTSET" and (axis.begin or axis.end),
        "explicit pads": axis.begin or axis.end,
        "explicit pad above half the kernel": pad > max(axis.kernel // 2, 0),
        "explicit pad of a whole kernel": pad >= axis.kernel > 0,
        "uneven pads": axis.begin != axis.end,
        "dilation": axis.dilation != 1,
        "ceil mode": ceil_mode,
        "auto_pad": auto_pad != "NOTSET",
        "VALID": auto_pad == "VALID",
        "SAME": same,
        "SAME_LOWER": auto_pad == "SAME_LOWER",
        "VALID with ceil mode": ceil_mode and auto_pad == "VALID",
        "SAME with ceil mode": ceil_mode and same,
    })  # fmt: skip


@lru_cache(maxsize=16384)
def axis_features(given: tuple[int, ...], auto_pad: str, ceil_mode: bool) -> Features:
    arguments = _argument_features(Axis(0, *given[1:]), auto_pad, ceil_mode)
    if not arguments.isdisjoint(_OUT_OF_RANGE):
        return arguments | _widths(Axis(*given))
    axis = resolve(given, auto_pad, ceil_mode, False)
    length, kernel, stride, dilation, begin, end, size = axis
    reach = (size - 1) * stride + axis.span - begin
    same = auto_pad.startswith("SAME")
    return arguments | _widths(axis) | those_true({
        "no window fits": size < 1,
        "tiled windows": size > 1 and stride == kernel > 1,
        "whole axis": kernel == length > 1,
        "axis of length 1": length == 1,
        "padding": begin or end,
        "uneven pads": begin != end,
        "pad above half the kernel": max(begin, end) > kernel // 2,
        "pad of a whole kernel": max(begin, end) >= kernel,
        "overhang": size > 0 and reach > length + end,
        "dropped window": resolve(given, auto_pad, ceil_mode, True).size > size,
        "empty window": size > 0 and _has_empty_window(axis),
        "negative SAME total": same and axis.same_total < 0,
        "overlapping windows": size > 1 and stride < axis.span,
        "gaps between windows": size > 1 and stride > axis.span,
        "unread tail": reach < length,
        "kernel longer than input": axis.span > length,
        "kernel longer than padded input": axis.slack < 0,
        "several windows": size > 1,
        "wide output": size >= 8,
        "kernel above 1": kernel > 1,
        "kernel above 2": kernel > 2,
        "kernel above 4": kernel > 4,
        "even kernel": kernel % 2 == 0,
        "stride above 1": stride > 1,
        "stride above 2": stride > 2,
        f"kernel {kernel}": True,
        f"stride {stride}": True,
        f"dilation {dilation}": dilation > 1,
    })  # fmt: skip


def _widths(axis: Axis) -> Features:
    if max(axis) < 8 and min(axis) > -8:  # Most are, and then not even the span is wide.
        return frozenset()
    length, kernel, stride, dilation, begin, end, size = axis
    return width_features(
        length=length,
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        pad=max(abs(begin), abs(end)),
        span=axis.span,
        output=max(size, 0),
    )


def _has_empty_window(axis: Axis) -> bool:
    first, last = -axis.begin, (axis.size - 1) * axis.stride - axis.begin
    if first + axis.span <= 0 or last >= axis.length:
        return True
    # Otherwise a window is empty only if its taps step over the whole input.
    starts = range(first, min(last + 1, 0), axis.stride)[: axis.dilation]
    return axis.dilation > axis.length and any(at % axis.dilation >= axis.length for at in starts)
