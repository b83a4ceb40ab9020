"""From `--dim` to the sizes at which a model is read."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping

from poolcheck.errors import UsageError, choose, unknown
from poolcheck.limits import MAX_NUMBER
from poolcheck.models.readers.pools import Reader, Shape

MOST_SIZES = 10_000
_NUMBER = r"\s*([0-9]{1,20})\s*"
_DIM = re.compile(rf"\s*(.+?)\s*={_NUMBER}(?:\.\.{_NUMBER}(?::{_NUMBER})?)?", re.S)
_SHAPE = re.compile(rf"\s*(.+?)\s*=\s*[\[(]?((?:{_NUMBER}[,x])*{_NUMBER}),?[\])]?\s*", re.S)
# For a dimension that has no name: by the number of axes after the batch, the words for each.
_WORDS = {
    2: ("channels c", "length l width w"),
    3: ("channels c", "height h", "width w"),
    4: ("channels c", "depth d", "height h", "width w"),
}


def parse_dims(texts: Iterable[str]) -> dict[str, range]:
    dims = {}
    for text in texts:
        parts = _DIM.fullmatch(text)
        numbers = [int(parts[2]), int(parts[3] or parts[2]), int(parts[4] or 1)] if parts else [0]
        if not parts or min(numbers) < 1 or not numbers[0] <= numbers[1] <= MAX_NUMBER:
            raise UsageError(
                "--dim: expected NAME=SIZE, NAME=LOW..HIGH or NAME=LOW..HIGH:STEP, with numbers "
                f"from 1 to the limit of 2^31 - 1, got {text!r}"
            )
        if parts[1] in dims:
            raise UsageError(f"--dim: {parts[1]!r} is given twice. LOW..HIGH gives several sizes")
        dims[parts[1]] = range(numbers[0], numbers[1] + 1, numbers[2])
    if count(dims) > MOST_SIZES:
        raise UsageError(f"--dim: {count(dims):,} sizes are past the limit of {MOST_SIZES:,}")
    return dims


def parse_shapes(texts: Iterable[str]) -> dict[str, Shape]:
    shapes = {}
    for text in texts:
        parts = _SHAPE.fullmatch(text)
        sides = tuple(map(int, re.split("[,x]", parts[2]))) if parts else (0,)
        if not parts or not 0 < min(sides) <= max(sides) <= MAX_NUMBER:
            raise UsageError(
                "--shape: expected INPUT=1,3,48,192, with sizes from 1 to the limit of 2^31 - 1, "
                f"got {text!r}"
            )
        if parts[1] in shapes:
            raise UsageError(f"--shape: {parts[1]!r} is given twice")
        shapes[parts[1]] = sides
    return shapes


def count(dims: Mapping[str, range]) -> int:
    return math.prod(map(len, dims.values()))


def symbols(reader: Reader) -> list[str]:
    sides = itertools.chain(*reader.inputs.values())
    return list(dict.fromkeys(side for side in sides if isinstance(side, str)))


def sweep(
    reader: Reader,
    dims: Mapping[str, range],
    shapes: Mapping[str, Shape],
    say: Callable[[str], None],
) -> list[dict[str, int]]:
    """Every combination. A dimension that is left out stays unknown, unless it has a default."""
    fixed: dict[str, int] = {}
    for name, shape in shapes.items():
        _give_shape(reader, name, shape, fixed)
    ranges: dict[str, range] = {}
    for name in sorted(dims, key=lambda name: name not in _places(reader)):
        if place := _places(reader).get(name):
            symbol = _freed(reader, *place)
        else:
            free = [n for n in symbols(reader) if n not in (*ranges, *fixed, *_batches(reader))]
            if reader.has_names or len(free) != 1 or len(dims.keys() - _places(reader)) > 1:
                known = [n for n in _places(reader) if n[1:] or n in symbols(reader)]
                found = unknown("dimension", name, known)
                raise UsageError(found if known else "it has no symbolic dimension")
            symbol = free[0]
            say(f"The file keeps no names, so {name} is taken for its only free one, {symbol}.")
        if symbol in ranges:
            raise UsageError(f"--dim: {name!r} is a second name for {symbol!r}")
        ranges[symbol] = dims[name]
    for name, size in (defaults(reader) | fixed).items():
        if name not in ranges and name in symbols(reader):
            if name not in fixed:
                say(f"Taking {name} as {size}; --dim {name}=SIZE gives another size.")
            ranges[name] = range(size, size + 1)
    return [dict(zip(ranges, point, strict=True)) for point in itertools.product(*ranges.values())]


def _give_shape(reader: Reader, name: str, shape: Shape, fixed: dict[str, int]) -> None:
    """Adds to `fixed` the sizes that give the input this shape."""
    names = list(dict.fromkeys([*reader.inputs, *reader.any_rank]))
    # torch writes an argument's name in lower case.
    name = name if name in names else choose("input", name, names)
    sides = reader.inputs.get(name, ())
    if not reader.has_batch and len(shape) == len(sides) + 1 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) != len(sides):
        if name not in reader.any_rank:
            raise UsageError(f"--shape: {name!r} has {len(sides)} axes, not {len(shape)}")
        reader.inputs = {**reader.inputs, name: tuple(f"{name}:{n}" for n in range(len(shape)))}
    for axis, (side, size) in enumerate(zip(reader.inputs[name], shape, strict=True)):
        if side == size:
            continue
        if isinstance(side, int) and not reader.is_resizable:
            raise UsageError(f"--shape: the file fixes axis {axis} of {name!r} at {side}")
        if fixed.setdefault(_freed(reader, name, axis), size) != size:
            if not reader.has_names:
                raise UsageError(f"--shape: axis {axis} of {name!r} must be equal to {side}")
            # No runtime holds two axes of one name to one size.
            fixed[_renamed(reader, name, axis)] = size


def _freed(reader: Reader, name: str, axis: int) -> str:
    side = reader.inputs[name][axis]
    return side if isinstance(side, str) else _renamed(reader, name, axis)


def _renamed(reader: Reader, name: str, axis: int) -> str:
    sides = list(reader.inputs[name])
    sides[axis] = symbol = f"{name}:{axis}"
    reader.inputs = {**reader.inputs, name: tuple(sides)}
    return symbol


def _batches(reader: Reader) -> list[str]:
    firsts = [sides[0] for sides in reader.inputs.values() if sides and reader.has_batch]
    return [side for side in firsts if isinstance(side, str)]


def defaults(reader: Reader) -> dict[str, int]:
    """A batch size changes no window, so it need not be asked for."""
    return {**dict.fromkeys(_batches(reader), 1), **reader.examples}


def _places(reader: Reader) -> dict[str, tuple[str, int]]:
    """By every name that may be typed for a side that can be set, its input and axis."""
    named, others = dict[str, tuple[str, int]](), dict[str, tuple[str, int]]()
    for name, sides in reader.inputs.items():
        words = list(_WORDS.get(len(sides) - reader.has_batch, ()))
        if reader.channels_last:
            words = words[1:] + words[:1]
        if reader.has_batch:
            words.insert(0, "batch n")
        for axis, side in enumerate(sides):
            if isinstance(side, str):
                named.setdefault(side, (name, axis))
            if isinstance(side, str) or reader.is_resizable:
                for word in f"{name}:{axis}", *"".join(words[axis : axis + 1]).split():
                    others.setdefault(word, (name, axis))
    return others | named
