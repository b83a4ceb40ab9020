"""Tables of small valid axes, from which cases are built."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from poolcheck.cases.case import Case
from poolcheck.cases.fields import AUTO_PADS
from poolcheck.features.names import NON_DEFAULTS
from poolcheck.features.of_case import Features
from poolcheck.windows.sliding import axis_features

# Length, kernel, stride, dilation, begin pad, end pad.
Given: TypeAlias = tuple[int, ...]


class Mode(NamedTuple):
    """What all the axes of a case share."""

    auto_pad: str = "NOTSET"
    ceil_mode: bool = False


class Numbers(NamedTuple):
    """The values that a table has of each argument."""

    kernel: tuple[int, ...] = (1, 2, 3, 4, 5)
    stride: tuple[int, ...] = (1, 2, 3, 4)
    dilation: tuple[int, ...] = (1, 2, 3)
    pads: tuple[int, ...] = (0, 1, 2, 3)


MODES = tuple(Mode(auto_pad, ceil) for auto_pad in AUTO_PADS for ceil in (False, True))
_LONGEST = 7


@lru_cache(maxsize=64)
def small_axes(mode: Mode, numbers: Numbers) -> dict[Given, Features]:
    """Every valid axis with each explicit pad up to the kernel, the smallest first."""
    axes: list[Given] = []
    for kernel, stride, dilation in itertools.product(*numbers[:3]):
        span = dilation * (kernel - 1) + 1
        lengths = {*range(1, _LONGEST + 1), *range(span, span + stride + 1)[: 3 * (kernel > 5)]}
        pads = [pad for pad in numbers.pads if pad <= kernel] if mode.auto_pad == "NOTSET" else [0]
        axes += itertools.product(lengths, [kernel], [stride], [dilation], pads, pads)
    axes.sort(key=lambda axis: (axis[0] + sum(axis), axis))
    found = {axis: axis_features(axis, *mode) for axis in axes}
    return {axis: words for axis, words in found.items() if "no window fits" not in words}


@lru_cache(maxsize=256)
def axes_by_class(
    mode: Mode, numbers: Numbers, forbidden: Features = frozenset()
) -> dict[Features, list[Given]]:
    """By edge class, the plainest class first."""
    groups: dict[Features, list[Given]] = {}
    for axis, words in small_axes(mode, numbers).items():
        if forbidden.isdisjoint(words):
            groups.setdefault(words & NON_DEFAULTS, []).append(axis)
    return dict(sorted(groups.items(), key=lambda group: (len(group[0]), sorted(group[0]))))


def sliding_case(
    op: str, axes: Iterable[Given], mode: Mode, planes: Sequence[int] = (1, 1), **fields: Any
) -> Case:
    lengths, kernel, stride, dilation, begins, ends = zip(*axes, strict=True)
    return Case(
        op,
        (*planes, *lengths),
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        pads=begins + ends,
        auto_pad=mode.auto_pad,
        ceil_mode=mode.ceil_mode,
        **fields,
    )
