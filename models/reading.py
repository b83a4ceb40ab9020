"""The pooling nodes of a model file, with the shapes that they really get at each size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from poolcheck.errors import UsageError
from poolcheck.findings.model_report import Dimension
from poolcheck.models.engines.engine import first_line
from poolcheck.models.isolation import Child
from poolcheck.models.readers import sizes as sizing
from poolcheck.models.readers.formats import reader_for
from poolcheck.models.readers.links import Link, carried_over, link, links
from poolcheck.models.readers.pools import Port, Reader, Shape, Snapshot
from poolcheck.models.samples import Sample, for_port, read_sample
from poolcheck.storage.files import located

_SECONDS, _SECONDS_A_SIZE = 120, 10


class Request(NamedTuple):
    """What the user has asked to check."""

    path: Path
    source: Path | None = None
    dims: Mapping[str, range] = {}
    shapes: Mapping[str, Shape] = {}
    inputs: Sequence[Path] = ()
    tolerance: float | None = None


class File(NamedTuple):
    path: Path
    dialect: str
    library: str
    bits: int
    ports: Mapping[str, Port]
    outputs: Mapping[str, Port]
    keeps_order: bool


class Size(NamedTuple):
    """A model, and the one that it came from, with its dimensions set."""

    sizes: dict[str, int]
    model: Snapshot
    inputs: dict[str, Shape]  # Empty if a dimension has no size.
    given: Sequence[Sample] = ()  # The `--input` files that have this size.
    source: Snapshot | None = None
    source_inputs: Mapping[str, Shape] = {}
    source_fits: bool = False  # Whether the source has the same input shapes.
    refusal: str = ""  # Why a dynamic source does not have them.


class Model(NamedTuple):
    request: Request
    file: File
    sizes: list[Size]
    dimensions: list[Dimension]
    notes: list[str]
    source: File | None = None
    links: Sequence[Link] = ()
    # The one size of a source that was exported with fixed shapes, if the model can take it.
    source_size: Size | None = None


def read_model(request: Request) -> Model:
    seconds = _SECONDS + _SECONDS_A_SIZE * sizing.count(request.dims) * max(len(request.inputs), 1)
    try:
        with closing(Child(forks=True)) as child:
            return child.call(partial(_read, request), seconds)
    except ChildProcessError as error:
        files = f"{request.path} or {request.source}" if request.source else request.path
        raise UsageError(f"{files}: it cannot be read, as {error}") from None


def _read(request: Request) -> Model:
    path, notes = request.path, list[str]()
    with _reading(path):
        reader = reader_for(path)
    with _reading(request.source or path):
        source = reader_for(request.source) if request.source else None
    samples = [_sample(each, reader, source) for each in request.inputs]
    with _reading(path):
        dimensions, found = _sizes(request, reader, source, samples, notes)
        linked = links(reader, source) if source else []
    model = Model(request, _file(path, reader), found, dimensions, list(dict.fromkeys(notes)))
    if not source or not request.source:
        return model
    with _reading(request.source):
        found = [_beside(size, reader, source, linked) for size in found]
        source_size = _source_size(found, reader, source, linked)
    file = _file(request.source, source)
    return model._replace(sizes=found, source=file, links=linked, source_size=source_size)


def _file(path: Path, reader: Reader) -> File:
    facts = reader.dialect, reader.library, reader.bits, reader.ports, reader.outputs
    return File(path.absolute(), *facts, reader.keeps_order)


def _sample(path: Path, reader: Reader, source: Reader | None) -> Sample:
    """An `--input` file, which may go by the source's names and have the source's layout."""
    found, back = {}, links(source, reader) if source else []
    for name, x in read_sample(path).items():
        own = sizing.input_named(reader, name)
        if name == "arr_0" and len(reader.ports) == 1:  # numpy's name for an array without one.
            [own] = reader.ports
        for each in back:
            assert source
            if each.theirs == own or (not own and each.ours == sizing.input_named(source, name)):
                own, has_their_layout = each.theirs, _fits(source, each.ours, x.shape)
                x = each.to_theirs(x) if has_their_layout and not _fits(reader, own, x.shape) else x
        if (
            not reader.has_batch
            and x.shape[:1] == (1,)
            and x.ndim > len(reader.inputs.get(own, ()))
        ):
            x = x[0]
        with located(path):
            found[own or name] = for_port(name, x, reader.ports[own]) if own else x
    return found


def _fits(reader: Reader, name: str, shape: Shape) -> bool:
    sides = reader.inputs[name]
    pairs = zip(sides, shape, strict=False)
    return len(sides) == len(shape) and all(isinstance(a, str) or a == b for a, b in pairs)


def _sizes(
    request: Request, reader: Reader, source: Reader | None, samples: list[Sample], notes: list[str]
) -> tuple[list[Dimension], list[Size]]:
    borrowed: sizing.Places = {}
    if source:
        back = links(source, reader)
        # What the port leaves open is as in the source.
        reader.examples = carried_over(source, source.default_sizes(), reader, back)[0]
        for each in back if source.has_names else ():
            for axis, theirs in enumerate(each.axes):
                name = "" if theirs is None else source.inputs[each.ours][theirs]
                if name and isinstance(name, str) and ":" not in name:
                    borrowed.setdefault(name, []).append((each.theirs, axis))
    shapes = [{name: x.shape for name, x in sample.items()} for sample in samples]
    for each_shapes in shapes:  # A later file may set a side free, which an earlier then gives too.
        sizing.sizes_for(reader, each_shapes, "--input")
    fixed = sizing.sizes_for(reader, request.shapes, "--shape")
    dimensions = sizing.swept(reader, request.dims, borrowed, fixed)
    found: dict[tuple[tuple[str, int], ...], list[Sample]] = {}
    for sample, own in zip(samples, shapes, strict=True) if samples else [({}, {})]:
        given = sizing.sizes_for(reader, own, "--input")
        for sizes in sizing.every_size(reader, dimensions, given | fixed, notes.append):
            if any(sizes[name] != size for name, size in given.items()):
                raise UsageError(
                    "--input sets the shapes of its inputs: leave out --dim and --shape for them"
                )
            found.setdefault(tuple(sizes.items()), []).extend([sample] if sample else [])
    return list(dimensions), [_size(reader, dict(sizes), own) for sizes, own in found.items()]


def _size(reader: Reader, sizes: dict[str, int], given: Sequence[Sample] = ()) -> Size:
    snapshot = reader.at(sizes)
    try:
        return Size(sizes, snapshot, reader.shapes(sizes), given)
    except UsageError as error:
        return Size(sizes, snapshot._replace(undefined=str(error)), {})


def _beside(size: Size, reader: Reader, source: Reader, linked: Sequence[Link]) -> Size:
    theirs, source_fits = carried_over(reader, size.sizes, source, linked)
    snapshot = source.at(theirs)
    if snapshot.undefined and not (own := source.at(source.default_sizes())).undefined:
        return size._replace(source=own, refusal=snapshot.undefined)
    with suppress(UsageError):
        size = size._replace(source_inputs=source.shapes(theirs))
    return size._replace(source=snapshot, source_fits=source_fits)


def _source_size(
    sizes: list[Size], reader: Reader, source: Reader, linked: Sequence[Link]
) -> Size | None:
    if all(size.source_fits for size in sizes):
        return None
    if source_fits := next((size for size in sizes if size.source_fits), None):
        return source_fits
    back = [link(source, reader, each.theirs, each.ours) for each in linked]
    own = sizes[0].sizes | carried_over(source, source.default_sizes(), reader, back)[0]
    source_size = _beside(_size(reader, own), reader, source, linked)
    return source_size if source_size.source_fits else None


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
