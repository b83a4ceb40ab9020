"""How much of a profile a backend can afford, given what a case costs it.

A profile has a number of cases and a number of seconds. A fast backend gets all the cases. As the
cost rises, it gets a smaller share of each suite's blocks. Past 20 ms a case it is slow: even one
block for each op would take too long, so it gets the single cases that cover most features.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

from poolcheck.adapters.base import Adapter
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.cases.validity import has_output
from poolcheck.runner.allowance import size_of
from poolcheck.runner.tasks import TASK_CASES
from poolcheck.suites import blocks
from poolcheck.suites.blocks import Block
from poolcheck.suites.cover import best_cover
from poolcheck.suites.profiles import PROFILES, Profile
from poolcheck.workers.backend import SLOW_MILLISECONDS, Backend

NO_WIDE_PADS = Space.of({}, {"its dialect refuses it": ["explicit pad above half the kernel"]})
_WITH_EVERY_OP = 1.4  # A backend that offers every op gets so many times a profile's cases.
_CASES_A_CROSSING = 650  # Roughly, in one block of each crossed table for each of its ops.
_TASK_MILLISECONDS = 8000
_FEWEST_IN_A_COVER = 20
_SHARES_OF_COVER = {"grid": 0.7, "search": 0.2, "invalid": 0.1}
_CHEAP = 256  # Up to so many taps, a call costs about the same whatever its size.


def share_of(profile: Profile, milliseconds: float) -> float:
    """The share of the profile's cases that fit into its seconds."""
    drawn = profile.grid + profile.fills + profile.search
    cases = drawn * _WITH_EVERY_OP + profile.crossed * _CASES_A_CROSSING
    return min(1, profile.seconds * 1000 / milliseconds / cases)


def cases_a_task(backend: Backend) -> int:
    affordable = int(_TASK_MILLISECONDS / backend.milliseconds) // backend.batch * backend.batch
    return max(backend.batch, min(TASK_CASES, affordable), 4)


def space_of_grid(space: Space, backend: Backend) -> Space:
    """Where wide pads are invalid, a third of the sliding pools would test only a refusal."""
    return space & NO_WIDE_PADS if backend.dialect.pad_above_half == "refused" else space


def affordable_blocks(
    suite: str, space: Space, profile: Profile, seed: int, round_: int, milliseconds: float
) -> list[Block]:
    share, speed = share_of(profile, milliseconds), Adapter.milliseconds / milliseconds
    return list(blocks.drawn_blocks(suite, space, profile, seed, share, round_, speed))


def cover_size(suite: str, profile: Profile, milliseconds: float, at_threshold: int) -> int:
    """`at_threshold` is how many cases of the suite a backend gets that is just not slow."""
    affordable = max(_FEWEST_IN_A_COVER, profile.seconds * 1000 / milliseconds)
    # Whole blocks take that backend past the profile's seconds. The excess fades with the cost,
    # so that the number of cases does not jump at the threshold.
    fading = at_threshold * (SLOW_MILLISECONDS / milliseconds) ** 2
    return math.ceil(max(affordable * _SHARES_OF_COVER[suite], fading))


def affordable_cover(
    suite: str,
    blocks_of: Callable[[Profile, float], Sequence[Block]],
    profile: Profile,
    backend: Backend,
    space: Space,
    deadline: float,
) -> list[Case]:
    """A slow backend's cases. `blocks_of` gives the suite's blocks for a profile and a cost."""
    at_threshold = blocks_of(profile, SLOW_MILLISECONDS)
    count = cover_size(suite, profile, backend.milliseconds, _size(at_threshold))
    # There is more to choose from in the default profile than in a thinned small one.
    among = blocks_of(PROFILES["default"], Adapter.milliseconds)
    if _size(among) < count:
        among = at_threshold
    cases = [
        case
        for block in among
        if block.suite not in blocks.HEAVY_PARTS and time.time() < deadline
        for case in block.cases()
    ]
    if suite == "invalid":  # Its few ordinary cases would cover more, and crowd the rest out.
        cases = [case for case in cases if not has_output(case, backend.dialect)]
    cover = best_cover(cases, count, space, backend.dialect, deadline)
    # Small cases go first, so that a run which is cut short has tried the most.
    return sorted(cover, key=lambda case: max(size_of(case).work, _CHEAP).bit_length())


def _size(some: Sequence[Block]) -> int:
    return sum(block.size for block in some)
