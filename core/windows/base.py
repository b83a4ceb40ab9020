"""What every kind of windows can be asked."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, TypeAlias

from poolcheck.dialects.dialect import Dialect

Features: TypeAlias = frozenset[str]


@dataclass(frozen=True)
class Windows(ABC):
    """A subclass adds the fields of a case that place its windows, under the same names."""

    lengths: tuple[int, ...]  # The spatial sizes of the input.

    REQUIRED: ClassVar[tuple[str, ...]] = ()  # The fields that have no default.
    # The fields that have one number an axis, each with its value on an axis of one cell.
    PER_AXIS: ClassVar[Mapping[str, float]] = {}
    # The numbers of an axis that the suites take past 255, 65,535 and so on.
    WIDE_NUMBERS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def fields_giving(cls, lengths: Sequence[int], sizes: Sequence[int]) -> dict[str, Any]:
        """Fields of a case whose windows cover the input, and number `sizes` if this kind can."""

    @property
    @abstractmethod
    def are_in_range(self) -> bool:
        """Whether the numbers are such that the windows can be worked out."""

    @abstractmethod
    def sizes(self, dialect: Dialect) -> tuple[int, ...]:
        """How many windows there are along each axis."""

    @property
    @abstractmethod
    def taps(self) -> int:
        """About how many cells one window holds, padding included."""

    @property
    def input_taps(self) -> int:
        """About the most input cells that one window holds."""
        return self.taps

    @property
    def padded_lengths(self) -> tuple[int, ...]:
        return self.lengths

    def broken_fields(self) -> list[dict[str, Any]]:
        """Changes that make these windows invalid, other than an output size below 1."""
        return []

    @abstractmethod
    def own_features(self) -> Features:
        """The features that this kind decides. `features` adds those that all kinds share."""

    @cached_property
    def features(self) -> Features:
        cells, taps = math.prod(self.lengths), self.taps
        window_class = (taps > 25) + (taps > 63) + (taps > 255)
        shared = _shared_features(len(self.lengths), cells == 0, cells > 256, window_class)
        return shared | self.own_features()


@lru_cache(maxsize=256)
def _shared_features(rank: int, empty: bool, large: bool, window_class: int) -> Features:
    return those_true({
        f"{rank}D": True,
        "several axes": rank > 1,
        "empty axis": empty,
        "large plane": large,
        "window past 25 taps": window_class > 0,
        "long window": window_class > 1,
        "window past 255 taps": window_class > 2,
    })  # fmt: skip


def of_all_axes(along: Sequence[Features], are_unlike: bool) -> Features:
    """A case has a feature if any of its axes has it."""
    is_deep = len(along) > 1 and "wide output" in along[0]
    return those_true({"unlike axes": are_unlike, "deep output": is_deep}).union(*along)


def those_true(candidates: Mapping[str, object]) -> Features:
    return frozenset(name for name, holds in candidates.items() if holds)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
