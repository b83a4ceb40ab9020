"""The pooling layers of an OpenVINO IR, as OpenVINO itself reads and sizes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from poolcheck.dialects.dialect import PORTABLE
from poolcheck.errors import UsageError
from poolcheck.models.engines import sentence
from poolcheck.models.engines.openvino import library, resized, tensor_key
from poolcheck.models.readers.neighbours import RELU, Operation, Pad, Wiring, roles
from poolcheck.models.readers.pools import (
    Names,
    PoolNode,
    Port,
    Reader,
    Shape,
    Snapshot,
    Span,
    as_computed,
    case_of,
    channels_first,
    reduces_planes,
)

_SLIDING = {"MaxPool": "max", "AvgPool": "avg"}
_ADAPTIVE = {"AdaptiveMaxPool": "adaptive_max", "AdaptiveAvgPool": "adaptive_avg"}
_REDUCTIONS = {"ReduceMean": "global_avg", "ReduceMax": "global_max"}
_ROLES = roles(
    copy="Squeeze Unsqueeze Convert",
    quantize="FakeQuantize",
    reshape="Reshape",
    transpose="Transpose",
    pad="Pad",
    scale="Multiply Divide",
    clamp="Relu ReLU Clamp",
    size="ShapeOf",
    subtract="Subtract",
    add="Add",
    root="Sqrt",
)
_TYPES = {"f32": "float32", "f16": "float16", "f64": "float64", "bf16": "bfloat16"}
_TYPES |= {"i8": "int8", "u8": "uint8", "i32": "int32", "i64": "int64"}
_BITS = {"f16": 16, "bf16": 8, "i8": 8, "u8": 8, "i4": 8, "u4": 8}
_FEW = 16  # Cells of a tensor that lists pads or axes.


class OpenVinoReader(Reader):
    # Its own dialect leaves open what a real file cannot, so each pool is written as it runs.
    dialect, library = "portable", "openvino"
    is_resizable = True

    def __init__(self, path: Path) -> None:
        try:
            root = ElementTree.parse(path).getroot()
        except ElementTree.ParseError as error:
            raise UsageError(f"not an OpenVINO IR, or a damaged one: {error}") from None
        if root.tag != "net":
            raise UsageError("not an OpenVINO IR: its root is not <net>")
        try:
            self.model = library().Core().read_model(path)
        except RuntimeError as error:
            weights = path.with_suffix(".bin")
            why = sentence(error) if weights.exists() else f"there is no {weights.name} beside it"
            raise UsageError(f"OpenVINO cannot read it: {why}") from None
        self.inputs, self.ports = {}, {}
        wiring = _wiring(self.model, "no size is given yet", Names())
        for number, port in enumerate(self.model.inputs):
            name = min(port.get_names(), default=f"input{number}")
            self.ports = {**self.ports, name: _port(port, wiring)}
            if port.partial_shape.rank.is_dynamic:
                self.any_rank = [*self.any_rank, name]
                continue
            sides = enumerate(port.partial_shape)
            own = tuple(side.get_length() if side.is_static else f"{name}:{n}" for n, side in sides)
            self.inputs = {**self.inputs, name: own}
        ops = self.model.get_ordered_ops()
        types = [each.element_type.get_type_name() for op in ops for each in op.outputs()]
        self.bits = min(_BITS.get(name, 32) for name in types)
        if any(op.get_type_name() == "FakeQuantize" for op in ops):
            self.bits = 8
        self._in_bodies = [
            (layer.get("name", ""), kind)
            for layer in root.iterfind("layers/layer/*//layer")
            if "Pool" in (kind := layer.get("type", ""))
        ]

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        model, why, stops, names = self.model, "", "", Names()
        try:
            if len(shapes := self.shapes(sizes)) < len(model.inputs):
                raise UsageError("an input has no shape. Give it: --shape INPUT=1,3,224,224")
            model = resized(model, list(shapes.values()))
        except UsageError as error:
            why = str(error)
        except RuntimeError as error:
            stops = sentence(error)
            why = f"OpenVINO cannot give the model this size: {stops}"
        pools = _wiring(model, why, names).pools()
        inside = "poolcheck does not look into the body of an If or a Loop of this format"
        pools += [
            PoolNode(names.unique(name), kind, reason=inside) for name, kind in self._in_bodies
        ]
        return Snapshot(pools, stops=stops)


def _wiring(model: Any, why: str, names: Names) -> Wiring:
    """`why` says why the pools have no shapes, if they have none."""
    ops = {_operation(op, why, names): op for op in model.get_ordered_ops()}
    return Wiring(list(ops), (), lambda operation: _amount(ops[operation]))


def _port(port: Any, wiring: Wiring) -> Port:
    key, layout, shape = tensor_key(port), port.get_node().get_layout(), port.partial_shape
    rank = len(shape) if shape.rank.is_static else 0
    last = wiring.has_channels_last(key, rank)
    if rank and layout.has_name("C"):
        last = layout.get_index_by_name("C") % rank == rank - 1
    dtype = "float32" if port.element_type.is_real() else port.element_type.to_dtype().name
    return Port(dtype, span=wiring.input_span(key), channels_last=last)


def _shape(output: Any) -> Shape | None:
    return tuple(output.shape) if output.partial_shape.is_static else None


def _constant(output: Any) -> list[float] | None:
    """Its values, if they follow from the model's constants and shapes."""
    found = _evaluated(output)
    return None if found is None else [float(number) for number in found.data.ravel()]


def _evaluated(output: Any) -> Any:
    ov, op, shape = library(), output.get_node(), _shape(output)
    if shape is None or math.prod(shape) > _FEW or op.get_type_name() == "Parameter":
        return None
    given = []
    for each in op.input_values():
        if op.get_type_name() == "ShapeOf" and (sides := _shape(each)) is not None:
            return ov.Tensor(np.array(sides, output.element_type.to_dtype()))
        if (value := _evaluated(each)) is None:
            return None
        given.append(value)
    results = [ov.Tensor(each.element_type, _shape(each) or ()) for each in op.outputs()]
    with suppress(RuntimeError):
        if op.evaluate(results, given):
            return results[output.get_index()]
    return None


def _amount(op: Any) -> object:
    """As the role of the op says, or None if its numbers are not constant."""
    kind, settings = op.get_type_name(), op.get_attributes()
    if kind in ("Relu", "ReLU", "Clamp"):
        return (settings["min"], settings["max"]) if kind == "Clamp" else RELU
    match kind, [_constant(each) for each in op.input_values()[1:]]:
        case "Pad", [list(begins), list(ends), *filler] if None not in filler:
            value = filler[0][0] if filler and filler[0] else 0.0
            return Pad([*map(int, begins)], [*map(int, ends)], settings["pad_mode"], value)
        case "Multiply" | "Divide", [[number]] if number:
            return number if kind == "Multiply" else 1 / number
        case "Transpose", [list(order)]:
            return list(map(int, order))
        case "FakeQuantize", [_, _, list(lows), list(highs)]:
            return Span(min(lows), max(highs), (max(highs) - min(lows)) / (settings["levels"] - 1))
    return None


def _operation(op: Any, why: str, names: Names) -> Operation:
    kind = op.get_type_name()
    reads, writes = (list(map(tensor_key, side)) for side in (op.input_values(), op.outputs()))
    operation = Operation(kind, reads, writes, _ROLES.get(kind, ""))
    return (
        _pooling(operation, op, why, names) if "Pool" in kind or kind in _REDUCTIONS else operation
    )


def _pooling(operation: Operation, op: Any, why: str, names: Names) -> Operation:
    kind, source, layout = op.get_type_name(), op.input_value(0), "first"
    if kind in _REDUCTIONS:
        axes, rank = _constant(op.input_value(1)), source.partial_shape.rank
        if axes is not None and rank.is_static:
            layout = reduces_planes(map(int, axes), rank.get_length())
            if not layout:
                return operation
        else:
            why = why or "its axes cannot be told, so it may be a global pool"
    pool = PoolNode(names.unique(op.get_friendly_name()), kind, is_reduction=kind in _REDUCTIONS)
    shape, result = _shape(source), _shape(op.output(0))
    try:
        if why or shape is None or result is None:
            raise UsageError(why or "the shape of its input depends on the data")
        pool = replace(pool, input_shape=shape)
        fields = {"dtype": _TYPES.get(source.element_type.get_type_name()), **_fields(op, result)}
        case = case_of(fields, channels_first(shape) if layout == "last" else shape)
        # The CPU plugin counts overhang with the pads, unless every pad is 0.
        if not any(case.pads) and case.auto_pad == "NOTSET":
            case = case.replace(count_include_pad=False)
        counts_overhang = case.count_include_pad and case.ceil_mode
        pool = replace(pool, case=as_computed(case, result[2:], PORTABLE, counts_overhang))
    except UsageError as error:
        pool = replace(pool, reason=str(error))
    return replace(operation, pool=pool, channels_last=layout == "last")


def _fields(op: Any, result: Shape) -> dict[str, Any]:
    kind, given = op.get_type_name(), op.get_attributes()
    if kind in _REDUCTIONS:
        return {"op": _REDUCTIONS[kind]}
    if kind in _ADAPTIVE:
        return {"op": _ADAPTIVE[kind], "output_size": list(result[2:])}
    if kind not in _SLIDING:
        raise UsageError(f"poolcheck has no oracle for {kind}")
    fields = {"op": _SLIDING[kind], "kernel": given["kernel"], "stride": given["strides"]}
    if given.get("dilations"):
        fields["dilation"] = given["dilations"]
    if kind == "AvgPool":
        fields["count_include_pad"] = not given["exclude-pad"]
    if given["auto_pad"].startswith("same"):
        return fields | {"auto_pad": given["auto_pad"].upper()}
    if given["auto_pad"] != "valid":
        fields["pads"] = [*given["pads_begin"], *given["pads_end"]]
    return fields | {"ceil_mode": given["rounding_type"] != "floor"}
