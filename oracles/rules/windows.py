"""Changed rules for where the windows lie, and how many there are."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from poolcheck.cases.case import Case
from poolcheck.cases.geometry import Axis
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.rules.rule import Rule
from poolcheck.oracles.windows import table_of
from poolcheck.result import Array


def _same(change: Callable[[Axis, str], Axis]) -> Callable[[Reading], Reading]:
    def apply(reading: Reading) -> Reading:
        mode = reading.case.auto_pad
        return reading.resized(lambda axis: change(axis, mode)) if "SAME" in mode else reading

    return apply


def _sized(**mode: Any) -> Callable[[Reading], Reading]:
    return lambda reading: reading._replace(**mode).resized() if reading.case.ceil_mode else reading


def _keeps_last_window(reading: Reading) -> Reading:
    """Under SAME too, where rounding up can add no other window than that."""
    if reading.keeps_last_window or reading.case.auto_pad == "VALID":
        return reading
    return _sized(ceil_mode=True, keeps_last_window=True)(reading)


def _adaptive(
    bounds: Callable[[Array, int, int], tuple[Array, Array]],
) -> Callable[[Reading], Reading]:
    def along(length: int, size: int) -> Array:
        first, stop = (np.clip(b, 0, length) for b in bounds(np.arange(size), length, size or 1))
        return table_of(first, stop)

    def place(case: Case, _: Dialect) -> list[Array]:
        return list(map(along, case.input_shape[2:], case.output_size))

    return lambda reading: reading._replace(place=place)


def _undilated_same(reading: Reading) -> Reading:
    def padded(axis: Axis, mode: str) -> Axis:
        total = axis._replace(dilation=1).same_total
        if total >= 0 or reading.dialect.negative_same_total != "open":
            return axis.same_padded(max(0, total), mode)
        begin = math.trunc((total + (mode == "SAME_LOWER")) / 2)  # As C divides.
        return axis._replace(begin=begin, end=total - begin)

    if set(reading.case.dilation) == {1}:
        return reading
    reading = _same(padded)(reading)
    if reading.case.is_max:
        return reading
    return reading.with_axes(
        lambda a: a._replace(length=a.length + min(a.end, 0), end=max(a.end, 0))
    )


def _cropping_same(axis: Axis, mode: str) -> Axis:
    total = axis.same_total
    half = math.trunc(total / 2)  # As C divides.
    begin = half if mode == "SAME_UPPER" else total - half
    return axis._replace(begin=begin, end=total - begin)


def _negative_remainder(axis: Axis) -> Axis:
    return axis._replace(size=axis.size + (axis.slack < 0 and axis.slack % axis.stride > 0))


def _other_same(axis: Axis, mode: str) -> Axis:
    return axis._replace(begin=axis.end, end=axis.begin)


def _upper_depth(reading: Reading) -> Reading:
    if len(reading.axes) < 3 or reading.case.auto_pad != "SAME_LOWER":
        return reading
    return reading._replace(axes=(_other_same(reading.axes[0], ""), *reading.axes[1:]))


def _drop_forgets_pad(axis: Axis) -> Axis:
    size = axis.sized(True, keeps_last_window=True).size
    return axis._replace(size=size - ((size - 1) * axis.stride >= axis.length))


def _reversed_axes(reading: Reading) -> Reading:
    pairs = zip(reading.axes, reversed(reading.axes), strict=True)
    return reading._replace(axes=tuple(b._replace(length=a.length) for a, b in pairs)).resized()


def _interleaved_pads(reading: Reading) -> Reading:
    pads = [axis.begin for axis in reading.axes] + [axis.end for axis in reading.axes]
    axes = [a._replace(begin=pads[2 * n], end=pads[2 * n + 1]) for n, a in enumerate(reading.axes)]
    return reading._replace(axes=tuple(axes)).resized()


def _lower_as_floored_upper(reading: Reading) -> Reading:
    def padded(axis: Axis) -> Axis:
        size = axis.length // axis.stride
        total = (size - 1) * axis.stride + axis.span - axis.length
        return axis._replace(begin=total // 2, end=total - total // 2, size=size)

    return reading.with_axes(padded) if reading.case.auto_pad == "SAME_LOWER" else reading


def _lower_rounded_down(reading: Reading) -> Reading:
    if reading.case.auto_pad != "SAME_LOWER":
        return reading
    as_upper = _lower_as_floored_upper(reading)
    return as_upper.with_axes(lambda axis: _other_same(axis, ""))


def _overhang_split(axis: Axis) -> Axis:
    half = max(0, (axis.size - 1) * axis.stride - axis.slack) // 2
    return axis._replace(begin=axis.begin + half, end=axis.end - half)


def _pads_twice(reading: Reading) -> Reading:
    if not reading.ceil_mode:
        return reading
    return reading.with_axes(lambda axis: axis._replace(size=axis.size + axis.begin + axis.end))


RULES = {
    "same-ignores-dilation": Rule(
        "SAME padding is computed from the undilated kernel", "sliding", _undilated_same
    ),
    "same-crops": Rule("a negative SAME total crops the input", "sliding", _same(_cropping_same)),
    "same-odd-cell": Rule(
        "the odd cell of SAME padding goes to the other end", "sliding", _same(_other_same)
    ),
    "same-lower-depth": Rule(
        "under SAME_LOWER, the first of three axes is padded as under SAME_UPPER",
        "sliding",
        _upper_depth,
    ),
    "same-lower-floored": Rule(
        "SAME_LOWER is padded as SAME_UPPER, with the output size rounded down",
        "sliding",
        _lower_as_floored_upper,
    ),
    "same-lower-rounds-down": Rule(
        "under SAME_LOWER the output size is rounded down, and the pads follow from that",
        "sliding",
        _lower_rounded_down,
    ),
    "ignores-auto-pad": Rule(
        "it ignores auto_pad", "sliding", _same(lambda axis, _: axis._replace(begin=0, end=0))
    ),
    "ignores-dilation": Rule(
        "it ignores dilation", "sliding", lambda r: r.resized(lambda a: a._replace(dilation=1))
    ),
    "taps-ignore-dilation": Rule(
        "the output is sized for the dilation, but the taps are adjacent",
        "sliding",
        lambda r: r.with_axes(lambda a: a._replace(dilation=1)),
    ),
    "ignores-pads": Rule(
        "it ignores the pads",
        "sliding",
        lambda r: r.resized(lambda a: a._replace(begin=0, end=0)),
        one_with="pads-interleaved",
    ),
    "begin-pad-at-end": Rule(
        "it puts the begin pad at the end, and ignores the end pad",
        "sliding",
        lambda r: r.resized(lambda a: a._replace(begin=0, end=a.begin)),
        one_with="pads-interleaved",
    ),
    "begin-pad-twice": Rule(
        "it uses the begin pad at both ends",
        "sliding",
        lambda r: r.resized(lambda a: a._replace(end=a.begin)),
    ),
    "pads-swapped": Rule(
        "begin and end pads change places",
        "sliding",
        lambda r: r.resized(lambda a: _other_same(a, "")),
        one_with="pads-interleaved",
    ),
    "pads-interleaved": Rule(
        "it reads the pads as begin, end, begin, end", "sliding", _interleaved_pads
    ),
    "axes-reversed": Rule(
        "it applies the arguments to the axes in reverse order", "sliding", _reversed_axes
    ),
    "stride-is-kernel": Rule(
        "it strides by the kernel",
        "sliding",
        lambda r: r.resized(lambda a: a._replace(stride=a.kernel)),
    ),
    "keeps-last-window": Rule(
        "it keeps the last ceil window, though that starts past the input",
        "sliding",
        _keeps_last_window,
        convention={"last_ceil_window": "kept"},
    ),
    "drops-last-window": Rule(
        "it drops the last ceil window, which starts past the input",
        "sliding",
        lambda r: _sized(keeps_last_window=False)(r) if r.ceil_mode else r,
        convention={"last_ceil_window": "dropped"},
    ),
    "ignores-ceil-mode": Rule("it ignores ceil_mode", "sliding", _sized(ceil_mode=False)),
    "drop-forgets-pad": Rule(
        "it leaves out the begin pad when it decides to drop the last ceil window",
        "sliding",
        lambda r: r.with_axes(_drop_forgets_pad) if r.ceil_mode else r,
    ),
    "ceil-with-auto-pad": Rule(
        "ceil_mode changes the size under auto_pad", "sliding", _sized(ceil_mode=True)
    ),
    "negative-remainder": Rule(
        "in ceil mode, a kernel longer than the padded input gives one window too many",
        "sliding",
        lambda r: r.with_axes(_negative_remainder) if r.ceil_mode else r,
    ),
    "ceil-pads-twice": Rule(
        "in ceil mode, the output size counts the pads twice", "sliding", _pads_twice, ("shape",)
    ),
    "overhang-split": Rule(
        "half of a ceil window's overhang goes before the input, which shifts every window",
        "sliding",
        lambda r: r.with_axes(_overhang_split) if r.ceil_mode else r,
    ),
    "always-ceil": Rule(
        "it rounds the size up without ceil_mode",
        "sliding",
        lambda r: r._replace(ceil_mode=True).resized(),
    ),
    "adaptive-floor-end": Rule(
        "an adaptive window's end is rounded down",
        "adaptive",
        _adaptive(lambda i, length, n: (i * length // n, (i + 1) * length // n)),
    ),
    "adaptive-fixed-window": Rule(
        "it pools with one fixed kernel and stride",
        "adaptive",
        _adaptive(lambda i, length, n: (i * (length // n), length - (n - 1 - i) * (length // n))),
    ),
}
