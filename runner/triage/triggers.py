"""What sets a fault's cases apart from the other cases that its backend offers.

Shrinking leaves the features that a witness cannot do without, and two things are wrong with taking
those for the trigger. A kernel that offers only 2D pools cannot lose "2D", so that says nothing.
And a tuned kernel switches on exact numbers, for which there is no feature. So the failing cases
are held against a sample of all that the backend offers. If 27 cases fail, with windows of 18, 27,
36 and 81 cells, and only one offered case in ten has such a window, then that is no chance: the
fault needs "a window of 18, 27, 36, ... cells".
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.of_case import Features, features
from poolcheck.features.region import Clause
from poolcheck.findings.notation import sizes
from poolcheck.ops import Variant
from poolcheck.suites.blocks import Block

_CHANCE = 1e-4  # A pattern is named only if it is less likely than this to be an accident.
_FEWEST_TO_COMPARE = 15
_LANES = (4, 8, 16, 32)


class _Pattern(NamedTuple):
    words: str  # They follow "with".
    holds: Callable[[Any], bool]
    most_share: float = 0.5  # It says too little if a larger share of all cases has it too.


def of_every_case(space: Space, variant: Variant) -> Features:
    """The features that the backend leaves no choice about."""
    sample = _sample(space, variant)
    return frozenset.intersection(*map(features, sample)) if sample else frozenset()


def telling_numbers(failing: Collection[Case], space: Space, needs: Sequence[str]) -> list[str]:
    """In words, the sizes that all the failing cases share, and few others that have `needs`."""
    variants, clause = dict.fromkeys(case.variant for case in failing), Clause(tuple(needs))
    others = [c for v in variants for c in _sample(space, v) if clause.holds(features(c))]
    if len(others) < _FEWEST_TO_COMPARE or not all(map(geometry.has_axes, failing)):
        return []
    shapes = {(case.input_shape, case.kernel, case.stride): case for case in failing}.values()

    def telling(number_of: Callable[[Case], Any], patterns: Callable[..., Any]) -> str:
        for pattern in patterns({number_of(case) for case in shapes}):
            alike = sum(pattern.holds(number_of(case)) for case in others)
            share = (alike + 1) / (len(others) + 1)
            if share <= pattern.most_share and share ** (len(shapes) - 1) < _CHANCE:
                return str(pattern.words)
        return ""

    found = [
        telling(lambda case: case.kernel, _of_kernel) or telling(geometry.window_taps, _of_taps),
        telling(lambda case: case.stride, _of_stride),
        telling(lambda case: case.input_shape[2:], _of_plane),
        telling(lambda case: case.input_shape[1], _of_channels),
    ]
    return list(filter(None, found))


@lru_cache(maxsize=64)
def _sample(space: Space, variant: Variant) -> list[Case]:
    """Some hundreds of cases, small and large, in every rank."""
    return [case for part in ("grid", "crossed") for case in Block(part, space, variant).cases()]


def _of_kernel(kernels: set[tuple[int, ...]]) -> Iterator[_Pattern]:
    if len(kernels) == 1 and (kernel := min(kernels)):
        yield _Pattern(f"kernel {sizes(kernel)}", kernel.__eq__)


def _of_stride(strides: set[tuple[int, ...]]) -> Iterator[_Pattern]:
    if len(strides) == 1:
        yield _Pattern(f"stride {sizes(min(strides))}", min(strides).__eq__)


def _of_plane(planes: set[tuple[int, ...]]) -> Iterator[_Pattern]:
    for words, axis in ("an input of one row", -2), ("an input of one column", -1):

        def is_flat(lengths: tuple[int, ...], axis: int = axis) -> bool:
            return len(lengths) > 1 and lengths[axis] == 1

        if all(map(is_flat, planes)):
            yield _Pattern(words, is_flat)


def _of_taps(counts: set[int]) -> Iterator[_Pattern]:
    if counts == {1}:
        yield _Pattern("a window of one cell", lambda count: count == 1)
    yield from _of_count(counts, "a window of {} cells")


def _of_channels(counts: set[int]) -> Iterator[_Pattern]:
    if counts == {1}:
        yield _Pattern("one channel", lambda count: count == 1)
    yield from _of_count(counts, "{} channels")
    for lanes in _LANES:  # A fault in the tail after the whole vectors.
        if all(count % lanes for count in counts):
            words = f"channels that are no multiple of {lanes}"
            yield _Pattern(words, partial(_leaves_a_tail, lanes), most_share=0.9)


def _leaves_a_tail(lanes: int, count: int) -> bool:
    return count % lanes > 0


def _of_count(counts: set[int], phrase: str) -> Iterator[_Pattern]:
    """The narrowest description first."""
    least, *more = sorted(counts)
    if not more:
        yield _Pattern(phrase.format(least), lambda count: count == least)
    step = math.gcd(*[count - least for count in more])
    if step > 2 and len(more) > 1:  # Any two numbers are some step apart.
        series = phrase.format(f"{least}, {least + step}, {least + 2 * step}, ...")
        yield _Pattern(series, lambda count: count >= least and (count - least) % step == 0)
    yield _Pattern(phrase.format(f"{least} or more"), lambda count: count >= least)
