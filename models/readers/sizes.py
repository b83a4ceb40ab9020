"""From `--dim` to the sizes at which a model is read."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping

from poolcheck.errors import UsageError, unknown
from poolcheck.limits import MAX_NUMBER
from poolcheck.models.readers.pools import Reader

MOST_SIZES = 10_000
_DIM = re.compile(r"\s*(.+?)\s*=\s*([0-9]{1,20})\s*(?:\.\.\s*([0-9]{1,20})\s*)?", re.S)
# For a file that keeps no names: by the number of axes after the batch, the words for each.
_WORDS = {
    2: ("channels c", "length l width w"),
    3: ("channels c", "height h", "width w"),
    4: ("channels c", "depth d", "height h", "width w"),
}


def parse_dims(texts: Iterable[str]) -> dict[str, range]:
    dims = {}
    for text in texts:
        parts = _DIM.fullmatch(text)
        if not parts or not 0 < int(parts[2]) <= int(parts[3] or parts[2]) <= MAX_NUMBER:
            raise UsageError(
                "--dim: expected NAME=SIZE or NAME=LOW..HIGH, with sizes from 1 to the limit of "
                f"2^31 - 1, got {text!r}"
            )
        if parts[1] in dims:
            raise UsageError(f"--dim: {parts[1]!r} is given twice. LOW..HIGH gives several sizes")
        dims[parts[1]] = range(int(parts[2]), int(parts[3] or parts[2]) + 1)
    if count(dims) > MOST_SIZES:
        raise UsageError(f"--dim: {count(dims):,} sizes are past the limit of {MOST_SIZES:,}")
    return dims


def count(dims: Mapping[str, range]) -> int:
    return math.prod(map(len, dims.values()))


def symbols(reader: Reader) -> list[str]:
    sides = itertools.chain(*reader.inputs.values())
    return list(dict.fromkeys(side for side in sides if isinstance(side, str)))


def sweep(
    reader: Reader, dims: Mapping[str, range], say: Callable[[str], None]
) -> list[dict[str, int]]:
    """Every combination. A dimension that is left out stays unknown, unless it has a default."""
    ranges: dict[str, range] = {}
    names = _names(reader)
    for name in sorted(dims, key=lambda name: name not in names):
        if name not in names:
            free = [n for n in symbols(reader) if n not in ranges and n not in _batches(reader)]
            if reader.has_names or len(free) != 1 or len(dims.keys() - names) > 1:
                found = unknown("dimension", name, [n for n in names if n[1:] or reader.has_names])
                raise UsageError(found if names else "it has no symbolic dimension")
            names[name] = free[0]
            say(f"The file keeps no names, so {name} is taken for its only free one, {free[0]}.")
        if names[name] in ranges:
            raise UsageError(f"--dim: {name!r} is a second name for {names[name]!r}")
        ranges[names[name]] = dims[name]
    for name, size in _defaults(reader).items():
        if name not in ranges:
            say(f"Taking {name} as {size}; --dim {name}=SIZE gives another size.")
            ranges[name] = range(size, size + 1)
    return [dict(zip(ranges, point, strict=True)) for point in itertools.product(*ranges.values())]


def _batches(reader: Reader) -> list[str]:
    firsts = [sides[0] for sides in reader.inputs.values() if sides and reader.has_batch]
    return [side for side in firsts if isinstance(side, str)]


def _defaults(reader: Reader) -> dict[str, int]:
    """A batch size changes no window, so it need not be asked for."""
    return {**dict.fromkeys(_batches(reader), 1), **reader.examples}


def _names(reader: Reader) -> dict[str, str]:
    """Each symbol, by every name that may be typed for it."""
    names = {name: name for name in symbols(reader)}
    for input_name, sides in reader.inputs.items() if not reader.has_names else ():
        words = ["batch n"] * reader.has_batch + [*_WORDS.get(len(sides) - reader.has_batch, ())]
        for axis, side in enumerate(sides):
            for word in f"{input_name}:{axis}", *"".join(words[axis : axis + 1]).split():
                if isinstance(side, str):
                    names.setdefault(word, side)
    return names


def carried_over(
    reader: Reader, sizes: Mapping[str, int], source: Reader
) -> tuple[dict[str, int], bool]:
    """The source's sizes for the same input shapes, and whether it can take those shapes."""
    own = _defaults(source)
    aligned = len(reader.inputs) == len(source.inputs)
    for ours, theirs in zip(reader.inputs.values(), source.inputs.values(), strict=False):
        for side, other in zip(ours[::-1], theirs[::-1], strict=False):
            size = sizes.get(side) if isinstance(side, str) else side
            if isinstance(other, str) and size:
                own[other] = size
            else:
                aligned = aligned and size == other
    return own, aligned
