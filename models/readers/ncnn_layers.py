"""ncnn's text format, and the shapes that ncnn gives its blobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolcheck.errors import UsageError
from poolcheck.models.isolation import Child
from poolcheck.models.readers.pools import Names, Shape
from poolcheck.storage.files import read_text

_MAGIC = "7767517"
_SECONDS = 30
CANNOT_RUN = "ncnn cannot run the layers before it at this size"


class Layer(NamedTuple):
    kind: str
    name: str
    reads: list[str]
    writes: list[str]
    settings: dict[str, str]

    def whole(self, key: int, default: int = 0) -> int:
        try:
            return int(self.settings.get(str(key), default))
        except ValueError:
            raise UsageError(f"parameter {key} of {self.name!r} is not a whole number") from None

    def real(self, key: int, default: float = 0.0) -> float:
        try:
            return float(self.settings.get(str(key), default))
        except ValueError:
            raise UsageError(f"parameter {key} of {self.name!r} is not a number") from None

    def wholes(self, key: int) -> list[int]:
        """An array. In the older spelling it has a negative key, and starts with its length."""
        older = self.settings.get(str(-23300 - key), "").split(",")[1:]
        return [int(n) for n in older or self.settings.get(str(key), "").split(",") if n]

    def line(self) -> str:
        counts = len(self.reads), len(self.writes)
        settings = map("=".join, self.settings.items())
        return " ".join(
            [self.kind, "layer", *map(str, counts), *self.reads, *self.writes, *settings]
        )


def read_layers(path: Path) -> list[Layer]:
    rows = [(n, line.split()) for n, line in enumerate(read_text(path).splitlines(), 1)]
    rows = [row for row in rows if row[1]]
    if len(rows) < 2 or rows[0][1] != [_MAGIC]:
        raise UsageError(f"not an ncnn .param file: those start with {_MAGIC}")
    if rows[1][1][0] != str(len(rows) - 2):
        raise UsageError(f"it declares {rows[1][1][0]!r:.20} layers and has {len(rows) - 2}")
    layers, names = [], Names()
    for number, words in rows[2:]:
        counts = [int(word) for word in words[2:4] if word.isdecimal() and len(word) < 9]
        end = 4 + sum(counts)
        if len(counts) < 2 or len(words) < end or not all("=" in word for word in words[end:]):
            raise UsageError(f"line {number}: not a layer")
        settings = dict(word.split("=", 1) for word in words[end:])
        reads, writes = words[4 : 4 + counts[0]], words[4 + counts[0] : end]
        layers.append(Layer(words[0], names.unique(words[1]), reads, writes, settings))
    return layers


def blob_shapes(
    layers: Sequence[Layer], inputs: Mapping[str, Shape], wanted: Sequence[str], child: Child
) -> dict[str, Shape | str]:
    """Each wanted blob's shape, or why it has none. ncnn runs the network, with weights of 0."""
    found: dict[str, Shape | str] = {name: inputs[name] for name in wanted if name in inputs}
    if not (rest := [name for name in dict.fromkeys(wanted) if name not in found]):
        return found
    try:
        import ncnn
    except ImportError:
        hint = "its shapes need ncnn: in a poolcheck checkout, pip install '.[ncnn]'"
        return found | dict.fromkeys(rest, hint)
    for lacking in {layer.kind for layer in layers if ncnn.layer_to_index(layer.kind) < 0}:
        for name in rest:
            if any(layer.kind == lacking for layer in _leading_to(layers, [name])):
                found[name] = f"ncnn has no layer {lacking!r}, which comes before it"
    # One layer that fails must not hide the blobs before it.
    failed: set[str] = set()
    for names in [rest, *([name] for name in rest)]:
        names = [name for name in names if name not in found]
        if names and (used := _leading_to(layers, names)):
            blobs = {name for layer in used for name in layer.reads + layer.writes}
            rows = [_MAGIC, f"{len(used)} {len(blobs)}", *(layer.line() for layer in used), ""]
            fed = {name: shape for name, shape in inputs.items() if name in blobs}
            with suppress(ChildProcessError):
                if failed.isdisjoint(blobs):
                    found |= child.call(partial(_run, "\n".join(rows), fed, names), _SECONDS)
            if len(names) == 1:
                failed.update(set(names) - found.keys())
    return dict.fromkeys(rest, CANNOT_RUN) | found


def _leading_to(layers: Sequence[Layer], blobs: Sequence[str]) -> list[Layer]:
    needed, found = set(blobs), []
    for layer in reversed(layers):
        if needed.intersection(layer.writes):
            needed.update(layer.reads)
            found.append(layer)
    return found[::-1]


@lru_cache(maxsize=1)
def _loaded(text: str) -> Any:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    # These would transform the weights, at several times their size.
    net.opt.use_winograd_convolution = net.opt.use_fp16_storage = False
    return None if net.load_param_mem(text) or net.load_model(ncnn.DataReaderFromEmpty()) else net


def _run(text: str, inputs: Mapping[str, Shape], wanted: Sequence[str]) -> dict[str, Shape]:
    import ncnn

    found: dict[str, Shape] = {}
    if not (net := _loaded(text)):
        return found
    with net.create_extractor() as extractor:
        for name, shape in inputs.items():
            zeros = np.zeros(shape, np.float32)
            extractor.input(name, ncnn.Mat(zeros).clone())
        for name in wanted:
            status, mat = extractor.extract(name)
            # A pool that does not fit may give a size below 0.
            if not status and not mat.empty() and min(mat.w, mat.h, mat.d, mat.c) > 0:
                found[name] = np.array(mat, copy=False).shape
    return found
