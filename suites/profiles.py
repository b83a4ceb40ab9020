"""A profile is an amount of work, not of time, so that a run repeats."""

from __future__ import annotations

from typing import NamedTuple


class Profile(NamedTuple):
    """The counts are of cases, and are shared out among the ops that a backend offers."""

    grid: int
    fills: int  # Further grid cases, each geometry on many inputs.
    search: int
    seconds: int  # A slow backend gets the cases that its nominal cost fits into this.
    rounds: int  # Of the light blocks of chosen sizes: 1 has the commonest, and 3 every rank.
    heavy: float  # The blocks with 2^15 taps a case that a backend of the usual speed gets.
    # The blocks of each crossed table, for a main op: 1 has every pair, and 11 every triple.
    crossed: int = 0
    guided: int = 0  # The calls with which a native kernel's branches are explored.


PROFILES = {
    "quick": Profile(2000, 0, 500, 30, 1, 4, 2, 2500),
    "default": Profile(3000, 0, 3000, 120, 3, 32, 11, 8000),
    "thorough": Profile(30_000, 200_000, 200_000, 600, 12, 1000, 110, 100_000),
}
