"""What the levels of the crossed factors mean: from one row of the table to a case."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from poolcheck.arrays import inputs
from poolcheck.arrays.fills import MIXED_FILLS
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import ACTIVATIONS, activation_range
from poolcheck.cases.fields import Quantization
from poolcheck.suites import sizes
from poolcheck.suites.axes import Given, Mode
from poolcheck.suites.choices import Choices
from poolcheck.suites.draws import Pick

Row: TypeAlias = Mapping[str, Any]  # A level for each factor.

_AXES = ("first of three axes", "axis before", "last axis")


class Padding(NamedTuple):
    mode: Mode
    at_begin: bool = False
    at_end: bool = False

    def is_offered(self, choices: Choices) -> bool:
        needs = {"padding", "explicit pads"} if self.at_begin or self.at_end else set()
        if needs and not choices.space.only("pads", [1]):
            return False
        needs |= {"uneven pads"} if self.at_begin != self.at_end else set()
        return self.mode in choices.classes and choices.forbidden.isdisjoint(needs)


PADDINGS = {
    "none": Padding(Mode()),
    "VALID": Padding(Mode("VALID")),
    "SAME_UPPER": Padding(Mode("SAME_UPPER")),
    "both ends": Padding(Mode(), True, True),
    "begin": Padding(Mode(), True, False),
    "end": Padding(Mode(), False, True),
    "SAME_LOWER": Padding(Mode("SAME_LOWER")),
    "ceil": Padding(Mode(ceil_mode=True)),
    "ceil and both ends": Padding(Mode(ceil_mode=True), True, True),
}


class Window(NamedTuple):
    """Along one axis."""

    kernel: int
    stride: int
    dilation: int = 1
    is_whole: bool = False  # Whether the axis has this one window, and no other cell.


_ONE_CELL = Window(1, 1, is_whole=True)


def case_of(pick: Pick, choices: Choices, row: Row) -> Case | None:
    """It draws one member of each level, and the options that are no factor."""
    if "form" in row:
        windows = _network_windows(row, choices.rank)
    else:
        windows = _classed_windows(pick, choices, row)
    if not windows:
        return None
    counts = _window_counts(pick, row["plane"], choices.rank)
    counts = [1 if window.is_whole else n for window, n in zip(windows, counts, strict=True)]
    if choices.op.windows == "sliding":
        padding = PADDINGS[row["padding"]]
        axes = [_axis(pick, row, *each) for each in zip(windows, counts, strict=True)]
        if "unlike axes" in choices.forbidden:
            axes = axes[-1:] * choices.rank
        case = sizes.windows_case(choices, axes, padding.mode)
    else:
        if choices.op.windows == "global":
            counts = [1] * choices.rank
        lengths = [(n - 1) * w.stride + w.kernel for w, n in zip(windows, counts, strict=True)]
        case = sizes.whole_case(choices, lengths, counts)
    shape = row["batch"], pick(row["channels"]), *case.input_shape[2:]
    case = with_dtype(pick, choices, case.replace(input_shape=shape), row["dtype"])
    case = case.replace(
        **{name: pick(choices.options[name]) for name in choices.op.options},
        layout=row["layout"],
        spelling=pick(choices.spellings),
    )
    if row["clamp"] != "none":
        return case.replace(clamp=clamp_of(pick, case, row["clamp"] == "activation"))
    return case.replace(gradient=case.dtype in inputs.FLOAT_DTYPES and pick(choices.gradients))


def _network_windows(row: Row, rank: int) -> list[Window]:
    window, single_tap = Window(*row["kernel and stride"]), Window(1, 1)
    if row["form"] == "square":
        return [window] * rank
    other = _ONE_CELL if row["form"] in ("one row", "one column") else single_tap
    if row["form"] in ("one row", "along rows"):
        return [*[other] * (rank - 1), window]
    return [window, *[other] * (rank - 1)]


def _classed_windows(pick: Pick, choices: Choices, row: Row) -> list[Window]:
    """The axes that have more than one tap share the row's taps. With none, there is no window."""
    classes = [row[axis] for axis in _AXES[-choices.rank :]]
    sharing = sum(name not in ("one cell", "one tap") for name in classes)
    taps = pick(row["taps"])
    if not sharing and taps > 4:
        return []
    kernels = iter(_sides(pick, taps, sharing))
    windows = []
    for name in classes:
        if name == "one cell":
            windows.append(_ONE_CELL)
            continue
        kernel = 1 if name == "one tap" else _offered(choices, "kernel", next(kernels))
        stride = {
            "one tap": pick((1, 1, 2)),
            "tiled": kernel,
            "overlapping": pick((2, kernel // 2 + 1)),
            "gaps": kernel + pick((1, 2)),
            "whole axis": pick((1, kernel)),
            "dilated": pick((1, 2)),
        }.get(name, 1)
        dilation = pick((2, 2, 3)) if name == "dilated" else 1
        stride = _offered(choices, "stride", stride)
        windows.append(Window(kernel, stride, dilation, name == "whole axis"))
    return windows


def _sides(pick: Pick, taps: int, count: int) -> list[int]:
    """So many sides above 1, whose product is the taps if they have such factors, or else more."""
    if count < 2:
        return [max(taps, 2)] * count
    divisors = [side for side in range(2, taps // 2 + 1) if taps % side == 0] or [2]
    side = pick(divisors)
    return [side, *_sides(pick, geometry.ceil_div(taps, side), count - 1)]


def _offered(choices: Choices, key: str, number: int) -> int:
    """The nearest number that `supports` lists for that key."""
    nearest: int = min(choices.space.values.get(key, [number]), key=lambda n: abs(n - number))
    return nearest


def _window_counts(pick: Pick, plane: str, rank: int) -> list[int]:
    if plane == "one window":
        return [1] * rank
    if plane == "few windows":
        return [pick((1, 2) if axis < rank - 2 else (2, 3, 3)) for axis in range(rank)]
    others, many = [pick((1, 1, 2)) for _ in range(rank - 1)], pick((4, 5, 7, 8, 9, 17))
    return [*others, many] if plane == "wide" else [many, *others]


def _axis(pick: Pick, row: Row, window: Window, count: int) -> Given:
    """An axis with about `count` windows, of which the padding may add one."""
    kernel, stride, dilation, is_whole = window
    (auto_pad, ceil_mode), at_begin, at_end = PADDINGS[row["padding"]]
    pad = min(kernel // 2, pick((1, 3)))
    begin, end, span = pad * at_begin, pad * at_end, dilation * (kernel - 1) + 1
    # Only cells that are left over give ceil mode, or SAME over tiles, anything to pad.
    is_same = auto_pad.startswith("SAME")
    has_leftover = ceil_mode or row.get("leftover", pick((True, is_same, False)))
    leftover = pick(range(1, stride)) if has_leftover and stride > 1 else 0
    if is_whole:
        length = span
    elif is_same:
        length = max((count - 1) * stride + min(span, stride + 2), count * stride) + leftover
    else:
        length = (count - 1) * stride + span + leftover - (begin + end) * (count > 1)
    return length, kernel, stride, dilation, begin, end


def with_dtype(pick: Pick, choices: Choices, case: Case, dtype: str) -> Case:
    """In that type, with a fill and a quantization that suit it, and no clamp or gradient."""
    quantization = _quantization(pick, choices, dtype) if choices.variant.quantized else None
    fill = pick(fills_for(choices, dtype, math.prod(case.input_shape[:2])))
    return case.replace(
        dtype=dtype, quantization=quantization, fill=fill, clamp=None, gradient=False
    )


def fills_for(choices: Choices, dtype: str, planes: int) -> Sequence[str]:
    """Mostly mixed planes. A saturated plane hides a lost tap, so few planes are seldom mixed."""
    is_float = dtype in inputs.FLOAT_DTYPES
    varied = "distinct" if is_float else "scattered"
    fills = [*MIXED_FILLS, *[varied] * (2 if planes >= len(MIXED_FILLS) else 8)]
    return choices.space.only("fill", fills) or choices.fills[is_float]


def _quantization(pick: Pick, choices: Choices, dtype: str) -> Quantization:
    """The scale and the zero point put both ends of a ReLU6 well inside the type's range."""
    lowest, highest = (int(end) for end in inputs.RANGES[dtype][:2])
    scale, quarter = 12.8 / (highest - lowest + 1), (highest - lowest) // 4
    zero = 0 if "zero point" in choices.forbidden else lowest + quarter + pick((0, 1, 40))
    if "requantized" in choices.forbidden or pick((True, True, False)):
        return Quantization(scale, zero, scale, zero)
    return Quantization(scale, zero, scale * pick((0.5, 2, 1.25)), zero + pick((0, 7)))


def clamp_of(pick: Pick, case: Case, is_activation: bool) -> tuple[float, float]:
    """An activation's range, or one that cuts only the outer values of a fill, and hides less."""
    if is_activation:
        return activation_range(case, *ACTIVATIONS[pick(("RELU6", "RELU6", *ACTIVATIONS))])
    if case.dtype in inputs.FLOAT_DTYPES:
        return -6.5, 7.5
    lowest, highest = inputs.RANGES[case.dtype][:2]
    margin = int(highest - lowest) // 32
    return lowest + margin, highest - margin
