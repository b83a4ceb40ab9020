"""Which input of a port, and which of its axes, stands for each of the source's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from poolcheck.models.readers.pools import Reader, channels_first
from poolcheck.models.readers.sizes import defaults


class Link(NamedTuple):
    ours: str
    theirs: str
    axes: tuple[int | None, ...]  # Ours, for each of theirs. None for a batch that we lack.


def links(reader: Reader, source: Reader) -> list[Link]:
    """By name if the two have the same names, and otherwise in order."""
    by_name = {name.lower(): name for name in reader.inputs}
    names = list(reader.inputs)
    if by_name.keys() == {name.lower() for name in source.inputs}:
        names = [by_name[name.lower()] for name in source.inputs]
    return [_link(reader, source, *pair) for pair in zip(names, source.inputs, strict=False)]


def _link(reader: Reader, source: Reader, ours: str, theirs: str) -> Link:
    """Either may have its channels last. The sides that both files give decide."""
    own = [reader.examples.get(str(n), n) for n in reader.inputs[ours]]
    other = [source.examples.get(str(n), n) for n in source.inputs[theirs]]
    rank = max(len(own), len(other))
    padded: list[int | None] = [*[None] * (rank - len(own)), *range(len(own))]
    choices = [tuple(padded)]
    if rank >= 3:
        to_first, to_last = channels_first(padded), (padded[0], *padded[2:], padded[1])
        choices += [to_first, to_last]
        if reader.channels_last != source.channels_last:
            choices.insert(0, to_first if reader.channels_last else to_last)

    def agreements(axes: tuple[int | None, ...]) -> int:
        pairs = zip(axes, other, strict=True)
        return sum(at is not None and isinstance(n, int) and own[at] == n for at, n in pairs)

    return Link(ours, theirs, max((axes[rank - len(other) :] for axes in choices), key=agreements))


def carried_over(
    reader: Reader, sizes: Mapping[str, int], source: Reader
) -> tuple[dict[str, int], bool]:
    """The source's sizes for the same input shapes, and whether it can take those shapes."""
    own = defaults(source)
    aligned = len(reader.inputs) == len(source.inputs)
    for link in links(reader, source):
        for axis, other in zip(link.axes, source.inputs[link.theirs], strict=True):
            if axis is None:
                own |= {other: 1} if isinstance(other, str) else {}
                continue
            side = reader.inputs[link.ours][axis]
            size = sizes.get(side) if isinstance(side, str) else side
            if isinstance(other, str) and size:
                own[other] = size
            else:
                aligned = aligned and size == other
    return own, aligned
