"""The pooling operators of a .tflite file, by LiteRT's schema and with its interpreter's shapes."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from poolcheck.cases.case import Case
from poolcheck.cases.clamps import ACTIVATIONS, activation_range, stored_clamp
from poolcheck.errors import UsageError
from poolcheck.models.engines.engine import first_line
from poolcheck.models.engines.litert import allocate, interpreter
from poolcheck.models.readers.neighbours import Operation, Pad, Wiring, roles
from poolcheck.models.readers.pools import (
    Names,
    PoolNode,
    Port,
    Reader,
    Shape,
    Snapshot,
    Span,
    case_of,
    channels_first,
    reduces_planes,
)
from poolcheck.result import Array

_KINDS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {n: name.lower() for name, n in vars(schema.TensorType).items() if name.isupper()}
_POOLS = {"MAX_POOL_2D": "max", "AVERAGE_POOL_2D": "avg"}
_REDUCTIONS = {"MEAN": "global_avg", "REDUCE_MAX": "global_max"}
_ROLES = roles(copy="SQUEEZE EXPAND_DIMS", reshape="RESHAPE", size="SHAPE", positive="LOGISTIC")
_FUSED = {n: name for name, n in vars(schema.ActivationFunctionType).items() if name.isupper()}
# After one of these, a shape may be known only once the model has run.
_DYNAMIC = {"READ_VARIABLE", "SHAPE", "WHERE", "WHILE", "IF", "UNIQUE", "CUSTOM"}
_BITS = {"float16": 16, "int16": 16, "int8": 8, "uint8": 8, "int4": 8}


class TfliteReader(Reader):
    dialect = library = "litert"
    is_resizable = channels_last = True

    def __init__(self, path: Path) -> None:
        self.path, content = path, path.read_bytes()
        if content[4:8] != b"TFL3":
            raise UsageError("not a .tflite model: those have TFL3 at their fifth byte")
        try:
            self.model = schema.ModelT.InitFromPackedBuf(content, 0)
        except (struct.error, ValueError):
            raise UsageError("it is damaged or cut short") from None
        self.graph = graph = self.model.subgraphs[0]
        signatures = [each for each in self.model.signatureDefs or () if not each.subgraphIndex]
        named = [port for each in signatures[:1] for port in (each.inputs or []) + each.outputs]
        self._aliases = {port.tensorIndex: _text(port.name) for port in named}
        # The converter that writes signatures also reorders the inputs and the outputs.
        self.keeps_order = not signatures
        wiring = Wiring(list(self._operations(graph, {}, "", Names())), ())
        self.outputs = {
            _text(graph.tensors[n].name): self._port(n, wiring.output_span(str(n)))
            for n in graph.outputs
        }
        self.inputs, self.ports = {}, {}
        self._stored = [_shape(graph.tensors[n]) for n in graph.inputs]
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
            port = self._port(number, wiring.input_span(str(number)))
            last = wiring.has_channels_last(str(number), len(sides))
            self.ports = {**self.ports, name: port._replace(channels_last=last)}
            # The converter stores 1 for a side that it does not know.
            hints = {
                s: n for s, n in zip(sides, shape, strict=True) if isinstance(s, str) and n > 1
            }
            self.examples = {**self.examples, **hints}
        self.kinds = {self._kind(op) for op in graph.operators or ()}
        self.bits = min(_BITS.get(_TYPES.get(tensor.type, ""), 32) for tensor in graph.tensors)

    def _port(self, number: int, next_span: Span | None) -> Port:
        """`next_span` is that of a quantised tensor just inside a float input or output."""
        tensor = self.graph.tensors[number]
        dtype, alias = _TYPES.get(tensor.type, "object"), self._aliases.get(number, "")
        if span := _span(tensor):
            return Port("float32", alias, span, stored=dtype)
        return Port(dtype, alias, next_span)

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
            # The shapes that the file stores are wrong wherever a side is dynamic.
            is_static = all(_is_static(tensor) for tensor in graph.tensors or ())
            if not own and (as_stored if graph is self.graph else is_static):
                own = dict(enumerate(map(_shape, graph.tensors or ())))
            unknown = "it lies outside the first signature, and its sides are dynamic"
            operations = list(self._operations(graph, own, why or unknown, names))
            found = Wiring(operations, list(map(str, _listed(graph.outputs)))).pools()
            if graph is not self.graph:  # The engine runs the first signature, and sees only that.
                found = [replace(pool, tensors=(), is_conditional=True) for pool in found]
            pools += found
        return Snapshot(pools, stops)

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

    def _operations(
        self, graph: Any, shapes: Mapping[int, Shape], why: str, names: Names
    ) -> Iterator[Operation]:
        for op in graph.operators or ():
            kind, reads, writes = self._kind(op), _listed(op.inputs), _listed(op.outputs)
            if kind == "CUSTOM":
                kind = _text(self.model.operatorCodes[op.opcodeIndex].customCode)
            role, amount = self._role(graph, op, kind)
            operation = Operation(kind, [*map(str, reads)], [*map(str, writes)], role, amount, True)
            if operation.is_named_pool or kind in (*_REDUCTIONS, "STABLEHLO_REDUCE_WINDOW"):
                name = names.unique(_text(graph.tensors[writes[0]].name) or kind)
                pool = PoolNode(name, kind, reason=why, is_reduction=kind in _REDUCTIONS)
                operation = self._pooling(operation, pool, graph, op, shapes.get(reads[0]))
            yield operation

    def _role(self, graph: Any, op: Any, kind: str) -> tuple[Any, object]:
        """With the amount that goes with it."""
        if kind in ("PAD", "PADV2", "MIRROR_PAD"):
            return "pad", self._pad(graph, op)
        if kind in ACTIVATIONS:
            return "clamp", ACTIVATIONS[kind]
        if kind in ("QUANTIZE", "DEQUANTIZE"):
            stored = op.outputs[0] if kind == "QUANTIZE" else op.inputs[0]
            return "quantize", _span(graph.tensors[stored])
        if _activation(op) in ("RELU", "RELU6"):
            return "positive", None
        if kind == "TRANSPOSE" and (order := self._constant(graph, op.inputs[1])) is not None:
            return "transpose", order.tolist()
        if kind in ("MUL", "DIV") and math.prod(_shape(graph.tensors[op.inputs[1]])) == 1:
            number = self._constant(graph, op.inputs[1])
            if number is not None and number[0]:
                return "scale", float(number[0] if kind == "MUL" else 1 / number[0])
        return _ROLES.get(kind, ""), None

    def _pad(self, graph: Any, op: Any) -> Pad | None:
        pads, *filler = (self._constant(graph, number) for number in op.inputs[1:])
        value = filler[0] if filler else np.zeros(1)
        if pads is None or value is None:
            return None
        mode = "constant"
        if self._kind(op) == "MIRROR_PAD":
            mode = ("reflect", "symmetric")[op.builtinOptions.mode]
        return Pad(pads[::2].tolist(), pads[1::2].tolist(), mode, float(value[0]))

    def _pooling(
        self, operation: Operation, pool: PoolNode, graph: Any, op: Any, shape: Shape | None
    ) -> Operation:
        source, result = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
        fields: dict[str, Any] = {"dtype": _TYPES.get(source.type)}
        if (inward := _quantization(source)) and (outward := _quantization(result)):
            keys = "scale", "zero_point", "output_scale", "output_zero_point"
            fields["quantization"] = dict(zip(keys, (*inward, *outward), strict=True))
        layout, options = "last", op.builtinOptions
        if pool.is_reduction:
            if (axes := self._constant(graph, op.inputs[1])) is None:
                return replace(operation, pool=replace(pool, reason="its axes cannot be told"))
            rank = len(shape or _shape(source))
            # A mean over the last of three axes is a normalisation, since channels come last.
            if rank < 4 or not (layout := reduces_planes(axes.tolist(), rank)):
                return operation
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
                pool = replace(pool, case=_with_activation(case_of(fields, arranged), op))
            except UsageError as error:
                pool = replace(pool, reason=str(error))
        return replace(operation, pool=pool, channels_last=layout == "last")


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="backslashreplace")


def _shape(tensor: Any) -> Shape:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def _listed(numbers: Any) -> list[int]:
    """An op that holds state, such as VAR_HANDLE or CALL_ONCE, may read or write nothing."""
    return [] if numbers is None else list(numbers)


def _is_static(tensor: Any) -> bool:
    return min(_listed(tensor.shapeSignature)[1:], default=0) >= 0  # A batch changes no window.


def _activation(op: Any) -> str:
    return str(_FUSED.get(getattr(op.builtinOptions, "fusedActivationFunction", 0)))


def _with_activation(case: Case, op: Any) -> Case:
    if (name := _activation(op)) == "NONE":
        return case
    if name not in ACTIVATIONS:
        raise UsageError(f"poolcheck has no oracle for its fused activation {name}")
    clamp = activation_range(case, *ACTIVATIONS[name])
    # An 8-bit tensor's range is often the activation's own, which leaves nothing to clamp.
    return case if clamp == stored_clamp(case) else case.replace(clamp=clamp)


def _span(tensor: Any) -> Span | None:
    dtype, numbers = _TYPES.get(tensor.type, ""), _quantization(tensor)
    is_quantized = numbers and numbers[0] and dtype in ("int8", "uint8", "int16")
    return Span.of(*numbers, dtype) if numbers and is_quantized else None


def _quantization(tensor: Any) -> tuple[float, int] | None:
    given = tensor.quantization
    if not given or given.scale is None or given.zeroPoint is None or len(given.scale) != 1:
        return None
    return float(given.scale[0]), int(given.zeroPoint[0])
