"""Which input or output of one model stands for which of another's.

Converters rename and reorder them. LiteRT's turns the inputs `img, meta` into
`serving_default_meta:0, serving_default_img:0`. So they are paired by name, then by a shape and a
type that only one has, then by order if both formats keep it. Nothing is paired by a guess, and
never by its values: a port that swaps two outputs is broken.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from poolcheck.errors import UsageError
from poolcheck.models.readers.pools import Port


class Ends(NamedTuple):
    """The inputs of a model, or its outputs."""

    ports: Mapping[str, Port]
    keeps_order: bool

    def public(self, name: str) -> str:
        return self.ports[name].alias or name

    def in_order(self) -> list[str] | None:
        """The source's order, if that is known. Names such as `out0, out1` give it too."""
        if self.keeps_order:
            return list(self.ports)
        parts = {
            name: re.fullmatch(r"(.*?)_?(\d*)", self.public(name), re.S) for name in self.ports
        }
        numbered = {(part[1], int(part[2] or 0)): name for name, part in parts.items() if part}
        for stem, first in sorted(numbered)[:1]:
            keys = [(stem, first + n) for n in range(len(self.ports))]
            if first <= 1 and all(key in numbered for key in keys):
                return [numbered[key] for key in keys]
        return None


def plain_name(name: str) -> str:
    """Less what converters add to a name or change in it."""
    return re.sub(r"\W", "_", re.sub("^serving_default_|:0$", "", name)).lower()


def matched(
    what: str, ours: Ends, theirs: Ends, fits: Callable[[str, str], bool]
) -> dict[str, str]:
    """Ours for each of theirs that has one. `fits` says whether two have one shape and type."""
    pairs: dict[str, str] = {}

    def left() -> tuple[list[str], list[str]]:
        own, other = (side.in_order() or list(side.ports) for side in (ours, theirs))
        return [n for n in own if n not in pairs.values()], [n for n in other if n not in pairs]

    def unique(holds: Callable[[str, str], bool]) -> dict[str, str]:
        own, other = left()
        found = [(a, b) for a in own for b in other if holds(a, b)]
        return {b: a for a, b in found if sum(a == c or b == d for c, d in found) == 1}

    for same_name in (
        lambda a, b: ours.public(a) == theirs.public(b),
        lambda a, b: plain_name(ours.public(a)) == plain_name(theirs.public(b)),
        lambda a, b: plain_name(a) == plain_name(b),
    ):
        found = unique(same_name)
        # One side may count `output_0, output_1` where the other counts `output_1, output_2`.
        is_complete = len(found) == min(map(len, left()))
        pairs |= {b: a for b, a in found.items() if is_complete or not plain_name(b)[-1:].isdigit()}
    pairs |= unique(fits)
    own, other = left()
    if len(own) * len(other) > 1 and None in (ours.in_order(), theirs.in_order()):
        mine, yours = (
            ", ".join(repr(side.public(name)) for name in names)
            for side, names in ((ours, own), (theirs, other))
        )
        raise UsageError(
            f"its {what} {mine} cannot be paired with {yours}: neither their names, their shapes "
            "nor their order tells which is which. Give them the same names"
        )
    for name in other[: len(own)]:
        pairs[name] = next((each for each in own if fits(each, name)), own[0])
        own.remove(pairs[name])
    return pairs
