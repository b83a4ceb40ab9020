"""The pooling layers of an ncnn .param file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from poolcheck.errors import UsageError
from poolcheck.models.readers.ncnn_layers import Layer, blob_shapes, read_layers
from poolcheck.models.readers.pools import Padding, Pool, Shape, Snapshot, case_of, depths

_RANKS = {"Pooling1D": 1, "Pooling": 2, "Pooling3D": 3}
_SIDES = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}
_INPUT_KEYS = {1: (1, 0), 2: (2, 1, 0), 3: (2, 11, 1, 0)}  # By rank, channels first.
_AUTO_PADS = {0: "NOTSET", 1: "NOTSET", 2: "SAME_UPPER", 3: "SAME_LOWER"}
_REDUCTIONS = {3: "global_avg", 4: "global_max"}
_PAD_MODES = {0: "constant", 1: "edge", 2: "reflect"}
_SAME_AS_INPUT = -233
_USUAL_CHANNELS = 3


class NcnnReader:
    dialect = "ncnn"
    has_names = has_batch = False

    def __init__(self, path: Path) -> None:
        self.layers = read_layers(path)
        self.examples: Mapping[str, int] = {}
        self.inputs: Mapping[str, tuple[int | str, ...]] = {}
        for layer in self.layers:
            if layer.kind == "Input" and layer.writes:
                self._add_input(layer)

    def _add_input(self, layer: Layer) -> None:
        """ncnn takes an input of any size, so those in the file are only examples."""
        first = self._first_spatial(layer.writes[0])
        rank = {"1D": 1, "3D": 3}.get(first.kind[-2:], 2) if first else 2
        if layer.whole(0) and layer.whole(1):
            rank = 3 if layer.whole(11) else 2 if layer.whole(2) else rank
        prefix = f"{layer.writes[0]}." * bool(self.inputs)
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
                found += [layer] * layer.kind.startswith(("Convolution", "Pooling"))
        return min(found, key=lambda layer: layer.kind in _RANKS, default=None)

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        steps = [(each.reads, each.writes, "pool" in each.kind.lower()) for each in self.layers]
        pooling = [
            (layer, depth)
            for layer, (_, _, pools), depth in zip(self.layers, steps, depths(steps), strict=True)
            if layer.reads and (pools or (layer.kind == "Reduction" and _reduced_axes(layer)))
        ]
        wanted = [layer.reads[0] for layer, _ in pooling]
        shapes: Mapping[str, Shape | str]
        if unset := [n for sides in self.inputs.values() for n in sides if n not in sizes]:
            flags = " ".join(f"--dim {name}=SIZE" for name in unset)
            shapes = dict.fromkeys(wanted, f"the file has no input shape. Give the sizes: {flags}")
        else:
            given = {name: tuple(sizes[str(n)] for n in ns) for name, ns in self.inputs.items()}
            shapes = blob_shapes(self.layers, given, wanted)
        pools = [self._pool(layer, depth, shapes[layer.reads[0]]) for layer, depth in pooling]
        return Snapshot(list(filter(None, pools)))

    def _pool(self, layer: Layer, depth: int, blob: Shape | str) -> Pool | None:
        pool = Pool(layer.name, layer.kind, is_reduction=layer.kind == "Reduction", depth=depth)
        if isinstance(blob, str):
            return replace(pool, reason=blob)
        pool, rank = replace(pool, input_shape=(1, *blob)), len(blob) - 1
        try:
            if pool.is_reduction:
                if not rank or {n % len(blob) for n in _reduced_axes(layer)} != {
                    *range(1, rank + 1)
                }:
                    return None
                fields = {"op": _REDUCTIONS[layer.whole(0)]}
            elif layer.kind not in _RANKS:
                raise UsageError(f"poolcheck has no oracle for {layer.kind}")
            elif rank != _RANKS[layer.kind]:
                raise UsageError(f"its input has {rank} spatial axes")
            else:
                fields = _fields(layer, blob[1:])
            case = case_of(fields, pool.input_shape)
            return replace(pool, case=case, padding=self._padding(layer, rank))
        except UsageError as error:
            return replace(pool, reason=str(error))

    def _padding(self, pool: Layer, rank: int) -> Padding | None:
        pad = next((layer for layer in self.layers if pool.reads[0] in layer.writes), None)
        if not pad or pad.kind != "Padding" or pad.whole(4) not in _PAD_MODES:
            return None
        begins, ends = [pad.whole(key) for key in (7, 0, 2)], [pad.whole(key) for key in (8, 1, 3)]
        if any(begins[:-rank] + ends[:-rank]) or pad.whole(6):
            return None
        with suppress(ValueError):
            value = float(pad.settings.get("5", 0))
            return Padding((*begins[-rank:], *ends[-rank:]), _PAD_MODES[pad.whole(4)], value)
        return None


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
        "pads": begins + ends,
        "auto_pad": _AUTO_PADS[mode],
        "ceil_mode": mode == 0,
        "count_include_pad": family == "avg" and bool(layer.whole(6)),
    }
