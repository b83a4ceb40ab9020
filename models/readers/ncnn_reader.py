"""The pooling layers of an ncnn .param file."""

from __future__ import annotations

import math
import mmap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from poolcheck.errors import UsageError
from poolcheck.models.isolation import Child
from poolcheck.models.readers.ncnn_layers import CANNOT_RUN, Layer, blob_shapes, read_layers
from poolcheck.models.readers.neighbours import RELU, Operation, Pad, Wiring, roles
from poolcheck.models.readers.pools import (
    PoolNode,
    Port,
    Reader,
    Shape,
    Snapshot,
    case_of,
    reduces_planes,
)

_RANKS = {"Pooling1D": 1, "Pooling": 2, "Pooling3D": 3}
_SIDES = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}
_INPUT_KEYS = {1: (1, 0), 2: (2, 1, 0), 3: (2, 11, 1, 0)}  # By rank, channels first.
_AUTO_PADS = {0: "NOTSET", 1: "NOTSET", 2: "SAME_UPPER", 3: "SAME_LOWER"}
_SUM, _MUL, _DIV = 0, 2, 3
_REDUCTIONS = {_SUM: "global_avg", 3: "global_avg", 4: "global_max"}
_ROLES = roles(copy="Noop Squeeze ExpandDims", reshape="Reshape Flatten", transpose="Permute")
_WITH_ACTIVATION = ("Convolution", "Deconvolution", "InnerProduct")
_HALF_WEIGHTS = (0x01306B47).to_bytes(4, "little")  # The tag before each array of float16.
_TAGGED_WITHIN = 2**20  # Bytes. Further on, a weight may look like the tag by chance.
_PAD_MODES = {0: "constant", 1: "edge", 2: "reflect"}
_SAME_AS_INPUT = -233
_USUAL_CHANNELS = 3


class NcnnReader(Reader):
    dialect = library = "ncnn"
    has_batch = keeps_order = False

    def __init__(self, path: Path) -> None:
        self.layers, self.inputs, self._child = read_layers(path), {}, Child(forks=True)
        for layer in self.layers:
            if layer.kind == "Input" and layer.writes:
                self._add_input(layer)
        self.any_rank, self.ports = list(self.inputs), dict.fromkeys(self.inputs, Port())
        read = {name for layer in self.layers for name in layer.reads}
        written = (name for layer in self.layers for name in layer.writes)
        self.outputs = {name: Port() for name in written if name not in read}
        if any(each.kind.startswith(_WITH_ACTIVATION) and each.whole(8) for each in self.layers):
            self.bits = 8
        elif _has_halves(path.with_suffix(".bin")):
            self.bits = 16

    def _add_input(self, layer: Layer) -> None:
        """ncnn takes an input of any size, so those in the file are only examples."""
        first = self._first_spatial(layer.writes[0])
        rank = {"1D": 1, "3D": 3}.get(first.kind[-2:], 2) if first else 2
        if layer.whole(0) and layer.whole(1):
            rank = 3 if layer.whole(11) else 2 if layer.whole(2) else rank
        prefix = f"{layer.writes[0]}." if self.inputs else ""
        names = [prefix + name for name in ("channels", *_SIDES[rank])]
        stated = dict(zip(names, map(layer.whole, _INPUT_KEYS[rank]), strict=True))
        stated[names[0]] = stated[names[0]] or _channels(first, rank)
        self.inputs = {**self.inputs, layer.writes[0]: tuple(names)}
        self.examples = {**self.examples, **{name: n for name, n in stated.items() if n > 0}}

    def _first_spatial(self, blob: str) -> Layer | None:
        """The first convolution that the blob leads to, or else the first pool."""
        reached, found = {blob}, []
        for layer in self.layers:
            if reached.intersection(layer.reads):
                reached.update(layer.writes)
                if layer.kind.startswith(("Convolution", "Pooling")):
                    found.append(layer)
        return min(found, key=lambda layer: layer.kind in _RANKS, default=None)

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        wanted = [layer.reads[0] for layer in self.layers if _may_pool(layer)] + [*self.outputs]
        try:
            shapes = blob_shapes(self.layers, self.shapes(sizes), wanted, self._child)
        except UsageError as error:
            shapes = dict.fromkeys(wanted, str(error))
        operations = [_operation(layer, shapes) for layer in self.layers]
        lost = (name for name in self.outputs if shapes[name] == CANNOT_RUN)
        stops = next((f"ncnn gives no {name!r}" for name in lost), "")
        return Snapshot(Wiring(operations, self.outputs).pools(), stops)


def _has_halves(weights: Path) -> bool:
    if not weights.is_file() or not weights.stat().st_size:
        return False
    with weights.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = data.find(_HALF_WEIGHTS, 0, _TAGGED_WITHIN)
    return at >= 0 and at % 4 == 0


def _may_pool(layer: Layer) -> bool:
    is_reduction = layer.kind == "Reduction" and bool(_reduced_axes(layer))
    return bool(layer.reads) and (is_reduction or "pool" in layer.kind.lower())


def _operation(layer: Layer, shapes: Mapping[str, Shape | str]) -> Operation:
    operation = partial(Operation, layer.kind, layer.reads, layer.writes)
    if _may_pool(layer):
        return operation(pool=_pool(layer, shapes[layer.reads[0]]))
    if layer.kind == "Padding" and layer.whole(4) in _PAD_MODES and not layer.whole(6):
        begins, ends = ([layer.whole(key) for key in keys] for keys in ((7, 0, 2), (8, 1, 3)))
        return operation("pad", Pad(begins, ends, _PAD_MODES[layer.whole(4)], layer.real(5)))
    if layer.kind == "BinaryOp" and layer.whole(1) and layer.whole(0) in (_MUL, _DIV):
        number = layer.real(2)
        return operation("scale", 1 / number if number and layer.whole(0) == _DIV else number)
    if layer.kind == "ReLU" and not layer.real(0):
        return operation("clamp", RELU)
    if layer.kind == "Clip":
        return operation("clamp", (layer.real(0, -math.inf), layer.real(1, math.inf)))
    has_fused_relu = layer.kind.startswith(_WITH_ACTIVATION) and layer.whole(9) == 1
    return operation("positive" if has_fused_relu else _ROLES.get(layer.kind, ""))


def _pool(layer: Layer, blob: Shape | str) -> PoolNode | None:
    pool = PoolNode(layer.name, layer.kind, is_reduction=layer.kind == "Reduction")
    if isinstance(blob, str):
        return replace(pool, reason=blob)
    pool, rank = replace(pool, input_shape=(1, *blob)), len(blob) - 1
    try:
        if pool.is_reduction:
            axes = [axis % len(blob) + 1 for axis in _reduced_axes(layer)]
            if reduces_planes(axes, rank + 2) != "first":
                return None
            fields = {"op": _REDUCTIONS[layer.whole(0)]}
            cells = math.prod(blob[1:]) if layer.whole(0) == _SUM else 1
            pool = replace(pool, factor=layer.real(2, 1.0) * cells)
        elif layer.kind not in _RANKS:
            raise UsageError(f"poolcheck has no oracle for {layer.kind}")
        elif rank != _RANKS[layer.kind]:
            raise UsageError(f"its input has {rank} spatial axes")
        else:
            fields = _fields(layer, blob[1:])
        return replace(pool, case=case_of(fields, pool.input_shape))
    except UsageError as error:
        return replace(pool, reason=str(error))


def _channels(first: Layer | None, rank: int) -> int:
    """Those that the first convolution has weights for."""
    if not first or first.kind in _RANKS:
        return _USUAL_CHANNELS
    taps = math.prod(first.whole(key, first.whole(1)) for key in (1, 11, 21)[:rank])
    groups = first.whole(7, 1) if "DepthWise" in first.kind else 1
    return first.whole(6) * groups // max(first.whole(0) * taps, 1)


def _reduced_axes(layer: Layer) -> list[int]:
    return layer.wholes(3) if layer.whole(0) in _REDUCTIONS and not layer.whole(1, 1) else []


def _fields(layer: Layer, lengths: Sequence[int]) -> dict[str, Any]:
    if layer.whole(0) not in (0, 1) or layer.whole(5) not in _AUTO_PADS:
        raise UsageError("ncnn has no such pooling type or pad mode")
    family, rank = ("max", "avg")[layer.whole(0)], len(lengths)

    def per_axis(key: int, default: int) -> list[int]:
        """The last axis has `key`, and the others default to its value."""
        return [layer.whole(key + 10 * n, layer.whole(key, default)) for n in range(rank)][::-1]

    if layer.whole(4):
        return {"op": f"global_{family}"}
    if layer.whole(7):
        sides = zip(per_axis(8, 0), lengths, strict=True)
        size = [length if n == _SAME_AS_INPUT else n for n, length in sides]
        return {"op": f"adaptive_{family}", "output_size": size}
    begins, mode = per_axis(3, 0), layer.whole(5)
    ends = [layer.whole(14 + n, begin) for n, begin in enumerate(begins[::-1])][::-1]
    return {
        "op": family,
        "kernel": per_axis(1, 0),
        "stride": per_axis(2, 1),
        "pads": begins + ends if mode < 2 else [0, 0] * rank,  # SAME ignores them.
        "auto_pad": _AUTO_PADS[mode],
        "ceil_mode": mode == 0,
        "count_include_pad": family == "avg" and bool(layer.whole(6)),
    }
