"""The nodes around an ONNX pool that an optimiser merges with it, or misreads because of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx import TensorProto

from poolcheck.models.readers.onnx_ops import Graph, Op, Tensor
from poolcheck.models.readers.onnx_pools import dtype_name, quantization
from poolcheck.models.readers.onnx_walk import Known, Walk
from poolcheck.models.readers.pools import Padding

_COPIES = ("Identity", "Dropout")
_RESHAPES = (*_COPIES, "Squeeze", "Unsqueeze", "Reshape", "Flatten")
# Optimisers move quantisation across these.
_MOVES = (*_RESHAPES, "Transpose", "Slice", "MaxPool")
_EIGHT_BITS = {TensorProto.INT8: -128, TensorProto.UINT8: 0}  # With the lowest value.
_PAD_MODES = ("constant", "reflect", "edge", "wrap")


class Quantized(NamedTuple):
    numbers: dict[str, Any]  # As a case's, with the output's zero point moved into `dtype`.
    dtype: str
    output_dtype: str


class Neighbours:
    def __init__(self, graph: Graph, pool: Op, known: Known) -> None:
        self.graph, self.pool, self.known = graph, pool, known

    def _given(self, op: Op, count: int) -> list[Tensor]:
        names = [*op.inputs, *[""] * count][:count]
        return [self.known.get(name, Tensor()) if name else Tensor() for name in names]

    def _before(self, op: Op, across: tuple[str, ...]) -> Op | None:
        while found := self.graph.producer.get(op.inputs[0]) if op.inputs else None:
            if found.kind not in across:
                return found
            op = found
        return None

    def _after(self, op: Op, across: tuple[str, ...]) -> Iterator[Op | None]:
        """What reads its output. None stands for the graph's own output."""
        pending = [op.outputs[0]]
        while pending:
            if (name := pending.pop()) in self.graph.results:
                yield None
            for reader in self.graph.consumers[name]:
                if reader.kind in across and reader.inputs[0] == name and reader.outputs:
                    pending.append(reader.outputs[0])
                else:
                    yield reader

    def padding(self, rank: int) -> Padding | None:
        """The Pad before it, if that pads only the `rank` last axes."""
        pad = self._before(self.pool, _COPIES)
        if not pad or pad.kind != "Pad":
            return None
        _, listed, constant, axes = self._given(pad, 4)
        pads = pad.attributes.get("pads") if listed.value is None else listed.value.ravel().tolist()
        value = constant.scalar if constant.dtype else pad.attributes.get("value", 0.0)
        mode, order = pad.attributes.get("mode", "constant"), list(range(rank + 2))
        if axes.dtype:
            order = (
                [] if axes.value is None else [n % (rank + 2) for n in axes.value.ravel().tolist()]
            )
        if not isinstance(pads, list) or len(pads) != 2 * len(order) or mode not in _PAD_MODES:
            return None
        begins = dict(zip(order, pads, strict=False))
        ends = dict(zip(order, pads[len(order) :], strict=True))
        planes = [side.get(axis, 0) for side in (begins, ends) for axis in (0, 1)]
        spatial = tuple(side.get(n, 0) for side in (begins, ends) for n in range(2, rank + 2))
        if any(planes) or not any(spatial) or not isinstance(value, int | float):
            return None
        return Padding(spatial, mode, float(value) if mode == "constant" else 0.0)

    def pad_can_merge(self, loaded: Known) -> bool:
        """Only a Pad that nothing else reads, and whose sizes are known on loading."""
        pad = self._before(self.pool, _COPIES)
        assert pad
        constant = all(name in loaded and loaded[name].data for name in pad.inputs[1:] if name)
        return constant and list(self._after(pad, _COPIES)) == [self.pool]

    def never_negative(self) -> bool:
        source = self._before(self.pool, _COPIES)
        is_padded = source and source.kind == "Pad"
        source = self._before(source if source and is_padded else self.pool, _MOVES)
        if source and source.kind == "Clip":
            lowest = source.attributes.get("min", self._given(source, 2)[1].scalar)
            return isinstance(lowest, int | float) and lowest >= 0
        return bool(source and source.kind in ("Relu", "Sigmoid", "HardSigmoid", "Abs", "Softmax"))

    def quantized(self) -> Quantized | str:
        """The quantisation around it. Otherwise why that is left out, or "" if there is none."""
        first = self._before(self.pool, (*_MOVES, "Pad"))
        if not first or first.op_type != "DequantizeLinear":
            return ""
        readers = self._after(self.pool, (*_MOVES, "Relu", "Clip"))
        readers_of_values = [op for op in readers if not op or op.kind not in ("Shape", "Size")]
        lasts = [op for op in readers_of_values if op and op.op_type == "QuantizeLinear"]
        if not lasts or not lasts[0].outputs:
            return ""
        if len(lasts) < len(readers_of_values):
            return "checked as floats, since its output is also read unquantised"
        stored, *inward = self._given(first, 3)
        result = self.known.get(lasts[0].outputs[0], Tensor())
        numbers = quantization(inward, self._given(lasts[0], 3)[1:])
        if not numbers or not {stored.dtype, result.dtype} <= _EIGHT_BITS.keys():
            return "checked as floats: its quantisation is not 8 bits with one float32 scale"
        # A Relu is dropped only where the QuantizeLinear cuts at 0 by itself.
        has_relu = any(op and op.kind == "Relu" for op in self._after(self.pool, _MOVES))
        if has_relu and numbers["output_zero_point"] != _EIGHT_BITS[result.dtype]:
            return ""
        numbers["output_zero_point"] += _EIGHT_BITS[stored.dtype] - _EIGHT_BITS[result.dtype]
        return Quantized(numbers, dtype_name(stored), dtype_name(result))

    def factor(self) -> float | None:
        """The product of the constants that its output is multiplied by next."""
        op, factors = self.pool, []
        while len(readers := list(self._after(op, _RESHAPES))) == 1 and readers[0]:
            op = readers[0]
            left, right = (tensor.scalar for tensor in self._given(op, 2))
            number = left if right is None and op.kind == "Mul" else right
            if op.kind not in ("Mul", "Div") or not isinstance(number, float) or not number:
                break
            factors.append(number if op.kind == "Mul" else 1 / number)
        return math.prod(factors) if factors else None

    def normalises(self) -> bool:
        """Whether a mean over the last axis is a step of a layer or RMS normalisation."""
        for reader in filter(None, self._after(self.pool, _COPIES)):
            if reader.kind == "Sub" and reader.inputs[0] == self.pool.inputs[0]:
                return True
            further = self._after(reader, ()) if reader.kind == "Add" and reader.outputs else ()
            if any(op and op.kind == "Sqrt" for op in further):
                return True
        return False


def followers(graph: Graph, pool: Op, real: Walk, loaded: Walk) -> tuple[str, ...]:
    """What goes wrong further on, if a runtime believes in a size that the pool does not give."""
    if not _misread(pool.outputs[0], real.known, loaded.known):
        return ()
    found, reached = set(), {pool.outputs[0]}
    for op in graph.ops:
        if reached.isdisjoint(op.reads):
            continue
        misread = [name for name in op.outputs if _misread(name, real.known, loaded.known)]
        reached.update(misread)
        if op in loaded.conflicts - real.conflicts:
            found.add("Concat")
        folded = {name for name in reached if loaded.known[name].data is not None}
        is_folded = all(name in loaded.known and loaded.known[name].data for name in op.outputs)
        if folded & graph.results or (folded.intersection(op.reads) and not is_folded):
            found.add("Shape")
    return tuple(sorted(found))


def _misread(name: str, real: Known, loaded: Known) -> bool:
    if name not in real or name not in loaded:
        return False
    true, believed = real[name], loaded[name]
    sides = zip(true.shape or (), believed.shape or (), strict=False)
    pairs = [*sides, (true.data, believed.data)]
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)
