"""What one op gives for what it is given: the shapes, and the values where they are few."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from poolcheck.models.engines.engine import first_line
from poolcheck.models.readers.onnx_ops import MOST_CELLS, Op, Tensor

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_MOST_CELLS_RUN = 2**27
_NONE = Tensor()


class Conflict(Exception):
    """The op cannot take these inputs."""


def outputs_of(op: Op, given: Sequence[Tensor], may_run: bool) -> list[Tensor]:
    """With `may_run`, onnxruntime is asked about an op that ONNX cannot infer."""
    try:
        found = _directly(op, given) or _inferred(op, given)
    except Exception as error:  # Each library has error types of its own.
        raise Conflict(first_line(error)) from None
    if found is None:
        found = _run(op, given) if may_run else None
    elif all(tensor.data is not None for tensor in _named(op, given).values()):
        found = _evaluated(op, given, found)
    return found or [_NONE] * len(op.writes)


def _named(op: Op, given: Sequence[Tensor]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in zip(op.node.input, given, strict=True) if name}


def _opset_ids(op: Op) -> list[Any]:
    return [helper.make_opsetid(*pair) for pair in op.opsets.items()]


def _directly(op: Op, given: Sequence[Tensor]) -> list[Tensor] | None:
    """Those that turn a shape into a value, and sequences, of which ONNX infers too little."""
    x = given[0] if given else _NONE
    match op.kind:
        case "Identity":
            return [x]
        case "Shape" if x.shape is not None:
            sides = x.shape[op.attributes.get("start") : op.attributes.get("end")]
            return None if None in sides else [Tensor.of(np.array(sides, np.int64))]
        case "Size" if x.sides is not None:
            return [Tensor.of(np.int64(math.prod(x.sides)))]
        case "SequenceEmpty" | "SequenceConstruct":
            return [Tensor(items=tuple(given))]
        case "SequenceInsert" if x.items is not None and len(_named(op, given)) == 2:
            return [Tensor(items=(*x.items, given[1]))]
        case "SequenceAt" if x.items and given[1].scalar is not None:
            return [x.items[given[1].scalar]]
        case "SequenceAt" if x.items and len({item[:2] for item in x.items}) == 1:
            return [x.items[0]._replace(data=None)]
        case "SequenceLength" if x.items is not None:
            return [Tensor.of(np.int64(len(x.items)))]
        case "SplitToSequence" if x.sides and (parts := _split(op, given)):
            return [Tensor(items=parts)]
        case "ConcatFromSequence" if x.items and all(item.sides is not None for item in x.items):
            join = np.stack if op.attributes.get("new_axis") else np.concatenate
            # A type of no bytes, so that only the shapes are worked out.
            arrays = [np.empty(item.sides or (), "V0") for item in x.items]
            return [Tensor(x.items[0].dtype, join(arrays, op.attributes["axis"]).shape)]
    return None


def _split(op: Op, given: Sequence[Tensor]) -> tuple[Tensor, ...]:
    sides, whole = list(given[0].sides or ()), len(_named(op, given)) == 1
    axis = op.attributes.get("axis", 0) % len(sides)
    split = np.array(1) if whole else given[1].value
    if split is None or (not split.ndim and sides[axis] > MOST_CELLS * split):
        return ()
    starts = range(0, sides[axis], 1 if split.ndim else int(split))
    lengths = split.tolist() if split.ndim else [min(int(split), sides[axis] - n) for n in starts]
    kept = not whole or op.attributes.get("keepdims", 1)
    shapes = [(*sides[:axis], *([n] if kept else []), *sides[axis + 1 :]) for n in lengths]
    return tuple(Tensor(given[0].dtype, shape) for shape in shapes)


def _inferred(op: Op, given: Sequence[Tensor]) -> list[Tensor] | None:
    named = _named(op, given)
    try:
        schema = onnx.defs.get_schema(op.op_type, op.opsets.get(op.domain, 0), op.domain)
    except (onnx.defs.SchemaError, TypeError):
        return None
    if not schema.has_type_and_shape_inference_function or schema.deprecated:
        return None
    if not all(tensor.dtype for tensor in named.values()):
        return [_NONE] * len(op.writes)
    types = {name: helper.make_tensor_type_proto(t.dtype, t.shape) for name, t in named.items()}
    data = {n: numpy_helper.from_array(t.value) for n, t in named.items() if t.data is not None}
    found = onnx.shape_inference.infer_node_outputs(
        schema, op.node, types, data, opset_imports=_opset_ids(op)
    )
    tensors = [_tensor(found[n].tensor_type) if n in found else _NONE for n in op.node.output]
    for tensor in tensors:
        if any(side is not None and side < 0 for side in tensor.shape or ()):
            raise Conflict("its input is too small")
    return tensors


def _tensor(proto: Any) -> Tensor:
    sides = tuple(d.dim_value if d.HasField("dim_value") else None for d in proto.shape.dim)
    return Tensor(proto.elem_type, sides if proto.HasField("shape") else None)


def _evaluated(op: Op, given: Sequence[Tensor], inferred: list[Tensor]) -> list[Tensor]:
    # Of the ops whose size ONNX cannot infer from constants, these give no more than they get.
    small = op.kind in ("NonZero", "Compress", "Unique", "Slice", "Squeeze", "Reshape") or all(
        t.sides is not None and math.prod(t.sides) <= MOST_CELLS for t in inferred
    )
    if small and not op.op_type.startswith(_RANDOM):
        from onnx.reference import ReferenceEvaluator

        feeds = {name: tensor.value for name, tensor in _named(op, given).items()}
        with suppress(Exception), np.errstate(all="ignore"):
            # Given a bare node, it would take the latest opset.
            graph = _graph(op, [helper.make_empty_tensor_value_info(name) for name in feeds], [])
            values = iter(ReferenceEvaluator(graph, opsets=dict(op.opsets)).run(None, feeds))
            return [Tensor.of(next(values)) if name else _NONE for name in op.writes]
    return inferred


def _graph(op: Op, inputs: list[Any], constants: list[Any]) -> Any:
    outputs = [onnx.ValueInfoProto(name=name) for name in op.node.output if name]
    return helper.make_graph([op.node], "op", inputs, outputs, constants)


def _run(op: Op, given: Sequence[Tensor]) -> list[Tensor] | None:
    named = _named(op, given)
    if any(t.sides is None or math.prod(t.sides) > _MOST_CELLS_RUN for t in named.values()):
        return None
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with suppress(Exception):  # It may not be installed, or may not know the op either.
        import onnxruntime

        fed = {name: tensor for name, tensor in named.items() if tensor.data is None}
        inputs = [helper.make_tensor_value_info(name, t.dtype, t.sides) for name, t in fed.items()]
        constants = [numpy_helper.from_array(t.value, n) for n, t in named.items() if n not in fed]
        graph = _graph(op, inputs, constants)
        model = helper.make_model(graph, opset_imports=_opset_ids(op), ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        feeds = {
            name: np.zeros(tensor.sides or (), helper.tensor_dtype_to_np_dtype(tensor.dtype))
            for name, tensor in fed.items()
        }
        found = iter(Tensor.of(array)._replace(data=None) for array in session.run(None, feeds))
        return [next(found) if name else _NONE for name in op.writes]
    return None
