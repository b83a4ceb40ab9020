"""Which input of a port, and which of its axes, stands for each of the source's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from poolcheck.models.matching import Ends, matched
from poolcheck.models.readers.pools import Reader, Shape, channels_first
from poolcheck.models.samples import is_real
from poolcheck.result import Array


class Link(NamedTuple):
    ours: str
    theirs: str
    axes: tuple[int | None, ...]  # Ours, for each of theirs. None for a batch that we lack.

    @property
    def moves_axes(self) -> bool:
        kept = [axis for axis in self.axes if axis is not None]
        return kept != sorted(kept)

    def their_shape(self, shape: Shape) -> Shape:
        return tuple(1 if axis is None else shape[axis] for axis in self.axes)

    def to_theirs(self, x: Array) -> Array:
        kept = [axis for axis in self.axes if axis is not None]
        dropped = [axis for axis in range(x.ndim) if axis not in kept]
        return x.transpose(*dropped, *kept).reshape(self.their_shape(x.shape))


def links(reader: Reader, source: Reader) -> list[Link]:
    def fits(ours: str, theirs: str) -> bool:
        same_kind = is_real(reader.ports[ours]) == is_real(source.ports[theirs])
        own, other = reader.inputs[ours], source.inputs[theirs]
        if not same_kind or len(own) - reader.has_batch != len(other) - source.has_batch:
            return False
        pairs = zip(link(reader, source, ours, theirs).axes, other, strict=True)
        fixed = ((own[axis], n) for axis, n in pairs if axis is not None and isinstance(n, int))
        return all(isinstance(side, str) or side == n for side, n in fixed)

    ends = (
        Ends({name: each.ports[name] for name in each.inputs}, each.keeps_order)
        for each in (reader, source)
    )
    pairs = matched("inputs", next(ends), next(ends), fits)
    return [link(reader, source, ours, theirs) for theirs, ours in pairs.items()]


def link(reader: Reader, source: Reader, ours: str, theirs: str) -> Link:
    """Either may have its channels last. The sides that both files give overrule the layouts."""
    own = [reader.examples.get(str(n), n) for n in reader.inputs[ours]]
    other = [source.examples.get(str(n), n) for n in source.inputs[theirs]]
    rank = max(len(own), len(other))
    padded: list[int | None] = [*[None] * (rank - len(own)), *range(len(own))]
    choices = [tuple(padded)]
    if rank >= 3:
        to_first, to_last = channels_first(padded), (padded[0], *padded[2:], padded[1])
        choices += [to_first, to_last]
        if (is_last := reader.has_channels_last(ours)) != source.has_channels_last(theirs):
            choices.insert(0, to_first if is_last else to_last)

    def agreements(axes: tuple[int | None, ...]) -> int:
        pairs = zip(axes, other, strict=True)
        return sum(at is not None and isinstance(n, int) and own[at] == n for at, n in pairs)

    return Link(ours, theirs, max((axes[rank - len(other) :] for axes in choices), key=agreements))


def carried_over(
    reader: Reader, sizes: Mapping[str, int], source: Reader, linked: Sequence[Link]
) -> tuple[dict[str, int], bool]:
    """The source's sizes for the same input shapes, and whether it can take those shapes."""
    own, source_fits = source.default_sizes(), True
    for each in linked:
        for axis, other in zip(each.axes, source.inputs[each.theirs], strict=True):
            side = 1 if axis is None else reader.inputs[each.ours][axis]
            size = sizes.get(side) if isinstance(side, str) else side
            if isinstance(other, str) and size:
                own[other] = size
            else:
                source_fits = source_fits and size == other
    return own, source_fits
