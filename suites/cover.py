"""For a slow backend: the few cases that between them cover most."""

from __future__ import annotations

import heapq
import math
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from poolcheck.arrays.inputs import LAYOUTS
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import PORTABLE, Dialect
from poolcheck.features.names import GEOMETRY_NON_DEFAULTS, NON_DEFAULTS, SIZES
from poolcheck.features.of_case import Features, features

_FLAGS = frozenset(("indices", "gradient"))
_GEOMETRY = frozenset((*GEOMETRY_NON_DEFAULTS, "divisor_override"))
_WORDS = NON_DEFAULTS.union(SIZES)
# Each of these may be refused, or may make a wrong answer look right, and so hide the rest.
_DETOURS = frozenset((
    *("integers", "16-bit floats", "float64", "special values", "ties"),
    *("empty batch", "empty axis", "empty window", "output size 0"),
))  # fmt: skip
_PAST_A_BLOCK = frozenset(("kernel past 63", "large input"))
_ON_A_DETOUR = 0.2
_ONCE_MET = 0.1
_CROSSED = 3
_SMALL = 4096  # In cells.


def _layout(case: Case) -> str:
    """The layout that it puts to the test. An axis of length 1 lies in any order."""
    _, channels, *lengths = case.input_shape
    # Libraries know a layout only with the batch axis, and pool to size 1 by a global pool's code.
    if case.unbatched or set(case.output_size) == {1}:
        return "contiguous"
    if case.layout == "transposed" and case.rank > 1:
        return case.layout if min(lengths[-2:]) > 1 else "contiguous"
    reordered = case.layout != "contiguous" and min(channels, math.prod(lengths)) > 1
    return "channels_last" if reordered else "contiguous"


def _code_path(case: Case, present: Features) -> Hashable:
    """What libraries and compilers choose a kernel by, beside the type and the flags."""
    size = "window past 25 taps" in present
    return case.variant, case.rank, _layout(case), size, "uneven windows" in present


def _goals(case: Case, dialect: Dialect) -> dict[Hashable, float]:
    """What running the case would show, each with its worth."""
    present, op = features(case), case.variant
    if reason := invalidity(case, dialect):
        # A pool of one cell is a copy, which a compiler may rewrite before it checks anything.
        copy = (reason, case.kernel, case.pads) if case.kernel == (1,) else reason
        return {reason: 6, (op, reason): 1, ("copy", copy): 2}
    flags, words = present & _FLAGS, present & _WORDS
    goals: dict[Hashable, float] = {(op, case.dtype): 2}
    goals |= dict.fromkeys(words, 4) | {(op, word): 0.5 for word in words}
    shown: dict[Hashable, float] = {(op, case.rank): 8, (op, case.rank, flags): 2}
    for word in present & _GEOMETRY:
        shown |= {(op, word, flags): 1, (op, word, case.rank): 1}
    # Tiled kernels change their code past a block of 64 taps, and on a network's planes.
    shown |= {(op, case.rank, word): 4 for word in present & _PAST_A_BLOCK}
    if "kernel above 1" in present:
        # An op of little weight, such as a global pool, is mostly another op's code.
        path, worth = _code_path(case, present), min(op.weight, 2)
        shown |= {(path, flag): 2 * worth for flag in ("values", *flags)}
    goals |= {("anyhow", goal): worth * _ON_A_DETOUR for goal, worth in shown.items()}
    return goals | shown if present.isdisjoint(_DETOURS) else goals


def _cost(case: Case) -> float:
    """A slight preference for the smaller windows of a class, and for small inputs."""
    taps = geometry.window_taps(case) if geometry.has_axes(case) else 1
    return float((max(taps / (25 if taps > 25 else 2), 1) * max(case.cells / _SMALL, 1)) ** 0.15)


def _crossed(cases: Sequence[Case], space: Space, dialect: Dialect) -> Iterator[Case]:
    """Plain cases again, in each layout and with each flag on: few draws have all that at once."""
    taken: Counter[Hashable] = Counter()
    for case in cases:
        present, op = features(case), case.definition
        if present & _DETOURS or "kernel above 1" not in present or invalidity(case, dialect):
            continue
        flags = {"return_indices": "return_indices" in op.fields, "gradient": op.has_gradient}
        on = {name: True for name, has in flags.items() if has and space.only(name, [True])}
        for layout in space.only("layout", LAYOUTS):
            other = case.replace(layout=layout, **on)
            if taken[path := _code_path(other, present)] < _CROSSED and not space.refusal(other):
                taken[path] += 1
                yield other


def best_cover(
    cases: Sequence[Case],
    count: int,
    space: Space | None = None,
    dialect: Dialect = PORTABLE,
    deadline: float = math.inf,  # Past it no case runs, so there is no need to choose more.
) -> list[Case]:
    """Greedy, so a smaller count gives the first of the same. A goal once met is worth less."""
    cases = list(dict.fromkeys([*cases, *(_crossed(cases, space, dialect) if space else ())]))
    goals, costs = [_goals(case, dialect) for case in cases], list(map(_cost, cases))
    met: dict[Hashable, float] = {}

    def worth(number: int) -> float:
        return sum([value * met.get(g, 1) for g, value in goals[number].items()]) / costs[number]

    waiting = [(-worth(number), number) for number in range(len(cases))]
    heapq.heapify(waiting)
    chosen: list[Case] = []
    while waiting and len(chosen) < count and time.time() < deadline:
        _, number = heapq.heappop(waiting)
        # Worth only falls, so one that still leads on today's worth is the best.
        if waiting and (now := -worth(number)) > waiting[0][0] * 0.98:
            heapq.heappush(waiting, (now, number))
            continue
        chosen.append(cases[number])
        met |= {goal: met.get(goal, 1) * _ONCE_MET for goal in goals[number]}
    return chosen
