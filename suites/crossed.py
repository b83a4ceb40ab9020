"""Crossed cases: every three factors together, in every combination of their levels.

A tuned kernel goes wrong where several things meet. An int16 sum in a vector body overflows only
with an average, 16 channels and over 256 taps, all at once. Trying every combination of the eleven
factors below would take billions of cases, but every combination of any three takes 1,331.

Each factor has eleven slots, and a common level fills several. The case for the polynomial
a x^2 + b x + c gives factor number x the slot that is the polynomial's value, modulo 11. Exactly
one such polynomial passes through any three points, so every three slots meet in exactly one case
(K. A. Bush, "Orthogonal arrays of index unity", 1952). The 121 cases with one value of a make a
block, and likewise hold every pair of slots. The op is a further factor, as each op has its own
blocks. The fill is none, as an input has all the patterns at once (see fills.py).

Baselines rebuild these blocks by name, so neither the tables nor their order may ever change.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.of_case import plane_features
from poolcheck.ops import Variant
from poolcheck.suites import draws, sizes
from poolcheck.suites.choices import Choices, choices_in
from poolcheck.suites.crossed_levels import PADDINGS, Row, case_of

SLOTS = 11  # A prime, and no less than the number of factors.
BLOCK_CASES = SLOTS**2
# The taps of one image. The most channels and the most taps fit together in one window.
_MOST_WORK = 90_000
_TRIES = 3  # A level is a class, and a backend may refuse only some of its members.

# fmt: off
_WINDOWS = (
    "tiled", "unit stride", "overlapping", "whole axis", "one cell", "one tap", "gaps", "dilated",
    "tiled", "unit stride", "overlapping",
)
# The first level of each factor is the plainest. Of a tuple of numbers, any one is drawn.
_SHARED: dict[str, Sequence[Any]] = {
    "dtype": ("float32", *inputs.DTYPES, "float32"),
    # Below, at and past the widths of vectors, and past a block of 64 and of 256.
    "channels": (
        (1,), (2, 3), (4,), (5, 6, 7), (8,), (9, 11, 12, 15), (16, 32), (17, 20, 24, 27, 31),
        (33, 40, 48, 63), (64, 65, 72, 129), (257, 264, 272, 283),
    ),
    "plane": ("one window", "few windows", "wide", "one window", "few windows", "deep"),
    "padding": tuple(PADDINGS),
    "clamp": ("none", "activation", "none", "inner range"),
    "batch": (1, 2, 1, 1, 1, 3, 1, 1, 2, 1, 1),
    "layout": ("contiguous", "channels_last", "transposed", "channels_last"),
}
TABLES: dict[str, Mapping[str, Sequence[Any]]] = {
    "crossed": {
        **_SHARED,
        "last axis": _WINDOWS,
        "axis before": _WINDOWS,
        "first of three axes": _WINDOWS,
        # Kernels take 8 or 9 taps in a pass, and a byte's sum leaves an int16 past 256 taps.
        "taps": (
            (2, 3, 4), (4, 6), (5, 6, 8), (9,), (10, 12, 15), (16, 17), (18, 20, 24), (25, 26, 27),
            (28, 36, 49), (64, 65, 81), (258, 272, 289, 300),
        ),
    },
    # The windows of real networks, for which libraries keep fast paths.
    "favoured": {
        **_SHARED,
        "kernel and stride": (
            (2, 2), (3, 2), (3, 1), (2, 1), (3, 3), (4, 4), (5, 1), (5, 3), (7, 7), (7, 1), (1, 2),
        ),
        "form": (
            "square", "one row", "square", "one column", "along rows", "square", "along columns",
        ),
        "leftover": (False, True),  # Whether the stride leaves cells over at the end of an axis.
    },
}
# fmt: on


def block_numbers(space: Space, variant: Variant, count: int) -> list[int]:
    """So many blocks in the most tuned rank, and a tenth as many in each other rank.

    Past eleven, the table starts again with other members of each level.
    """
    ranks = len(choices_in(space, variant))
    return [
        (number // SLOTS * ranks + place) * SLOTS + number % SLOTS
        for place in range(ranks)
        for number in range(count // 10 if place else count)
    ]


def block(table: str, space: Space, variant: Variant, index: int) -> list[Case]:
    ranks = sizes.tuned_first(choices_in(space, variant))
    if not ranks:
        return []
    choices, pick = ranks[index // SLOTS % len(ranks)], draws.seeded(f"{table} {variant} {index}")
    levels = offered_levels(choices, TABLES[table])
    if not all(levels.values()):
        return []
    found = (_cases(pick, choices, levels, row) for row in rows(levels, index % SLOTS))
    return list(dict.fromkeys(itertools.chain.from_iterable(found)))


def rows(levels: Mapping[str, Sequence[Any]], a: int) -> Iterator[Row]:
    """One for each polynomial with this leading coefficient."""
    for b, c in itertools.product(range(SLOTS), repeat=2):
        yield {
            factor: own[(a * x * x + b * x + c) % SLOTS % len(own)]
            for x, (factor, own) in enumerate(levels.items())
        }


def offered_levels(choices: Choices, table: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """The table, less the levels that the backend rules out whatever the other factors are."""
    levels = {factor: list(own) for factor, own in table.items()}
    for name in "dtype", "layout":
        offered = choices.options[name]
        levels[name] = [value for value in levels[name] if value in offered] or list(offered)
    channels = (tuple(n for n in own if _takes_planes(choices, 2, n)) for own in table["channels"])
    levels["channels"] = list(filter(None, channels))
    levels["batch"] = [n for n in table["batch"] if _takes_planes(choices, n, None)]
    levels["clamp"] = [
        level
        for level in table["clamp"]
        if (level != "none") in choices.clamps
        and not (level == "inner range" and "other clamp" in choices.forbidden)
    ]
    if choices.op.windows == "sliding":
        levels["padding"] = [name for name in PADDINGS if PADDINGS[name].is_offered(choices)]
    if "dilation" in choices.forbidden or not choices.space.only("dilation", [2]):
        for factor in {"last axis", "axis before", "first of three axes"} & levels.keys():
            levels[factor].remove("dilated")
    return levels


def _takes_planes(choices: Choices, batch: int, channels: int | None) -> bool:
    """Whether `requires` lets that batch through or, if they are given, those channels."""
    of_batch = {"batch", "several planes"}
    if channels is None:
        return batch == 1 or choices.forbidden.isdisjoint(of_batch)
    words, possible = plane_features(1, channels), plane_features(1, 256) - of_batch
    needed = [wanted for wanted in choices.space.required if wanted <= possible]
    return choices.forbidden.isdisjoint(words) and not any(map(words.isdisjoint, needed))


def _cases(
    pick: draws.Pick, choices: Choices, levels: Mapping[str, Sequence[Any]], row: Row
) -> list[Case]:
    """The row's case or, where two of its levels cannot go together, one case without each.

    Between them, those two cases hold every triple of the row that any case can hold.
    """
    if case := _drawable(pick, choices, row, _TRIES):
        return [case]
    plainer = ({**row, factor: own[0]} for factor, own in levels.items() if row[factor] != own[0])
    return list(filter(None, (_drawable(pick, choices, other, 1) for other in plainer)))[:3]


def _drawable(pick: draws.Pick, choices: Choices, row: Row, tries: int) -> Case | None:
    # Padding makes a few windows of one, and the most channels and taps must meet padding too.
    most_work = _MOST_WORK * row["batch"] * (3 if row["plane"] == "one window" else 1)
    for _ in range(tries):
        case = case_of(pick, choices, row)
        if case and geometry.naive_work(case) <= most_work and draws.is_drawable(choices, case):
            return case
    return None
