"""The pooling operators of a .tflite file, by LiteRT's schema and with its interpreter's shapes."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from poolcheck.errors import UsageError
from poolcheck.models.engines.engine import first_line
from poolcheck.models.engines.litert import allocate, interpreter
from poolcheck.models.readers.pools import (
    Names,
    Pool,
    Reader,
    Shape,
    Snapshot,
    case_of,
    channels_first,
    reduces_planes,
)
from poolcheck.models.readers.steps import Pad, Step, among_neighbours
from poolcheck.result import Array

_KINDS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {n: name.lower() for name, n in vars(schema.TensorType).items() if name.isupper()}
_POOLS = {"MAX_POOL_2D": "max", "AVERAGE_POOL_2D": "avg"}
_REDUCTIONS = {"MEAN": "global_avg", "REDUCE_MAX": "global_max"}
_ROLES = {"RESHAPE": "reshape", "RELU": "relu", "RELU6": "relu"}
_ROLES |= dict.fromkeys(("SQUEEZE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE"), "copy")
_RELUS = (schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6)
# After one of these, a shape may be known only once the model has run.
_DYNAMIC = {"SHAPE", "WHERE", "WHILE", "IF", "UNIQUE", "CUSTOM"}
_BITS = {"float16": 16, "int16": 16, "int8": 8, "uint8": 8, "int4": 8}


class TfliteReader(Reader):
    dialect = library = "litert"
    is_resizable = True

    def __init__(self, path: Path) -> None:
        self.path, content = path, path.read_bytes()
        if content[4:8] != b"TFL3":
            raise UsageError("not a .tflite model: those have TFL3 at their fifth byte")
        try:
            self.model = schema.ModelT.InitFromPackedBuf(content, 0)
        except (struct.error, ValueError):
            raise UsageError("it is damaged or cut short") from None
        self.graph = graph = self.model.subgraphs[0]
        self.inputs, self._stored = {}, [_shape(graph.tensors[n]) for n in graph.inputs]
        for number, shape in zip(graph.inputs, self._stored, strict=True):
            tensor = graph.tensors[number]
            name = (
                _text(tensor.name)
                if _text(tensor.name) not in ("", *self.inputs)
                else f"input{number}"
            )
            signature = shape if tensor.shapeSignature is None else tensor.shapeSignature
            sides = [f"{name}:{axis}" if n < 0 else int(n) for axis, n in enumerate(signature)]
            self.inputs = {**self.inputs, name: tuple(sides)}
            # The converter stores 1 for a side that it does not know.
            hints = {
                s: n for s, n in zip(sides, shape, strict=True) if isinstance(s, str) and n > 1
            }
            self.examples = {**self.examples, **hints}
        self.kinds = {self._kind(op) for op in graph.operators or ()}
        firsts = (op for op in graph.operators or () if op.inputs[0] in graph.inputs)
        self.channels_last = not any(self._kind(op) == "TRANSPOSE" for op in firsts)
        self.bits = min(_BITS.get(_TYPES.get(tensor.type, ""), 32) for tensor in graph.tensors)

    def _kind(self, op: Any) -> str:
        code = self.model.operatorCodes[op.opcodeIndex]
        return str(_KINDS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "CUSTOM"))

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        shapes: Mapping[int, Shape] = {}
        why = stops = ""
        as_stored = False
        try:
            given = list(self.shapes(sizes).values())
            as_stored = given == self._stored
            shapes = self._computed(given)
        except UsageError as error:
            why = str(error)
        except (RuntimeError, ValueError) as error:
            why = f"LiteRT's own kernels cannot run the model at this size: {first_line(error)}"
            if "custom op" not in why:  # A delegate may have that.
                stops = first_line(error)
        pools, names = [], Names()
        for graph in self.model.subgraphs:
            own = shapes if graph is self.graph else {}
            if as_stored and not own:
                own = dict(enumerate(map(_shape, graph.tensors)))
            steps = list(
                self._steps(graph, own, why or "its subgraph's shapes are not known", names)
            )
            pools += among_neighbours(steps, list(map(str, graph.outputs)))
        return Snapshot(pools, stops=stops)

    def _computed(self, given: list[Shape]) -> dict[int, Shape]:
        model = interpreter(self.path, xnnpack=False)
        allocate(model, given)
        if self.kinds & _DYNAMIC:
            for port in model.get_input_details():
                model.set_tensor(port["index"], np.ones(port["shape"], port["dtype"]))
            model.invoke()
        return {each["index"]: tuple(each["shape"].tolist()) for each in model.get_tensor_details()}

    def _constant(self, graph: Any, number: int) -> Array | None:
        tensor = graph.tensors[number]
        if (data := self.model.buffers[tensor.buffer].data) is None:
            return None
        values: Array = np.frombuffer(bytes(data), _TYPES[tensor.type])
        if numbers := _quantization(tensor):
            values = (values.astype(float) - numbers[1]) * numbers[0]
        return values

    def _steps(
        self, graph: Any, shapes: Mapping[int, Shape], why: str, names: Names
    ) -> Iterator[Step]:
        for op in graph.operators or ():
            kind, options = self._kind(op), op.builtinOptions
            reads = [] if op.inputs is None else list(op.inputs)
            step = Step(list(map(str, reads)), list(map(str, op.outputs)), _ROLES.get(kind, ""))
            if kind == "CUSTOM":
                kind = _text(self.model.operatorCodes[op.opcodeIndex].customCode)
            if "pool" in kind.lower() or kind in (*_REDUCTIONS, "STABLEHLO_REDUCE_WINDOW"):
                name = names.unique(_text(graph.tensors[op.outputs[0]].name) or kind)
                pool = Pool(name, kind, reason=why, is_reduction=kind in _REDUCTIONS)
                step = self._pooling(step, pool, graph, op, shapes.get(reads[0]))
            elif kind in ("PAD", "PADV2", "MIRROR_PAD"):
                step = step._replace(pad=self._pad(graph, op))
            elif getattr(options, "fusedActivationFunction", 0) in _RELUS:
                step = step._replace(role="relu")
            elif kind in ("MUL", "DIV") and _cells(graph.tensors[reads[1]]) == 1:
                number = self._constant(graph, reads[1])
                if number is not None and number[0]:
                    step = step._replace(
                        factor=float(number[0] if kind == "MUL" else 1 / number[0])
                    )
            yield step

    def _pad(self, graph: Any, op: Any) -> Pad | None:
        pads, *filler = (self._constant(graph, number) for number in op.inputs[1:])
        value = filler[0] if filler else np.zeros(1)
        if pads is None or value is None:
            return None
        mode = "constant"
        if self._kind(op) == "MIRROR_PAD":
            mode = ("reflect", "symmetric")[op.builtinOptions.mode]
        return Pad(pads[::2].tolist(), pads[1::2].tolist(), mode, float(value[0]))

    def _pooling(self, step: Step, pool: Pool, graph: Any, op: Any, shape: Shape | None) -> Step:
        source, result = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
        fields: dict[str, Any] = {"dtype": _TYPES.get(source.type)}
        if (inward := _quantization(source)) and (outward := _quantization(result)):
            keys = "scale", "zero_point", "output_scale", "output_zero_point"
            fields["quantization"] = dict(zip(keys, (*inward, *outward), strict=True))
        layout, options = "last", op.builtinOptions
        if pool.is_reduction:
            if (axes := self._constant(graph, op.inputs[1])) is None:
                return step._replace(pool=replace(pool, reason="its axes cannot be told"))
            rank = len(shape or _shape(source))
            # A mean over the last of three axes is a normalisation, since channels come last.
            if rank < 4 or not (layout := reduces_planes(axes.tolist(), rank)):
                return step
            fields["op"] = _REDUCTIONS[pool.op_type]
        elif pool.op_type in _POOLS:
            fields |= {
                "op": _POOLS[pool.op_type],
                "kernel": [options.filterHeight, options.filterWidth],
                "stride": [options.strideH, options.strideW],
                "auto_pad": "SAME_UPPER" if options.padding == schema.Padding.SAME else "NOTSET",
            }
        else:
            pool = replace(pool, reason=f"poolcheck has no oracle for {pool.op_type}")
        if shape is not None and "op" in fields:
            pool = replace(pool, input_shape=shape, reason="")
            try:
                arranged = channels_first(shape) if layout == "last" else shape
                pool = replace(pool, case=case_of(fields, arranged))
            except UsageError as error:
                pool = replace(pool, reason=str(error))
        return step._replace(pool=pool, channels_last=layout == "last")


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="backslashreplace")


def _shape(tensor: Any) -> Shape:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def _cells(tensor: Any) -> int:
    return int(np.prod(_shape(tensor)))


def _quantization(tensor: Any) -> tuple[float, int] | None:
    given = tensor.quantization
    if not given or given.scale is None or given.zeroPoint is None or len(given.scale) != 1:
        return None
    return float(given.scale[0]), int(given.zeroPoint[0])
