"""ncnn's text format, and the shapes that ncnn gives its blobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolcheck.errors import UsageError
from poolcheck.files import read_text
from poolcheck.models.readers.isolation import isolated
from poolcheck.models.readers.pools import Names, Shape

_MAGIC = "7767517"
_SECONDS = 30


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
    layers: Sequence[Layer], inputs: Mapping[str, Shape], wanted: Sequence[str]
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
    for name in rest:
        for layer in _leading_to(layers, [name]):
            if ncnn.layer_to_index(layer.kind) < 0:
                found[name] = f"ncnn has no layer {layer.kind!r}, which comes before it"
    # One layer that fails must not hide the blobs before it.
    for names in [rest, *([name] for name in rest)]:
        if names := [name for name in names if name not in found]:
            with suppress(ChildProcessError):
                found |= isolated(partial(_run, ncnn, layers, inputs, names), _SECONDS)
    return dict.fromkeys(rest, "ncnn cannot run the layers before it at this size") | found


def _leading_to(layers: Sequence[Layer], blobs: Sequence[str]) -> list[Layer]:
    needed, found = set(blobs), []
    for layer in reversed(layers):
        if needed.intersection(layer.writes):
            needed.update(layer.reads)
            found.append(layer)
    return found[::-1]


def _run(
    ncnn: Any, layers: Sequence[Layer], inputs: Mapping[str, Shape], wanted: Sequence[str]
) -> dict[str, Shape]:
    used = _leading_to(layers, wanted)
    blobs = {name for layer in used for name in layer.reads + layer.writes}
    net, found = ncnn.Net(), {}
    net.opt.num_threads = 1
    # These would transform the weights, at several times their size.
    net.opt.use_winograd_convolution = net.opt.use_fp16_storage = False
    text = "\n".join([_MAGIC, f"{len(used)} {len(blobs)}", *(layer.line() for layer in used), ""])
    if net.load_param_mem(text) or net.load_model(ncnn.DataReaderFromEmpty()):
        return {}
    with net.create_extractor() as extractor:
        for name in blobs.intersection(inputs):
            zeros = np.zeros(inputs[name], np.float32)
            extractor.input(name, ncnn.Mat(zeros).clone())
        for name in wanted:
            status, mat = extractor.extract(name)
            if not status and not mat.empty():
                found[name] = np.array(mat, copy=False).shape
    return found
