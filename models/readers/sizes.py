"""From `--dim` to the sizes at which a model is read."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeAlias

from poolcheck.cases.limits import MAX_NUMBER
from poolcheck.errors import UsageError, unknown
from poolcheck.findings.model_report import Dimension
from poolcheck.models.matching import plain_name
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
Places: TypeAlias = dict[str, list[tuple[str, int]]]  # By a name, the inputs and axes that it sets.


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


def swept(
    reader: Reader, dims: Mapping[str, range], borrowed: Places, given: Collection[str]
) -> dict[Dimension, range]:
    """The dimensions that `--dim` sets. `borrowed` has the source's names for them.

    A dimension's own name, in either file, comes before a word such as `height`. `given` has the
    dimensions that `--shape` sets.
    """
    places = _by_word(reader) | borrowed | _by_own_name(reader)
    found: dict[Dimension, range] = {}
    for name in sorted(dims, key=lambda name: name not in places):
        taken = [each.key for each in found]
        if name not in places:
            free = [n for n in symbols(reader) if n not in (*taken, *given)]
            free = [n for n in free if n not in reader.batch_dimensions()]
            if reader.has_names or len(free) != 1 or len(dims.keys() - places) > 1:
                known = [n for n in places if n[1:] or n in symbols(reader)]
                text = unknown("dimension", name, known)
                raise UsageError(text if known else "it has no symbolic dimension")
            places[name] = _by_own_name(reader)[free[0]]  # The file keeps no names.
        for port, axis in places[name]:
            key = _freed(reader, port, axis, f"--dim {name}")
            if key in taken:
                raise UsageError(f"--dim: {name!r} is a second name for {key!r}")
            if all(each.key != key for each in found):
                place = f"axis {axis} of {reader.ports[port].alias or port!r}"
                found[Dimension(key, name, place)] = dims[name]
    return found


def every_size(
    reader: Reader,
    dimensions: Mapping[Dimension, range],
    fixed: Mapping[str, int],
    say: Callable[[str], None],
) -> list[dict[str, int]]:
    """Every combination. A dimension that is left out stays unknown, unless it has a default."""
    ranges = {each.name: sizes for each, sizes in dimensions.items()}
    keys, others = {each.key: each.name for each in dimensions}, {}
    for name, size in (reader.default_sizes() | dict(fixed)).items():
        if name not in keys and name in symbols(reader):
            if name not in fixed:
                say(f"Taking {name} as {size}; --dim {name}=SIZE gives another size.")
            others[name] = size
    points = (dict(zip(ranges, at, strict=True)) for at in itertools.product(*ranges.values()))
    return [{key: point[name] for key, name in keys.items()} | others for point in points]


def input_named(reader: Reader, name: str) -> str:
    """The input that the user means, or "". torch writes an argument's name in lower case."""
    named = (
        n
        for n, port in reader.ports.items()
        if plain_name(name) in map(plain_name, (n, port.alias or n))
    )
    return name if name in reader.ports else next(named, "")


def sizes_for(reader: Reader, shapes: Mapping[str, Shape], option: str) -> dict[str, int]:
    """The sizes that give the inputs these shapes. A side is set free if its library allows it."""
    fixed: dict[str, int] = {}
    for name, shape in shapes.items():
        if not (own := input_named(reader, name)):
            known = [port.alias or each for each, port in reader.ports.items()]
            raise UsageError(f"{option}: {unknown('input', name, known)}")
        _give_shape(reader, own, shape, fixed, option)
    return fixed


def _give_shape(
    reader: Reader, name: str, shape: Shape, fixed: dict[str, int], option: str
) -> None:
    sides = reader.inputs.get(name, ())
    if not reader.has_batch and len(shape) == len(sides) + 1 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) != len(sides):
        if name not in reader.any_rank:
            raise UsageError(f"{option}: {name!r} has {len(sides)} axes, not {len(shape)}")
        reader.inputs = {**reader.inputs, name: tuple(f"{name}:{n}" for n in range(len(shape)))}
    for axis, (side, size) in enumerate(zip(reader.inputs[name], shape, strict=True)):
        if side != size and fixed.setdefault(_freed(reader, name, axis, option), size) != size:
            if not reader.has_names:
                raise UsageError(f"{option}: axis {axis} of {name!r} must be equal to {side}")
            # No runtime holds two axes of one name to one size.
            fixed[_renamed(reader, name, axis)] = size


def _freed(reader: Reader, name: str, axis: int, option: str) -> str:
    """The dimension of this axis, which is made symbolic if it is not."""
    if isinstance(side := reader.inputs[name][axis], str):
        return side
    if not reader.is_resizable:
        raise UsageError(f"{option}: the file fixes axis {axis} of {name!r} at {side}")
    reader.examples = {**reader.examples, f"{name}:{axis}": side}
    return _renamed(reader, name, axis)


def _renamed(reader: Reader, name: str, axis: int) -> str:
    sides = list(reader.inputs[name])
    sides[axis] = symbol = f"{name}:{axis}"
    reader.inputs = {**reader.inputs, name: tuple(sides)}
    return symbol


def _by_own_name(reader: Reader) -> Places:
    places: Places = {}
    for name, sides in reader.inputs.items():
        for axis, side in enumerate(sides):
            if isinstance(side, str):
                places.setdefault(side, []).append((name, axis))
    return places


def _by_word(reader: Reader) -> Places:
    """`input:axis`, and the usual words for an axis in the input's layout."""
    places: Places = {}
    for name, sides in reader.inputs.items():
        words = list(_WORDS.get(len(sides) - reader.has_batch, ()))
        if reader.has_channels_last(name):
            words = words[1:] + words[:1]
        if reader.has_batch:
            words.insert(0, "batch n")
        for axis, side in enumerate(sides):
            typed = [f"{each}:{axis}" for each in (name, reader.ports[name].alias) if each]
            for word in typed + "".join(words[axis : axis + 1]).split():
                # A single letter is too likely an author's own name to set a fixed side free.
                if isinstance(side, str) or (reader.is_resizable and word[1:]):
                    places.setdefault(word, [(name, axis)])
    return places
