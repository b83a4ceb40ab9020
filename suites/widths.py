"""Each number of a pool just past each width, on each axis, while the rest stays small."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.limits import MAX_ARGUMENT, MAX_NUMBER
from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import draws, sizes
from poolcheck.suites.axes import Given, Mode
from poolcheck.suites.choices import Choices, choices_in

HEAVY_CASES = 4  # In a block.
_NARROW, _WIDE = (2**6, 2**7, 2**8), (2**16, 2**15)
_HUGE = (2**30, 2**31, 2**32, 2**62, MAX_ARGUMENT)
_LIGHT_WORK, _HEAVY_WORK = 12_000, 300_000
_MOST_CELLS = 300_000
_KEYS = {"kernel": "kernel", "stride": "stride", "dilation": "dilation"}
# A wide one of these means as many taps. The others can be stepped over.
_TAKE_WORK = ("channels", "kernel", "output", "batch", "pad", "taps")


class Target(NamedTuple):
    choices: Choices
    number: str
    axis: int
    width: int


def light_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """Those that take little work even in a naive loop. The ranks take turns, a block each."""
    ranks, pick = (
        sizes.tuned_first(choices_in(space, variant)),
        draws.seeded(f"widths {variant} {index}"),
    )
    if not ranks:
        return []
    choices = ranks[index % len(ranks)]
    wide = _wide(space)[: 1 if index else None]
    targets = [
        Target(choices, number, axis, width)
        for width in (*_NARROW, *wide, *_HUGE)
        for number, axis in _numbers(choices)
        if width in _NARROW
        or (width in _WIDE and number in ("length", "stride", "dilation", "pad"))
        or number in ("stride", "dilation")
    ]
    return _cases(pick, targets, _LIGHT_WORK)


def heavy_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """Those with 2^15 taps or more, the most telling in the first blocks."""
    targets = heavy_targets(space, variant)[index * HEAVY_CASES :][:HEAVY_CASES]
    return _cases(draws.seeded(f"heavy {variant} {index}"), targets, _HEAVY_WORK)


def block_in_each_type(space: Space, variant: Variant, index: int) -> list[Case]:
    """The heavy blocks again, with the types taking turns: a library has a kernel for each.

    They have a second sample, which lies a wide offset after the first.
    """
    dtypes = counting_types(space, variant)
    if not dtypes:
        return []
    number, turn = divmod(index, len(dtypes))
    cases = heavy_block(space & Space.of({"dtype": [dtypes[turn]]}), variant, number)
    doubled = (
        case.replace(input_shape=(max(case.input_shape[0], 2), *case.input_shape[1:]))
        for case in cases
    )
    return [
        one if one.unbatched or space.refusal(two) else two
        for one, two in zip(cases, doubled, strict=True)
    ]


def counting_types(space: Space, variant: Variant) -> list[str]:
    """Those that it offers, less the 16-bit floats, which cannot count that far."""
    offered = (dtype for c in choices_in(space, variant) for dtype in c.options["dtype"])
    return [dtype for dtype in dict.fromkeys(offered) if dtype not in ("float16", "bfloat16")]


@lru_cache(maxsize=64)
def heavy_targets(space: Space, variant: Variant) -> list[Target]:
    ranks = sizes.tuned_first(choices_in(space, variant))
    return [
        Target(choices, number, axis, width)
        for width in _WIDE
        for choices in ranks
        for number, axis in _numbers(choices)
        if number in _TAKE_WORK and (width in _wide(space) or number == "taps")
    ]


def padding_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """Huge kernels and pads over a few cells. A naive kernel gives up on each, so they are few."""
    ranks, pick = (
        sizes.tuned_first(choices_in(space, variant)),
        draws.seeded(f"padding {variant} {index}"),
    )
    if not ranks or ranks[0].op.windows != "sliding" or ranks[0].op.inverts:
        return []
    turns = [(ranks[(index + n) % len(ranks)], width) for n, width in enumerate(_HUGE[:-1])]
    turns += [(choices, MAX_ARGUMENT) for choices in ranks]
    targets = [Target(c, "padding", pick(range(c.rank)), width) for c, width in turns]
    return _cases(pick, targets, math.inf)


def _wide(space: Space) -> list[int]:
    """The wider first: what survives that has survived the narrower, unless it refused."""
    return [width for width in _WIDE if width < (space.limit or MAX_NUMBER)]


def _numbers(choices: Choices) -> Iterator[tuple[str, int]]:
    yield "channels", 0
    for number in choices.op.window_kind.WIDE_NUMBERS:
        yield from ((number, axis) for axis in reversed(range(choices.rank)))
    yield "batch", 0
    if choices.rank > 1:
        yield "taps", 0


def _cases(pick: draws.Pick, targets: list[Target], most_work: float) -> list[Case]:
    found = (
        sizes.first_drawable(target.choices, partial(_case, pick, target), most_work)
        for target in targets
        if target.width <= _most(target)
        and max(target.choices.space.values.get(_KEYS.get(target.number, ""), [math.inf]))
        > target.width
    )
    return list(dict.fromkeys(filter(None, found)))


def _most(target: Target) -> int:
    """A `limit` is on each side of a window, and not on their product."""
    limit = target.choices.space.limit or MAX_NUMBER
    return int(limit**target.choices.rank) if target.number == "taps" else limit


def _case(pick: draws.Pick, target: Target) -> Case | None:
    choices, number, axis, width = target
    limit = choices.space.limit or MAX_NUMBER
    # One past the width wraps to 1. A lost tap of an average shows only if more are lost.
    value = min(width + pick((1, 1, 2, 3, min(width // 16, 2000) + 1)), _most(target))
    if width in _HUGE:
        value = min(width + pick((0, 1, 2)), limit)
    if choices.op.windows == "sliding":
        case = _sliding(pick, target, value)
    else:
        case = _adaptive(pick, target, value)
    if number == "pad" and max(geometry.axes(case)[axis][4:6]) < width:  # auto_pad chose another.
        return None
    planes = {"channels": (1, value), "batch": (value, 1)}.get(number, ())
    if width >= min(_WIDE) and not planes and not choices.space.required:
        planes = (1, 1)
    fill = "peak_last" if number in ("kernel", "taps") else ""
    if fill and not choices.space.required:
        planes = (1, 1)
    case = sizes.dressed(pick, choices, case, planes, fill)
    if width >= min(_WIDE) or fill:
        case = sizes.in_main_type(choices, case)
    if width == max(_WIDE) and True in choices.gradients and case.dtype in inputs.FLOAT_DTYPES:
        case = case.replace(gradient=not case.clamp)
    # A kernel that counts in its `limit` must have room for the padded input too.
    fits = (
        limit == MAX_ARGUMENT
        or not case.is_sliding
        or all(axis.length + axis.begin + axis.end <= limit for axis in geometry.axes(case))
    )
    return case if fits and case.cells <= _MOST_CELLS else None


def _adaptive(pick: draws.Pick, target: Target, value: int) -> Case:
    choices, number, axis, width = target
    lengths = [
        pick((1, 1, 1, 2) if width > max(_NARROW) else (1, 2, 3)) for _ in range(choices.rank)
    ]
    counts = [pick((1, length)) for length in lengths]
    if number == "taps":
        lengths, counts = [_side(value, choices.rank)] * choices.rank, [1] * choices.rank
    elif number == "kernel":  # torch takes another path to size 1 on every axis.
        counts[axis] = (
            1
            if choices.op.windows == "global"
            else pick((1, 2, 2, 2) if width in _NARROW else (1, 2))
        )
        lengths[axis] = value * counts[axis] - pick((0, counts[axis] - 1))
    elif number == "length":
        lengths[axis], counts[axis] = value, pick((3, 5, 7))
    elif number == "output":
        lengths[axis], counts[axis] = pick((value, value + 2, value + 3, 3)), value
    if "unlike axes" in choices.forbidden:
        counts = [counts[axis]] * choices.rank
    return sizes.whole_case(choices, lengths, counts)


def _side(taps: int, rank: int) -> int:
    return next(side for side in range(taps + 1) if side**rank >= taps)


def _sliding(pick: draws.Pick, target: Target, value: int) -> Case:
    choices, number, axis, width = target
    mode = pick(choices.modes)
    plainest = choices.edges[mode][0].axes
    small = [pick(plainest[: 40 if width in _NARROW else 4]) for _ in range(choices.rank)]
    if width in _HUGE:  # Or the window's area would be past the width too.
        small = [pick(plainest[:2]) for _ in small]
    if number == "taps":
        side = _side(value, choices.rank)
        return sizes.windows_case(
            choices, [_grown(pick, "kernel", small[0], side, mode)] * choices.rank, mode
        )
    if number in ("batch", "channels"):
        axis = pick(range(choices.rank))
    small[axis] = grown = _grown(pick, number, small[axis], value, mode)
    if "unlike axes" in choices.forbidden:
        shortest = max(geometry.Axis(*grown).span - grown[4] - grown[5], 1)
        small = [grown if n == axis else (shortest, *grown[1:]) for n in range(choices.rank)]
    return sizes.windows_case(choices, small, mode)


def _grown(pick: draws.Pick, number: str, small: Given, value: int, mode: Mode) -> Given:
    """One of the ways in which an axis can have that number. The last window ends the input."""
    length, kernel, stride, dilation, begin, end = small
    span, is_same = geometry.Axis(*small).span, mode.auto_pad.startswith("SAME")
    match number:
        case "kernel":
            step = value - value // 3 if is_same else stride
            return value + pick((0, step if value < min(_WIDE) else 0)), value, step, 1, 0, 0
        case "output" if value >= min(_WIDE):
            kernel = pick((2, 2, kernel))
            return value + kernel - 1, kernel, 1, 1, 0, 0
        case "output":
            return (value - 1) * stride + span, kernel, stride, dilation, 0, 0
        case "length":
            step = pick((value // 3 + 1, value // 3 + 1, stride))
            return geometry.ceil_div(value, step) * step + span, kernel, step, dilation, 0, 0
        case "stride" if value >= min(_HUGE):
            return pick((length, length + 2)), kernel, value, dilation, begin, end
        case "stride":
            return value + span, kernel, value, dilation, 0, 0
        case "dilation" if value >= min(_HUGE):
            return 3, 1, stride, value, 0, 0
        case "dilation":
            return value + pick((1, 3)), 2, value if is_same else stride, value, 0, 0
        case "pad":
            return pick(_padded(value))
        case "padding":
            ways = [
                (3, value, value, 1, value // 2, value // 2),
                (3, value | 1, 2, 1, value // 2, value // 2),
            ]
            return ways[0] if value == MAX_ARGUMENT else pick(ways)
    # The planes are wide. A window of one tap would never enter the loop that combines them.
    pair = span if kernel > 1 else 2
    return pick(((pair, max(kernel, 2), stride, dilation, 0, 0), (3, 3, stride, 1, 0, 0)))


def _padded(pad: int) -> list[Given]:
    """Where the pad wraps, each of these has other cells in its windows."""
    return [
        (3, 2 * pad + 1, 2, 1, pad, pad),  # As SAME pads, and as far as torch does.
        (5, pad + 2, 2, 1, pad, 0),
        (pad + 3, 2 * pad + 1, pad + 2, 1, pad, pad),
        (3, 3, 1, pad, pad, pad),
        (3, 2, pad, 1, pad, 1),
    ]
