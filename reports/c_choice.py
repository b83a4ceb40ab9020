"""Which cases go into a C header, where a device has room for only a few hundred.

The smallest cases would make the most vectors, but they never enter a vector loop or a second pass.
So each case is scored by the *goals* that it meets: its features, the pairs and triples of its size
classes, and the marks of the kernel's own branches, if those are known. The case that adds most for
each of its bytes goes in next. A goal is worth less each time that it is met, but never nothing, as
a slip on one path shows only on some of the inputs that take it.
"""

from __future__ import annotations

import heapq
import itertools
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from poolcheck.arrays.inputs import RANGES
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import stored_clamp
from poolcheck.features.of_case import features
from poolcheck.result import Array

# A small kernel skips cases with these, so each goal is also wanted in a case without them.
_SELDOM_OFFERED = frozenset(
    {"dilation", "requantized", "pads counted", "divisor_override", "empty window", "indices"}
)
# The greatest number of each class, but for the last.
_CHANNELS = (1, 3, 7, 15, 31, 64, 256)
_TAPS = (1, 4, 8, 9, 17, 27, 64, 257)
# A sum that passes 16 bits takes some kilobytes of input, so only a high worth gets one in.
_WORTH_OF_A_WIDE_SUM = 200.0
_WORTH_OF_A_FEATURE, _WORTH_OF_CLASSES, _WORTH_OF_A_MARK = 4.0, 1.0, 2.0


class Candidate(NamedTuple):
    size: int  # In bytes.
    answer: Array
    marks: Iterable[Hashable] = ()


def most_telling(candidates: Mapping[Case, Candidate], room: int) -> set[Case]:
    """Those that fit in so many bytes."""
    cases, sizes = list(candidates), [candidate.size for candidate in candidates.values()]
    numbers: dict[Hashable, int] = {}
    goals, worths, weights = [], [], []
    for case, candidate in candidates.items():
        own = _goals(case, candidate)
        goals.append(np.array([numbers.setdefault(goal, len(numbers)) for goal in own]))
        worths.append(np.array(list(own.values())))
        # An answer whose elements are all clamped, or all alike, would hide a lost tap.
        weights.append(len(np.unique(candidate.answer)) ** 0.5 / 2)
    met = np.ones(len(numbers))

    def gain_a_byte(at: int) -> float:
        before = met[goals[at]]
        return float(worths[at] @ (before**-0.5 - (before + weights[at]) ** -0.5)) / sizes[at]

    waiting = [(-gain_a_byte(at), at) for at in range(len(cases))]
    heapq.heapify(waiting)
    chosen = set()
    while waiting:
        _, at = heapq.heappop(waiting)
        if sizes[at] > room:
            continue
        # Gains only fall, so a case that still leads on today's gain is the best, or nearly.
        if waiting and (now := -gain_a_byte(at)) > waiting[0][0] * 0.95:
            heapq.heappush(waiting, (now, at))
            continue
        chosen.add(cases[at])
        room -= sizes[at]
        met[goals[at]] += weights[at]
    return chosen


def _goals(case: Case, candidate: Candidate) -> dict[Hashable, float]:
    present = features(case)
    sort = case.variant, _SELDOM_OFFERED.isdisjoint(present)
    low, high = stored_clamp(case)
    limits = RANGES[case.dtype]
    channels = case.input_shape[1]
    # Start values and clamps show only in an answer that reaches them.
    ends = {
        "lowest answer": bool((candidate.answer <= max(low, limits.lowest)).any()),
        "highest answer": bool((candidate.answer >= min(high, limits.highest)).any()),
    }
    sizes = (
        ("channels", bisect_left(_CHANNELS, channels), channels % 8 == 0, channels % 16 >= 8),
        ("taps", bisect_left(_TAPS, case.windows.input_taps)),
    )
    others = (
        *((end, case.clamp is not None) for end, is_reached in ends.items() if is_reached),
        *sorted(present & {"batch", "padding", "overhang", "axis of length 1"}),
        ("windows", *(size > 1 for size in geometry.output_shape(case)[2:])),
    )
    has_a_row = geometry.output_shape(case)[-1] > 1
    classes = [sizes, *itertools.product(sizes, others)]
    words = [*sorted(present), *(end for end, is_reached in ends.items() if is_reached)]
    wide_sums = [(sort, case.dtype, "wide sum")] if _has_wide_sums(case, candidate.answer) else []
    return {
        **dict.fromkeys(wide_sums, _WORTH_OF_A_WIDE_SUM),
        **{(sort, word): _WORTH_OF_A_FEATURE for word in words},
        **{(sort, case.dtype, each): _WORTH_OF_CLASSES for each in classes},
        # A path that is taken for one window only never shows how it steps to the next.
        **{(mark, has_a_row): _WORTH_OF_A_MARK for mark in candidate.marks},
    }


def _has_wide_sums(case: Case, answer: Array) -> bool:
    """Whether an 8-bit average has a whole vector of channels, with a sum that passes an int16."""
    if case.is_max or case.dtype not in ("int8", "uint8") or case.input_shape[1] < 16:
        return False
    largest = int(np.abs(answer[:, :16].astype(int)).max(initial=0))
    return largest * case.windows.input_taps > 2**15
