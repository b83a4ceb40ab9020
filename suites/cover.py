"""For a slow backend: the few cases that between them cover most."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Hashable, Sequence

from poolcheck.case import Case
from poolcheck.features import GEOMETRY_ODDITIES, ODDITIES, SIZES, features

_PATHS = frozenset(("channels last", "transposed", "indices", "gradient", "several planes"))
_SIZES = frozenset((*SIZES, "window past 25 taps", "several windows"))
_GEOMETRY = frozenset(GEOMETRY_ODDITIES)
# Each of these takes a case off the path that most kernels take, and may hide what lies on it.
_DETOURS = frozenset(("integers", "16-bit floats", "float64", "empty batch", "special values"))


def _goals(case: Case) -> dict[Hashable, float]:
    """What running the case would show, each with its worth."""
    present, op = features(case), case.variant
    paths = sorted(present & _PATHS)
    goals: dict[Hashable, float] = {(op, case.rank): 8, (op, case.dtype): 1}
    goals |= {word: 4 for word in present & (ODDITIES | _SIZES)}
    goals |= {(op, word): 1 for word in present & (ODDITIES | _SIZES)}
    if present.isdisjoint(_DETOURS):
        goals |= {(op, case.rank, pair): 2 for pair in itertools.combinations(paths, 2)}
        goals |= {(op, case.rank, word): 1 for word in present & (_PATHS | _GEOMETRY | _SIZES)}
        goals |= {(op, "plain", word): 2 for word in present & ODDITIES}
    return goals


def best_cover(cases: Sequence[Case], count: int) -> list[Case]:
    """Greedy, so a smaller count gives the first of the same. A goal once met is worth less."""
    goals = list(map(_goals, cases))
    met: dict[Hashable, float] = {}

    def worth(number: int) -> float:
        return sum(value * met.get(goal, 1) for goal, value in goals[number].items())

    waiting = [(-worth(number), number) for number in range(len(cases))]
    heapq.heapify(waiting)
    chosen: list[Case] = []
    while waiting and len(chosen) < count:
        _, number = heapq.heappop(waiting)
        # Worth only falls, so one that still leads on today's worth is the best.
        if waiting and (now := -worth(number)) > waiting[0][0] * 0.98:
            heapq.heappush(waiting, (now, number))
            continue
        chosen.append(cases[number])
        met |= {goal: met.get(goal, 1) / 4 for goal in goals[number]}
    return chosen
