"""The pooling nodes of a model file, with the shapes that they really get at each size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from poolcheck.errors import UsageError
from poolcheck.files import located
from poolcheck.models.engines.engine import first_line
from poolcheck.models.isolation import Child
from poolcheck.models.readers.formats import reader_for
from poolcheck.models.readers.links import Link, carried_over, links
from poolcheck.models.readers.pools import Reader, Shape, Snapshot
from poolcheck.models.readers.sizes import count, defaults, sweep

_SECONDS, _SECONDS_A_SIZE = 120, 10


class File(NamedTuple):
    path: Path
    dialect: str
    library: str
    bits: int


class Size(NamedTuple):
    """A model, and the program that it came from, with its dimensions set."""

    sizes: dict[str, int]
    model: Snapshot
    inputs: dict[str, Shape]  # Empty if a dimension has no size.
    source: Snapshot | None = None
    source_inputs: dict[str, Shape] | None = None
    aligned: bool = False  # Whether the source has the same input shapes.
    refusal: str = ""  # Why a dynamic source does not have them.


class Model(NamedTuple):
    file: File
    sizes: list[Size]
    notes: list[str]
    source: File | None = None
    links: tuple[Link, ...] = ()
    anchor: Size | None = None  # The one size of a static source, if the model can take it.


def read_model(
    path: Path,
    dims: Mapping[str, range],
    source: Path | None = None,
    shapes: Mapping[str, Shape] | None = None,
) -> Model:
    """`dims` gives symbolic dimensions by name, and unnamed ones as `input:axis`."""
    seconds = _SECONDS + _SECONDS_A_SIZE * count(dims)
    try:
        with Child(forks=True) as child:
            return child.call(partial(_read, path, dims, shapes or {}, source), seconds)
    except ChildProcessError as error:
        files = f"{path} or {source}" if source else path
        raise UsageError(f"{files}: it cannot be read, as {error}") from None


def _read(
    path: Path, dims: Mapping[str, range], shapes: Mapping[str, Shape], source_path: Path | None
) -> Model:
    notes: list[str] = []
    with _reading(path):
        reader = reader_for(path)
    with _reading(source_path or path):
        source = reader_for(source_path) if source_path else None
    with _reading(path):
        if source:  # What the port leaves open is as in the source.
            reader.examples = carried_over(source, defaults(source), reader)[0]
        found = [_size(reader, own) for own in sweep(reader, dims, shapes, notes.append)]
    if not source or not source_path:
        return Model(_file(path, reader), found, notes)
    with _reading(source_path):
        found = [_beside(size, reader, source) for size in found]
        anchor = _anchor(found, reader, source)
    if not all(size.aligned or size.refusal for size in found):
        notes.append(
            f"{source_path} has a fixed input shape. At other sizes its pools are compared as they "
            "are written, and it is not run. A source with dynamic shapes is compared in full."
        )
    linked = tuple(links(reader, source))
    return Model(_file(path, reader), found, notes, _file(source_path, source), linked, anchor)


def _file(path: Path, reader: Reader) -> File:
    return File(path.absolute(), reader.dialect, reader.library, reader.bits)


def _shapes(reader: Reader, sizes: Mapping[str, int]) -> dict[str, Shape]:
    with suppress(UsageError):
        return reader.shapes(sizes)
    return {}


def _size(reader: Reader, sizes: dict[str, int]) -> Size:
    snapshot = reader.at(sizes)
    try:
        return Size(sizes, snapshot, reader.shapes(sizes))
    except UsageError as error:
        return Size(sizes, snapshot._replace(undefined=str(error)), {})


def _beside(size: Size, reader: Reader, source: Reader) -> Size:
    theirs, aligned = carried_over(reader, size.sizes, source)
    snapshot = source.at(theirs)
    if snapshot.undefined and not (own := source.at(defaults(source))).undefined:
        return size._replace(source=own, refusal=snapshot.undefined)
    return size._replace(source=snapshot, source_inputs=_shapes(source, theirs), aligned=aligned)


def _anchor(sizes: list[Size], reader: Reader, source: Reader) -> Size | None:
    if all(size.aligned for size in sizes):
        return None
    if aligned := next((size for size in sizes if size.aligned), None):
        return aligned
    own = sizes[0].sizes | carried_over(source, defaults(source), reader)[0]
    anchor = _beside(_size(reader, own), reader, source)
    return anchor if anchor.aligned else None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with located(path):
        try:
            yield
        except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            # No schema covers all that these formats can get wrong.
            found = f"{type(error).__name__}: {first_line(error)}"
            raise UsageError(
                f"it is malformed, or in a form that poolcheck lacks ({found})"
            ) from None
