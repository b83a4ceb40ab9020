"""The pooling nodes of an ONNX file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from onnx import TensorProto, helper

from poolcheck.cases.case import Case
from poolcheck.errors import UsageError
from poolcheck.models.engines.onnx_files import inlined
from poolcheck.models.readers import onnx_pools
from poolcheck.models.readers.onnx_file import load_without_weights
from poolcheck.models.readers.onnx_neighbours import OnnxWiring, followers
from poolcheck.models.readers.onnx_ops import Body, Graph, Op, Tensor
from poolcheck.models.readers.onnx_pools import REDUCTIONS
from poolcheck.models.readers.onnx_walk import UNSET, Cache, Known, Walk
from poolcheck.models.readers.pools import (
    Excerpt,
    PoolNode,
    Port,
    Reader,
    Snapshot,
    case_of,
    channels_first,
    reduces_planes,
)

_LAST_AXES = ({2}, {-1}, {2, 3}, {-1, -2}, {2, 3, 4}, {-1, -2, -3})
_NARROW = {TensorProto.FLOAT16: 16, TensorProto.BFLOAT16: 8}
_QUANTIZED = re.compile("[Qq]uantizeL|QLinear|Integer|NBits")


class OnnxReader(Reader):
    dialect, library, has_names = "portable", "onnxruntime", True

    def __init__(self, path: Path) -> None:
        self.graph = graph = Graph(inlined(load_without_weights(path)), path.parent)
        given = [name for name in graph.main.inputs if name not in graph.constants]
        self.inputs = {
            name: tuple(f"{name}:{axis}" if n is None else n for axis, n in enumerate(sides))
            for name in given
            if (sides := graph.stated.get(name, (0, None))[1]) is not None
        }
        self.any_rank = [name for name in given if name not in self.inputs and name in graph.stated]
        types = [each[0] for each in (*graph.constants.values(), *graph.stated.values())]
        self.bits = min((_NARROW.get(dtype, 32) for dtype in types), default=32)
        if any(_QUANTIZED.search(op.op_type) for op in graph.ops):
            self.bits = 8
        self._cache: Cache = {}
        self._loaded = Walk(graph, self.inputs, None, self._cache)
        self._wiring = wiring = OnnxWiring(graph, self._loaded.known)
        self.ports = {name: self._port(name) for name in given}
        self.outputs = {name: Port(span=wiring.output_span(name)) for name in graph.main.outputs}

    def _port(self, name: str) -> Port:
        dtype = "object"  # A sequence or a map, of which poolcheck cannot make one up.
        with suppress(UsageError):
            dtype = onnx_pools.dtype_name(Tensor(self.graph.stated.get(name, (0,))[0]))
        is_read = any(name in op.reads for op in self.graph.ops) or name in self.graph.results
        last = self._wiring.has_channels_last(name, len(self.inputs.get(name, ())))
        return Port(dtype, span=self._wiring.input_span(name), channels_last=last, is_read=is_read)

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        symbols = [n for sides in self.inputs.values() for n in sides if isinstance(n, str)]
        self._unset = [name for name in dict.fromkeys(symbols) if name not in sizes]
        found: dict[Op, dict[PoolNode, None]] = {}
        pending: list[list[bool]] = [[]]
        stops: list[str] = []
        while pending:
            choices, met = pending.pop(), list[tuple[Op, PoolNode]]()

            def visit(body: Body, known: Known, met: list[tuple[Op, PoolNode]] = met) -> None:
                met += self._pools(body, known)

            walk = Walk(self.graph, self.inputs, sizes, self._cache, visit, choices)
            taken = walk.choices
            pending += [[*taken[:n], False] for n in range(len(choices), len(taken))]
            for op, pool in met:
                if pool.excerpt and (after := followers(self.graph, op, walk, self._loaded)):
                    pool = replace(pool, excerpt=replace(pool.excerpt, followers=after))
                found.setdefault(op, {})[pool] = None
            failed = (op for op in self.graph.main.ops if op in walk.conflicts)
            stops.append(
                next((f"{op.op_type} {op.name!r} cannot take its input" for op in failed), "")
            )
        pools = [pool for op in self.graph.ops for pool in found.get(op, ())]
        return Snapshot(pools, stops[0] if all(stops) else "")

    def _pools(self, body: Body, known: Known) -> Iterator[tuple[Op, PoolNode]]:
        self._wiring.known = known
        for op in body.ops:
            if op.is_named_pool or op.kind in (*REDUCTIONS, "com.microsoft.QLinearReduceMean"):
                given = [known.get(name, Tensor()) for name in op.inputs]
                if op.kind not in REDUCTIONS or self._reduces_planes(op, given):
                    pool = replace(
                        self._pool(op, given), is_conditional=body is not self.graph.main
                    )
                    if not self._wiring.normalises(op, pool):
                        yield op, pool

    def _reduces_planes(self, op: Op, given: Sequence[Tensor]) -> bool:
        if not given or not op.writes:
            return False
        shape, axes = given[0].shape, onnx_pools.reduced_axes(op, given)
        if shape is not None and not 3 <= len(shape) <= 5:
            return False
        if axes is None:
            return True
        if shape is None:
            return set(axes) in _LAST_AXES
        return bool(reduces_planes(axes, len(shape)))

    def _pool(self, op: Op, given: Sequence[Tensor]) -> PoolNode:
        pool = PoolNode(op.name, op.op_type, is_reduction=op.kind in REDUCTIONS)
        try:
            if not given or not op.writes:
                raise UsageError("it has no input, or no output")
            pool = replace(pool, input_shape=self._shape(given[0]))
            if pool.is_reduction and onnx_pools.reduced_axes(op, given) is None:
                raise UsageError("its axes cannot be told, so it may be a global pool")
            if given[0].sides is None:
                pool = replace(pool, reason="its batch depends on the data, and is taken as 1")
            case = onnx_pools.onnx_case(op, given, pool.input_shape)
            op.channels_last = onnx_pools.is_channels_last(op, given)
            pool = self._wiring.surrounded(op, replace(pool, case=case))
            return self._as_written(pool, case, op, given)
        except UsageError as error:
            return self._wiring.surrounded(op, replace(pool, case=None, reason=str(error)))

    def _shape(self, x: Tensor) -> tuple[int, ...]:
        if x.sides is not None:
            return x.sides
        if x.why == UNSET:
            flags = " ".join(f"--dim {name}=SIZE" for name in self._unset)
            raise UsageError(f"the shape of its input is symbolic. Give the sizes: {flags}")
        if x.shape and (sides := x._replace(shape=(1, *x.shape[1:])).sides):
            return sides
        raise UsageError(f"the shape of its input is not known: {x.why or 'nothing gives it'}")

    def _as_written(self, pool: PoolNode, case: Case, op: Op, given: Sequence[Tensor]) -> PoolNode:
        """With its quantisation, and with the excerpt that a backend which reads ONNX gets."""
        loaded, last, opset = self._loaded.known, op.channels_last, op.opsets.get("", 13)
        arranged = channels_first if last else tuple
        believed = loaded.get(op.inputs[0], Tensor()).shape or [None] * len(pool.input_shape)
        stated = self.graph.stated.get(op.writes[0], (0, None))[1] or ()
        is_plain = not last and op.kind == op.op_type and not case.definition.inverts
        merges = is_plain and pool.padding and self._wiring.pad_can_merge(op, loaded)
        output_dtype = ""
        if case.definition.can_be_quantized and not case.return_indices and not op.domain:
            if not isinstance(quantized := self._wiring.quantized(op), str):
                fields = {"dtype": quantized.dtype, "quantization": quantized.numbers}
                case = case_of(case.to_dict() | fields | {"name": ""}, case.input_shape)
                if quantized.output_dtype != case.dtype:
                    output_dtype = quantized.output_dtype
            elif quantized:
                pool = replace(pool, reason=quantized)
        axes_are_input = pool.is_reduction and "axes" not in op.attributes
        excerpt = Excerpt(
            op.kind,
            opset,
            max(4, helper.find_min_ir_version_for([helper.make_opsetid("", opset)], True)),
            tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in op.attributes.items()),
            axes=tuple(onnx_pools.reduced_axes(op, given) or ()) if axes_are_input else None,
            given_shape=op.kind == "MaxUnpool" and any(op.inputs[2:]),
            channels_last=last,
            symbolic=tuple(axis for axis, side in enumerate(arranged(believed)) if side is None),
            stated=tuple(n if isinstance(n, int) else None for n in arranged(stated)[2:]),
            output_dtype=output_dtype,
            padding=pool.padding if merges else None,
            never_negative=bool(merges) and pool.never_negative,
        )
        return replace(pool, case=case, excerpt=excerpt)
