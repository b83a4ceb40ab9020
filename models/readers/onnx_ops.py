"""An ONNX model as a list of ops, with one name for each tensor in any subgraph."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from poolcheck.errors import UsageError
from poolcheck.models.engines.engine import first_line
from poolcheck.models.engines.onnx_files import read_external_data, subgraph_prefix, text
from poolcheck.models.readers.neighbours import Operation, roles
from poolcheck.models.readers.pools import Names
from poolcheck.result import Array

MOST_CELLS = 1024  # Of a tensor whose values are followed, as they may come to be sizes.
# In a model that onnxruntime has optimised. Only the order of the cells in memory is other.
_BLOCKED = "com.microsoft.nchwc"
_ROLES = roles(
    copy="Identity Dropout",
    quantize="QuantizeLinear DequantizeLinear",
    reshape="Squeeze Unsqueeze Reshape Flatten",
    transpose="Transpose",
    pad="Pad",
    scale="Mul Div",
    clamp="Relu Clip",
    positive="Sigmoid HardSigmoid Abs Softmax",
    size="Shape Size",
    subtract="Sub",
    add="Add",
    root="Sqrt",
)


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


@dataclass(eq=False, kw_only=True)
class Op(Operation):
    """Its `reads` also has the tensors that its subgraphs read, after its own `inputs`."""

    name: str
    op_type: str
    domain: str
    opsets: Mapping[str, int]
    inputs: list[str]
    protos: list[Any]  # Its attributes, less the subgraphs.
    bodies: dict[str, Body]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {text(proto.name): helper.get_attribute_value(proto) for proto in self.protos}
        return {key: text(v) if isinstance(v, bytes) else v for key, v in values.items()}

    @cached_property
    def node(self) -> Any:
        """With its tensors named by position, so that like ops are equal."""
        inputs = [name and f"i{n}" for n, name in enumerate(self.inputs)]
        outputs = [name and f"o{n}" for n, name in enumerate(self.writes)]
        node = helper.make_node(self.op_type, inputs, outputs, domain=self.domain)
        node.attribute.extend(self.protos)
        return node

    @cached_property
    def signature(self) -> tuple[bytes, int]:
        return self.node.SerializeToString(), self.opsets.get(self.domain, 0)


class Graph:
    """`model` has no functions left. A subgraph's tensors are named as `subgraph_prefix` says."""

    def __init__(self, model: Any, folder: Path) -> None:
        self.folder, self._names = folder, Names()
        self.constants: dict[str, Tensor] = {}
        self.stated: dict[str, tuple[int, tuple[int | str | None, ...] | None]] = {}
        self._opsets = {_domain(each.domain): each.version for each in model.opset_import}
        self.main = self._body(model.graph, "", {})
        self.ops = list(_flattened(self.main))
        bodies = [self.main, *(body for op in self.ops for body in op.bodies.values())]
        self.results = {name for body in bodies for name in body.outputs}

    def _body(self, graph: Any, prefix: str, outer: Mapping[str, str]) -> Body:
        sparse = [each.values for each in graph.sparse_initializer]
        own = [each.name for each in (*graph.input, *graph.initializer, *sparse)]
        own += [name for node in graph.node for name in node.output]
        names = {**outer, **{name: prefix + text(name) for name in own if name}}
        for tensor in graph.initializer:
            self.constants[prefix + text(tensor.name)] = self._constant(tensor)
        for each in graph.sparse_initializer:
            shaped = Tensor(each.values.data_type, tuple(each.dims))
            self.constants[prefix + text(each.values.name)] = shaped
        for value in *graph.value_info, *graph.output, *graph.input:
            if value.type.HasField("tensor_type"):
                self.stated[prefix + text(value.name)] = _stated(value.type.tensor_type)
        ops = [self._op(node, number, prefix, names) for number, node in enumerate(graph.node)]
        inputs, outputs = (
            [names.get(value.name, text(value.name)) for value in values]
            for values in (graph.input, graph.output)
        )
        return Body(inputs, outputs, _sorted([op for op in ops if op]))

    def _op(self, node: Any, number: int, prefix: str, names: Mapping[str, str]) -> Op | None:
        """None for a Constant, which goes among the constants."""
        op_type, domain = text(node.op_type), _domain(node.domain)
        is_plain = not domain or (domain == _BLOCKED and "Pool" in op_type)
        kind = op_type if is_plain else f"{domain}.{op_type}"
        inputs, outputs = (
            [names.get(name, text(name)) for name in side] for side in (node.input, node.output)
        )
        protos, bodies = [], {}
        for proto in node.attribute:
            if kind == "Constant" and proto.HasField("t") and outputs:
                self.constants[outputs[0]] = self._constant(proto.t)
                return None
            graphs = {text(proto.name): proto.g} if proto.HasField("g") else {}
            graphs |= {f"{n}": graph for n, graph in enumerate(proto.graphs)}
            for key, graph in graphs.items():
                bodies[key] = self._body(graph, subgraph_prefix(prefix, number, key), names)
            protos += [] if graphs else [proto]
        inner = [name for body in bodies.values() for op in body.ops for name in op.reads]
        inner += [name for body in bodies.values() for name in body.outputs]
        return Op(
            kind,
            list(dict.fromkeys(filter(None, inputs + inner))),
            outputs,
            _ROLES.get(kind, ""),
            name=self._names.unique(text(node.name) or f"{op_type}_{number}"),
            op_type=op_type,
            domain=domain,
            opsets=self._opsets,
            inputs=inputs,
            protos=protos,
            bodies=bodies,
        )

    def _constant(self, tensor: Any) -> Tensor:
        shaped = Tensor(tensor.data_type, tuple(tensor.dims))
        if not 0 <= math.prod(tensor.dims) <= MOST_CELLS:
            return shaped
        try:
            read_external_data(tensor, self.folder)
            return Tensor.of(numpy_helper.to_array(tensor))
        except Exception as error:
            why = f"the constant {text(tensor.name)!r} cannot be read: {first_line(error)}"
            return shaped._replace(why=why)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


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
    place = {name: n for n, op in enumerate(ops) for name in op.writes}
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
