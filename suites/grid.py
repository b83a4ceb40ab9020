"""The `grid` suite. It is the same on every seed, and block n is the same in every profile."""

from __future__ import annotations

import random
from functools import lru_cache

from poolcheck.case import Case
from poolcheck.ops import Variant
from poolcheck.space import Space
from poolcheck.suites import draws
from poolcheck.suites.choices import Choices, Edge, choices_in

BLOCK_CASES = 100
_FILLS = 8


def block(space: Space, variant: Variant, index: int) -> list[Case]:
    """In turn: the next small geometry, any mixture of edges, and the next edge at the next size."""
    ranks, pick = choices_in(space, variant), draws.seeded(f"grid {variant} {index}")
    found = []
    for number in range(index * BLOCK_CASES, (index + 1) * BLOCK_CASES) if ranks else ():
        turn, theme = divmod(number, 3)
        if theme == 0:
            small = _every_geometry(ranks[0])
            found.append(draws.draw(pick, ranks[0], "", small[turn % len(small)]))
        elif theme == 1:
            found.append(draws.draw(pick, pick(ranks)))
        else:
            choices = pick((*ranks, *ranks[1:2]))  # Most tuned code is for two axes.
            crossed = _every_edge_and_size(choices)
            found.append(draws.draw(pick, choices, *crossed[turn % len(crossed)]))
    return list(dict.fromkeys(filter(None, found)))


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
        if axis[0] <= 5 and max(axis[1:4]) <= 3
    ]
    return [*_shuffled(small)] or [None]


@lru_cache(maxsize=256)
def _every_edge_and_size(choices: Choices) -> list[tuple[str, Edge | None]]:
    edges: list[Edge | None] = [None]
    if choices.op.windows == "sliding":
        edges = [edge for of_mode in choices.edges.values() for edge in of_mode]
    # The most kernels switch on the number of channels.
    return _shuffled([(size, edge) for size in ("channels", *draws.SIZES) for edge in edges])


def _shuffled(items: list[draws.Choice]) -> list[draws.Choice]:
    chance = random.Random(0).random
    return sorted(items, key=lambda _: chance())
