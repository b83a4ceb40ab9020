"""The pooling nodes of a model file, with the shapes that they really get at each size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from poolcheck.errors import UsageError
from poolcheck.files import located
from poolcheck.models.readers.isolation import isolated
from poolcheck.models.readers.ncnn_reader import NcnnReader
from poolcheck.models.readers.pools import Reader, Snapshot, first_line
from poolcheck.models.readers.pt2_reader import Pt2Reader
from poolcheck.models.readers.sizes import carried_over, count, sweep

_SECONDS, _SECONDS_A_SIZE = 120, 10


class Size(NamedTuple):
    """A model, and the program that it came from, with its dimensions set."""

    sizes: dict[str, int]
    model: Snapshot
    source: Snapshot | None
    aligned: bool  # Whether the source has the same input shapes.


class Model(NamedTuple):
    dialect: str
    source_dialect: str
    sizes: list[Size]
    notes: list[str]


def read_model(path: Path, dims: Mapping[str, range], source: Path | None = None) -> Model:
    """`dims` gives symbolic dimensions by name, and unnamed ones as `input:axis`."""
    seconds = _SECONDS + _SECONDS_A_SIZE * count(dims)
    try:
        return isolated(partial(_read, path, dims, source), seconds)
    except ChildProcessError as error:
        raise UsageError(f"{path}{f' or {source}' * bool(source)}: {error}") from None


def _read(path: Path, dims: Mapping[str, range], source_path: Path | None) -> Model:
    notes: list[str] = []
    with _reading(path):
        reader = _reader(path)
    with _reading(source_path or path):
        source = _reader(source_path) if source_path else None
    if source and isinstance(reader, NcnnReader):  # Its file seldom has an input shape.
        reader.examples = carried_over(source, source.examples, reader)[0]
    with _reading(path):
        found = [
            Size(own, reader.at(own), None, False) for own in sweep(reader, dims, notes.append)
        ]
    if not source:
        return Model(reader.dialect, "", found, notes)
    with _reading(source_path or path):
        for number, size in enumerate(found):
            theirs, aligned = carried_over(reader, size.sizes, source)
            found[number] = size._replace(source=source.at(theirs), aligned=aligned)
    return Model(reader.dialect, source.dialect, found, notes)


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


def _reader(path: Path) -> Reader:
    if path.exists() and not path.is_file():
        raise UsageError("it is not a file")
    match path.suffix.lower():
        case ".pt2":
            return Pt2Reader(path)
        case ".param":
            return NcnnReader(path)
        case ".pt" | ".pth":
            raise UsageError("save the network as .pt2, with torch.export.export and .save")
    try:
        from poolcheck.models.readers.onnx_reader import OnnxReader
    except ImportError:
        raise UsageError(
            "reading a model needs onnx: in a poolcheck checkout, pip install '.[onnx]'"
        ) from None
    return OnnxReader(path)
