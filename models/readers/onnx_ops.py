"""An ONNX model as ops with its functions inlined, and one name for each tensor in any subgraph."""

from __future__ import annotations

import graphlib
import math
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from poolcheck.errors import UsageError
from poolcheck.models.engines.engine import first_line
from poolcheck.models.readers.pools import Names
from poolcheck.result import Array

MOST_CELLS = 1024  # Of a tensor whose values are followed, as they may come to be sizes.
_MOST_OPS = 500_000
# In a model that onnxruntime has optimised. Only the order of the cells in memory is other.
_BLOCKED = "com.microsoft.nchwc"


class Tensor(NamedTuple):
    """What is known of a tensor without running the model."""

    dtype: int = 0
    shape: tuple[int | None, ...] | None = None
    data: bytes | None = None
    why: str = ""  # Why its shape is not known, or the values that it should have are not.
    items: tuple[Tensor, ...] | None = None  # If it is a sequence.

    @staticmethod
    def of(given: object) -> Tensor:
        array = np.asarray(given)
        plain = array.size <= MOST_CELLS and array.dtype.kind not in "OUS"
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return Tensor(dtype, array.shape, array.tobytes() if plain else None)

    @property
    def sides(self) -> tuple[int, ...] | None:
        """Its shape, if all of that is known."""
        return None if self.shape is None or None in self.shape else self.shape  # type: ignore[return-value]

    @property
    def value(self) -> Array | None:
        if self.data is None:
            return None
        dtype = helper.tensor_dtype_to_np_dtype(self.dtype)
        return np.frombuffer(self.data, dtype).reshape(self.sides or ())

    @property
    def scalar(self) -> Any:
        value = self.value
        return value.item() if value is not None and value.size == 1 else None


class Body(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    ops: list[Op]


@dataclass(eq=False)
class Op:
    name: str
    op_type: str
    domain: str
    opsets: Mapping[str, int]
    inputs: list[str]
    outputs: list[str]
    protos: list[Any]  # Its attributes, less the subgraphs.
    bodies: dict[str, Body] = field(default_factory=dict)

    @cached_property
    def kind(self) -> str:
        if not self.domain or (self.domain == _BLOCKED and "Pool" in self.op_type):
            return self.op_type
        return f"{self.domain}.{self.op_type}"

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {text(proto.name): helper.get_attribute_value(proto) for proto in self.protos}
        return {key: text(v) if isinstance(v, bytes) else v for key, v in values.items()}

    @cached_property
    def reads(self) -> list[str]:
        inner = [n for b in self.bodies.values() for op in b.ops for n in op.reads]
        inner += [name for body in self.bodies.values() for name in body.outputs]
        return list(dict.fromkeys(filter(None, self.inputs + inner)))

    @cached_property
    def node(self) -> Any:
        """With its tensors named by position, so that like ops are equal."""
        inputs = [name and f"i{n}" for n, name in enumerate(self.inputs)]
        outputs = [name and f"o{n}" for n, name in enumerate(self.outputs)]
        node = helper.make_node(self.op_type, inputs, outputs, domain=self.domain)
        node.attribute.extend(self.protos)
        return node

    @cached_property
    def signature(self) -> tuple[bytes, int]:
        return self.node.SerializeToString(), self.opsets.get(self.domain, 0)


class _Scope(NamedTuple):
    prefix: str
    names: ChainMap[str, str]
    opsets: Mapping[str, int]
    arguments: Mapping[str, Any]  # The attributes of the call, inside a function.
    calls: tuple[object, ...]


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name


class Graph:
    def __init__(self, model: Any, folder: Path) -> None:
        self.folder = folder
        self.constants: dict[str, Tensor] = {}
        self.stated: dict[str, tuple[int, tuple[int | str | None, ...] | None]] = {}
        self._functions = {_callee(f, f.name): f for f in model.functions}
        self._tensors, self._names, self._count = Names(), Names(), 0
        self._tensors.unique("")
        self.main = self._body(model.graph, _Scope("", ChainMap(), _opsets(model), {}, ()))
        self.ops = list(_flattened(self.main))
        self.producer = {name: op for op in self.ops for name in op.outputs if name}
        self.consumers: defaultdict[str, list[Op]] = defaultdict(list)
        for op in self.ops:
            for name in dict.fromkeys(op.inputs):
                self.consumers[name].append(op)
        bodies = [self.main, *(body for op in self.ops for body in op.bodies.values())]
        self.results = {name for body in bodies for name in body.outputs}

    def _body(self, graph: Any, outer: _Scope) -> Body:
        scope = outer._replace(names=outer.names.new_child())
        inputs = [self._define(value.name, scope) for value in graph.input]
        for tensor in graph.initializer:
            self.constants[self._define(tensor.name, scope)] = self._constant(tensor)
        for sparse in graph.sparse_initializer:
            shaped = Tensor(sparse.values.data_type, tuple(sparse.dims))
            self.constants[self._define(sparse.values.name, scope)] = shaped
        ops = self._ops(graph.node, [*graph.value_info, *graph.output, *graph.input], scope)
        return Body(inputs, [self._used(value.name, scope) for value in graph.output], ops)

    def _define(self, name: str, scope: _Scope) -> str:
        if name and name not in scope.names.maps[0]:
            scope.names[name] = self._tensors.unique(text(name))
        return scope.names[name] if name else ""

    def _used(self, name: str, scope: _Scope) -> str:
        return scope.names[name] if name in scope.names else self._define(name, scope)

    def _ops(self, nodes: Any, stated: list[Any], scope: _Scope) -> list[Op]:
        outputs = [[self._define(name, scope) for name in node.output] for node in nodes]
        for value in stated:
            if value.name in scope.names.maps[0] and value.type.HasField("tensor_type"):
                self.stated[scope.names[value.name]] = _stated(value.type.tensor_type)
        ops = []
        for number, (node, written) in enumerate(zip(nodes, outputs, strict=True)):
            ops += self._expanded(node, number, written, scope)
        return _sorted(ops)

    def _expanded(self, node: Any, number: int, outputs: list[str], scope: _Scope) -> list[Op]:
        self._count += 1
        if self._count > _MOST_OPS:
            raise UsageError(f"with its functions inlined, it has over {_MOST_OPS:,} nodes")
        name = scope.prefix + (text(node.name) or f"{text(node.op_type)}_{number}")
        inputs = [self._used(each, scope) for each in node.input]
        protos = list(_bound(node, scope.arguments))
        if function := self._functions.get(_callee(node, node.op_type)):
            return self._inlined(function, name, inputs, outputs, protos, scope)
        domain = "" if node.domain == "ai.onnx" else node.domain
        name = self._names.unique(name)
        op = Op(name, text(node.op_type), text(domain), scope.opsets, inputs, outputs, [])
        for proto in protos:
            if proto.HasField("g"):
                op.bodies[text(proto.name)] = self._body(proto.g, scope)
            elif proto.graphs:
                op.bodies |= {f"{n}": self._body(g, scope) for n, g in enumerate(proto.graphs)}
            elif op.kind == "Constant" and proto.HasField("t") and outputs:
                self.constants[outputs[0]] = self._constant(proto.t)
                return []
            else:
                op.protos.append(proto)
        return [op]

    def _inlined(
        self,
        function: Any,
        name: str,
        inputs: list[str],
        outputs: list[str],
        protos: list[Any],
        outer: _Scope,
    ) -> list[Op]:
        callee = _callee(function, function.name)
        if callee in outer.calls:
            raise UsageError(f"its function {text(function.name)!r} calls itself")
        names = dict(zip(function.input, inputs + [""] * len(function.input), strict=False))
        pairs = [pair for pair in zip(function.output, outputs, strict=False) if pair[1]]
        names = dict(pairs) | names
        arguments = {proto.name: proto for proto in (*function.attribute_proto, *protos)}
        opsets = {**_opsets(function), **outer.opsets}
        scope = _Scope(f"{name}/", ChainMap(names), opsets, arguments, (*outer.calls, callee))
        passed_on = [
            Op(self._names.unique(name), "Identity", "", opsets, [names[own]], [theirs], [])
            for own, theirs in pairs
            if names[own] != theirs
        ]
        return self._ops(function.node, [], scope) + passed_on

    def _constant(self, tensor: Any) -> Tensor:
        shaped = Tensor(tensor.data_type, tuple(tensor.dims))
        if not 0 <= (cells := math.prod(tensor.dims)) <= MOST_CELLS:
            return shaped
        try:
            if external_data_helper.uses_external_data(tensor):
                if not any(entry.key == "length" for entry in tensor.external_data):
                    size = cells * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
                    tensor.external_data.add(key="length", value=str(size))
                # It refuses a path that leaves the folder.
                external_data_helper.load_external_data_for_tensor(tensor, str(self.folder))
                tensor.data_location = onnx.TensorProto.DEFAULT
            return Tensor.of(numpy_helper.to_array(tensor))
        except Exception as error:
            why = f"the constant {text(tensor.name)!r} cannot be read: {first_line(error)}"
            return shaped._replace(why=why)


def _callee(item: Any, name: str) -> tuple[str, str, str]:
    return item.domain, name, getattr(item, "overload", "")


def _opsets(owner: Any) -> dict[str, int]:
    return {"" if o.domain == "ai.onnx" else text(o.domain): o.version for o in owner.opset_import}


def _bound(node: Any, arguments: Mapping[str, Any]) -> Iterator[Any]:
    for proto in node.attribute:
        if not proto.ref_attr_name:
            yield proto
        elif proto.ref_attr_name in arguments:
            copy = onnx.AttributeProto()
            copy.CopyFrom(arguments[proto.ref_attr_name])
            copy.name = text(proto.name)
            yield copy


def _stated(tensor: Any) -> tuple[int, tuple[int | str | None, ...] | None]:
    sides = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else _named(d.dim_param)
        for d in tensor.shape.dim
    )
    return tensor.elem_type, sides if tensor.HasField("shape") else None


def _named(dimension: str | bytes) -> str | None:
    """Exporters write "?" and the like for any dimension that has no name."""
    return None if text(dimension).strip() in ("", "?", "-1", "None") else text(dimension)


def _sorted(ops: list[Op]) -> list[Op]:
    """ONNX asks for this order, but runtimes do not, so edited models often lack it."""
    place = {name: n for n, op in enumerate(ops) for name in op.outputs}
    needs = {n: {place[name] for name in op.reads if name in place} for n, op in enumerate(ops)}
    if all(earlier < n for n in needs for earlier in needs[n]):
        return ops
    try:
        return [ops[n] for n in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        raise UsageError("its nodes form a cycle") from None


def _flattened(body: Body) -> Iterator[Op]:
    for op in body.ops:
        for inner in op.bodies.values():
            yield from _flattened(inner)
        yield op
