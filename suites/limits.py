"""Cases at the very edge: each number at the backend's limit, and long windows with exact sums."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.arrays import inputs
from poolcheck.arrays.fills import MIXED_FILLS, PATTERNS
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.limits import MAX_NUMBER
from poolcheck.cases.space import Space
from poolcheck.features.widths import LEAST_HUGE
from poolcheck.ops import Variant
from poolcheck.suites import draws, invalid, sizes
from poolcheck.suites.axes import Given, Mode
from poolcheck.suites.choices import Choices, choices_in
from poolcheck.suites.widths import counting_types

_SMALL = (3, 2, 1, 1, 0, 0)
_MOST_CELLS = 300_000
_LIGHT_WORK = 12_000
# Windows in which a divisor that is one too large is within the bound of an inexact float32 sum.
# The last is there for smaller errors, such as a reciprocal that is cut short.
_EXACT_TAPS = (4096, 9216, 65_536)
_LONG_TAPS, _LONG_CHANNELS = 257 * 257, 4
_TAPS_THAT_STALL_FLOAT16 = 96 * 96
_NEARLY_ZEROS = MIXED_FILLS[PATTERNS.index("nearly all zeros")]


def light_block(space: Space, variant: Variant, _: int) -> list[Case]:
    """Those that take little work even in a naive loop, such as a stride of 2^31 - 1."""
    return [case for case in _cases(space, variant) if geometry.naive_work(case) <= _LIGHT_WORK]


def heavy_count(space: Space, variant: Variant) -> int:
    """Under a small limit no case goes past 2^15, so these are a type's only wide cases."""
    is_small = space.limit is not None and space.limit <= LEAST_HUGE
    return max(len(counting_types(space, variant)), 1) if is_small else 1


def heavy_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """Block 0 is in the plainest type, and each further block in another."""
    if index:
        dtypes = counting_types(space, variant)[index:][:1]
        if not dtypes:
            return []
        space &= Space.of({"dtype": dtypes})
    return [case for case in _cases(space, variant) if geometry.naive_work(case) > _LIGHT_WORK]


def long_window_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """One window of just over 2^16 taps, on values in no order. Each block has another type.

    In the long windows of `widths.py` the last taps decide. Here any tap may, which shows a count
    that starts again at 2^16, or a rounding term that is kept in 16 bits.
    """
    dtypes = counting_types(space, variant)[index:][:1]
    ranks = sizes.tuned_first(choices_in(space & Space.of({"dtype": dtypes}), variant))
    if not dtypes or not ranks:
        return []
    case = _plain(ranks[0], _one_window(ranks[0], _LONG_TAPS))
    case = case.replace(input_shape=(1, _LONG_CHANNELS, *case.input_shape[2:]))
    cases = [case] if draws.is_drawable(ranks[0], case) else []
    return cases if index else [*cases, *_long_sums_of_powers(space, variant)]


def _long_sums_of_powers(space: Space, variant: Variant) -> Iterator[Case]:
    """A float16 sum of squares near 1 stops growing at 4096, and a wider one does not overflow."""
    ranks = sizes.tuned_first(choices_in(space & Space.of({"dtype": ["float16"]}), variant))
    if ranks and ranks[0].op.family == "lp":
        case = _plain(ranks[0], _one_window(ranks[0], _TAPS_THAT_STALL_FLOAT16))
        case = case.replace(p=2, fill="fractions")
        if draws.is_drawable(ranks[0], case):
            yield case


def _one_window(choices: Choices, taps: int) -> Case:
    sides = [round(taps ** (1 / choices.rank))] * choices.rank
    if choices.op.windows != "sliding":
        return sizes.whole_case(choices, sides, [1] * choices.rank)
    mode = next((m for m in choices.modes if "SAME" not in m.auto_pad), choices.modes[0])
    return sizes.windows_case(choices, [(n, n, n, 1, 0, 0) for n in sides], mode)


def _cases(space: Space, variant: Variant) -> list[Case]:
    found: list[Case] = []
    for place, choices in enumerate(sizes.tuned_first(choices_in(space, variant))):
        made = [*_exact_sums(choices)] if not variant.quantized else []
        # A backend that takes an int64 may still add in an int32.
        for limit in sorted(
            {space.limit or MAX_NUMBER, min(space.limit or MAX_NUMBER, MAX_NUMBER)}
        ):
            made += _at_limit(choices, limit)
        found += [
            case
            for case in made
            if case.cells <= _MOST_CELLS
            and (place == 0 or geometry.naive_work(case) <= _LIGHT_WORK)
            and draws.is_drawable(choices, case)
        ]
    return list(dict.fromkeys(found))


def _exact_sums(choices: Choices) -> Iterator[Case]:
    """Averages of nearly all zeros, whose bound is tight. oracles/avg.py explains that."""
    floats = [dtype for dtype in choices.options["dtype"] if dtype in inputs.FLOAT_DTYPES]
    for taps in _EXACT_TAPS if choices.op.family == "avg" and floats else ():
        case = _plain(choices, _one_window(choices, taps))
        yield case.replace(dtype=floats[0], fill=_NEARLY_ZEROS)


def _at_limit(choices: Choices, limit: int) -> Iterator[Case]:
    """The padded input always stays within the limit too, as a kernel must be able to index it."""
    rank = choices.rank
    if choices.op.windows != "sliding":
        small = _plain(choices, sizes.whole_case(choices, [2] * rank, [1] * rank))
        for axis in range(rank) if limit <= _MOST_CELLS else ():
            lengths = [limit if at == axis else 1 for at in range(rank)]
            for counts in lengths, [1] * rank:
                yield _plain(choices, sizes.whole_case(choices, lengths, counts))
    else:
        small = _plain(choices, sizes.windows_case(choices, [_SMALL] * rank, choices.modes[0]))
        for axis in range(rank):
            for given, mode in _axes_at_limit(choices, limit, axis == rank - 1):
                axes = [given if at == axis else (1, 1, 1, 1, 0, 0) for at in range(rank)]
                if "unlike axes" in choices.forbidden:
                    axes = [given] * rank
                yield _plain(choices, sizes.windows_case(choices, axes, mode))
    for planes in (limit, 1), (1, limit):
        sides = [2] * rank if choices.op.windows == "sliding" else [1] * rank
        yield small.replace(input_shape=(*planes, *sides))
    if choices.op.windows == "sliding":
        # Only a second window shows a distance between pixels that is kept in too few bits.
        yield small.replace(input_shape=(1, limit, *[2] * (rank - 1), 3))


def _axes_at_limit(choices: Choices, limit: int, is_last: bool) -> Iterator[tuple[Given, Mode]]:
    for mode in choices.classes:
        # An output size is often worked out as (length + stride - 1) / stride.
        yield (3, 2, limit, 1, 0, 0), mode
        yield (5, 3, limit, 1, 1, 1), mode
    plainest = choices.modes[0]
    yield (3, 1, 1, limit, 0, 0), plainest
    yield (limit, 2, limit // 2 - 1 or 1, 1, 0, 0), plainest  # The length.
    yield (limit, 1, 1, 1, 0, 0), plainest  # The number of windows.
    yield (limit, 3, 1, 2, 0, 0), plainest  # The same with dilation, which often has its own code.
    yield (limit, limit, limit, 1, 0, 0), plainest  # A kernel that has a cell for each tap.
    if is_last and plainest.auto_pad == "NOTSET" and limit > 3:
        # A kernel and pads over three cells. A naive kernel gives up on it, so there is only one.
        yield (3, limit, limit, 1, (limit - 3) // 2, (limit - 2) // 2), plainest


def _plain(choices: Choices, case: Case) -> Case:
    case = invalid.with_plainest_options(choices, case)
    fill = "scattered" if case.dtype in inputs.INTEGER_DTYPES else "distinct"
    return case.replace(fill=(choices.space.only("fill", [fill]) or choices.fills[False])[0])
