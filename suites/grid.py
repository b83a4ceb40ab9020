"""The `grid` suite. It is the same on every seed, and block n is the same in every profile."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from functools import lru_cache

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import activation_range
from poolcheck.cases.fields import Quantization
from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import draws
from poolcheck.suites.axes import Mode
from poolcheck.suites.choices import Choices, Edge, choices_in

BLOCK_CASES = 100
VAST_CASES = 24
_VAST_SIDES = ((40_000, 70_000), (200, 270), (36, 42))  # Past 2^15 cells, and 2^16.
_FILLS = 8
# By turns: the next small geometry, any mixture of edges, the next edge class at the next size, and
# the next small geometry on a whole number of channel blocks.
_THEMES = ("geometry", "mixture", "edge and size") * 2 + ("edge and size", "blocked")


def block(space: Space, variant: Variant, index: int, part: str = "grid") -> list[Case]:
    ranks, pick = choices_in(space, variant), draws.seeded(f"{part} {variant} {index}")
    found = []
    for number in range(index * BLOCK_CASES, (index + 1) * BLOCK_CASES) if ranks else ():
        cycle, place = divmod(number, len(_THEMES))
        theme = _THEMES[place]
        turn = cycle * _THEMES.count(theme) + _THEMES[:place].count(theme)
        # Most tuned code is for two axes.
        tuned = next((choices for choices in ranks if choices.rank == 2), ranks[0])
        if theme == "mixture":
            found.append(draws.draw(pick, pick(ranks)))
        elif theme == "edge and size":
            crossed = _every_edge_and_size(choices := pick((*ranks, tuned)))
            found.append(draws.draw(pick, choices, *crossed[turn % len(crossed)]))
        else:
            choices, size = (ranks[0], "") if theme == "geometry" else (tuned, "blocked")
            small = _every_geometry(choices)
            found.append(draws.draw(pick, choices, size, small[turn % len(small)]))
    return list(dict.fromkeys(filter(None, found)))


def block_of_vast_sizes(space: Space, variant: Variant, index: int) -> list[Case]:
    """A few cases past the sizes at which a buffer fills, an offset wraps or a ratio rounds."""
    ranks, pick = choices_in(space, variant), draws.seeded(f"vast {variant} {index}")
    found: list[Case] = []
    for number in range(VAST_CASES) if ranks else ():
        choices = pick(ranks)
        if not (case := draws.draw(pick, choices, "blocked")):
            continue
        # Each type in turn, as the cases are too few to leave that to chance.
        dtypes = list(dict.fromkeys(choices.options["dtype"]))
        case = case.replace(dtype=dtypes[number // 3 % len(dtypes)], fill="distinct")
        case = case.replace(gradient=case.gradient and case.dtype in inputs.FLOAT_DTYPES)
        if case.quantization:
            case = case.replace(quantization=Quantization(0.5, 0, 0.5, 0))
        if case.clamp:
            case = case.replace(clamp=activation_range(case, 0, math.inf))
        found += [
            each for each in _grown(pick, case, number % 3) if draws.is_drawable(choices, each)
        ]
    return found


def _grown(pick: draws.Pick, case: Case, way: int) -> Iterator[Case]:
    lengths, rank = case.input_shape[2:], case.rank
    if way == 0 and math.prod(geometry.output_shape(case)[2:]) < 10:
        yield case.replace(input_shape=(1, pick((257, 300, 520)), *lengths))
    if way == 1 and case.is_sliding:  # Long strides keep the windows few.
        side = pick(_VAST_SIDES[rank - 1])
        stride = ((side - case.kernel[0] * case.dilation[0]) // 3,) * rank
        yield case.replace(input_shape=(1, 1, *(side,) * rank), stride=stride)
    for _ in range(12) if way == 2 and case.output_size else ():
        sizes = (1,) * (rank - 1) + (pick(range(7, 60)),)
        yield case.replace(input_shape=(1, 1, *sizes[:-1], pick(range(20, 130))), output_size=sizes)


def block_of_fills(space: Space, variant: Variant, index: int) -> list[Case]:
    """Further geometries, each on many inputs."""
    ranks, pick = choices_in(space, variant), draws.seeded(f"fills {variant} {index}")
    found = []
    for _ in range(BLOCK_CASES) if ranks else ():
        choices = pick(ranks)
        if case := draws.draw(pick, choices, pick(("",) * 21 + draws.SIZES)):
            found += draws.in_other_fills(pick, choices, case, _FILLS)
    return found


@lru_cache(maxsize=256)
def _every_geometry(choices: Choices) -> list[Edge | None]:
    if choices.op.windows != "sliding":
        return [None]
    small = [
        Edge(mode, [axis])
        for mode, groups in choices.classes.items()
        for axes in groups.values()
        for axis in axes
        if axis[0] <= 5 and max(axis[1:4]) <= 3 and (_matters(mode) or sum(axis) % 3 == 0)
    ]
    return [*_shuffled(small)] or [None]


@lru_cache(maxsize=256)
def _every_edge_and_size(choices: Choices) -> list[tuple[str, Edge | None]]:
    edges: list[Edge | None] = [None]
    if choices.op.windows == "sliding":
        modes = list(filter(_matters, choices.edges)) or list(choices.edges)
        edges = [edge for mode in modes for edge in choices.edges[mode]]
    # The most kernels switch on the number of channels.
    return _shuffled([(size, edge) for size in ("channels", *draws.SIZES) for edge in edges])


def _matters(mode: Mode) -> bool:
    """Under auto_pad, ceil mode changes nothing, so a few such cases are enough."""
    return mode.auto_pad == "NOTSET" or not mode.ceil_mode


def _shuffled(items: list[draws.Choice]) -> list[draws.Choice]:
    chance = random.Random(0).random
    return sorted(items, key=lambda _: chance())
