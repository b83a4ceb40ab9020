"""A profile is an amount of work, not of time, so that a run repeats."""

from __future__ import annotations

from typing import NamedTuple


class Profile(NamedTuple):
    """The counts are of cases, and are shared out among the ops that a backend offers."""

    grid: int
    fills: int  # Further grid cases, each geometry on many inputs.
    search: int
    seconds: int  # A slow backend gets the cases that its nominal cost fits into this.


PROFILES = {
    "quick": Profile(2000, 0, 500, 30),
    "default": Profile(10_000, 0, 3000, 120),
    "thorough": Profile(30_000, 200_000, 200_000, 600),
}
