"""The nodes around an ONNX pool that an optimiser merges with it, or misreads because of it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from onnx import TensorProto

from poolcheck.models.readers.neighbours import RELU, Operation, Pad, Wiring
from poolcheck.models.readers.onnx_ops import Graph, Op, Tensor
from poolcheck.models.readers.onnx_pools import dtype_name, quantization
from poolcheck.models.readers.onnx_walk import Known, Walk
from poolcheck.models.readers.pools import Span

_IDENTITIES = ("Identity", "Dropout")
# Optimisers move quantisation across these.
_MOVES = (*_IDENTITIES, "reshape", "transpose", "Slice", "MaxPool")
_EIGHT_BITS = {TensorProto.INT8: -128, TensorProto.UINT8: 0}  # With the lowest value.
_PAD_MODES = ("constant", "reflect", "edge", "wrap")


class Quantized(NamedTuple):
    numbers: dict[str, Any]  # As a case's, with the output's zero point moved into `dtype`.
    dtype: str
    output_dtype: str


class OnnxWiring(Wiring):
    """A Pad's widths may follow the size, so set `known` to the tensors of the size at hand."""

    def __init__(self, graph: Graph, known: Known) -> None:
        super().__init__(graph.ops, graph.results, self._amount)
        self.known = known

    def _given(self, op: Operation, count: int) -> list[Tensor]:
        assert isinstance(op, Op)
        return [self.known.get(name, Tensor()) for name in [*op.inputs, *[""] * count][:count]]

    def _amount(self, op: Op) -> object:
        first, second, third = self._given(op, 3)
        match op.kind:
            case "Pad":
                return self._pad(op)
            case "Mul" | "Div":
                is_first = second.scalar is None and op.kind == "Mul"
                number = first.scalar if is_first else second.scalar
                if isinstance(number, float) and number:
                    return number if op.kind == "Mul" else 1 / number
            case "Relu":
                return RELU
            case "Clip":
                low = op.attributes.get("min", second.scalar)
                high = op.attributes.get("max", third.scalar)
                return -math.inf if low is None else low, math.inf if high is None else high
            case "Transpose":
                return op.attributes.get("perm")
            case "QuantizeLinear" | "DequantizeLinear" if second.scalar and op.writes:
                stored = third if third.dtype else self.known.get(op.writes[0], first)
                if stored.dtype in _EIGHT_BITS:
                    return Span.of(second.scalar, third.scalar or 0, dtype_name(stored))
        return None

    def _pad(self, op: Op) -> Pad | None:
        x, listed, constant, axes = self._given(op, 4)
        pads = op.attributes.get("pads") if listed.value is None else listed.value.ravel().tolist()
        value = constant.scalar if constant.dtype else op.attributes.get("value", 0.0)
        mode, rank = op.attributes.get("mode", "constant"), len(x.shape or ())
        order = list(range(rank))
        if axes.dtype:
            order = [] if axes.value is None else [n % rank for n in axes.value.ravel().tolist()]
        if not isinstance(pads, list) or len(pads) != 2 * len(order) or not any(pads):
            return None
        if mode not in _PAD_MODES or not isinstance(value, int | float):
            return None
        sides = (dict(zip(order, pads[at:], strict=False)) for at in (0, len(order)))
        begins, ends = ([side.get(axis, 0) for axis in range(rank)] for side in sides)
        return Pad(begins, ends, mode, float(value))

    def pad_can_merge(self, pool: Op, loaded: Known) -> bool:
        """Only a Pad that nothing else reads, and whose sizes are known on loading."""
        pad = self.before(pool, _IDENTITIES)
        if not pad or pad.kind != "Pad":
            return False
        is_constant = all(name in loaded and loaded[name].data for name in pad.reads[1:])
        return is_constant and self.after(pad, _IDENTITIES) == [pool]

    def quantized(self, pool: Op) -> Quantized | str:
        """The quantisation around it. Otherwise why that is left out, or "" if there is none."""
        first = self.before(pool, (*_MOVES, "pad"))
        if not first or not first.kind.endswith("DequantizeLinear"):
            return ""
        readers = self.after(pool, (*_MOVES, "clamp"))
        lasts = [op for op in readers if op and op.kind.endswith("QuantizeLinear")]
        if not lasts or not lasts[0].writes:
            return ""
        if len(lasts) < len(readers):
            return "checked as floats, since its output is also read unquantised"
        stored, *inward = self._given(first, 3)
        result = self.known.get(lasts[0].writes[0], Tensor())
        numbers = quantization(inward, self._given(lasts[0], 3)[1:])
        if not numbers or not {stored.dtype, result.dtype} <= _EIGHT_BITS.keys():
            return "checked as floats: its quantisation is not 8 bits with one float32 scale"
        # A Relu is dropped only where the QuantizeLinear cuts at 0 by itself.
        has_relu = any(op and op.kind == "Relu" for op in self.after(pool, _MOVES))
        if has_relu and numbers["output_zero_point"] != _EIGHT_BITS[result.dtype]:
            return ""
        numbers["output_zero_point"] += _EIGHT_BITS[stored.dtype] - _EIGHT_BITS[result.dtype]
        return Quantized(numbers, dtype_name(stored), dtype_name(result))


def followers(graph: Graph, pool: Op, real: Walk, loaded: Walk) -> tuple[str, ...]:
    """What goes wrong further on, if a runtime believes in a size that the pool does not give."""
    if not _misread(pool.writes[0], real.known, loaded.known):
        return ()
    found, reached = set(), {pool.writes[0]}
    for op in graph.ops:
        if reached.isdisjoint(op.reads):
            continue
        misread = [name for name in op.writes if _misread(name, real.known, loaded.known)]
        reached.update(misread)
        if op in loaded.conflicts - real.conflicts:
            found.add("Concat")
        folded = {name for name in reached if loaded.known[name].data is not None}
        is_folded = all(name in loaded.known and loaded.known[name].data for name in op.writes)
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
