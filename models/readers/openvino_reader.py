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

from poolcheck.dialect import PORTABLE
from poolcheck.errors import UsageError
from poolcheck.models.engines import sentence
from poolcheck.models.engines.openvino import library, resized
from poolcheck.models.readers.pools import (
    Names,
    Pool,
    Reader,
    Shape,
    Snapshot,
    as_computed,
    case_of,
    channels_first,
    reduces_planes,
)
from poolcheck.models.readers.steps import Pad, Step, among_neighbours

_SLIDING = {"MaxPool": "max", "AvgPool": "avg"}
_ADAPTIVE = {"AdaptiveMaxPool": "adaptive_max", "AdaptiveAvgPool": "adaptive_avg"}
_REDUCTIONS = {"ReduceMean": "global_avg", "ReduceMax": "global_max"}
_ROLES = {"Reshape": "reshape", "Relu": "relu", "ReLU": "relu"}
_ROLES |= dict.fromkeys(("Squeeze", "Unsqueeze", "Convert"), "copy")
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
        self.inputs = {}
        for number, port in enumerate(self.model.inputs):
            name = min(port.get_names(), default=f"input{number}")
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
        steps = [_step(op, why, names) for op in model.get_ordered_ops()]
        pools = among_neighbours(steps, ())
        inside = "poolcheck does not look into the body of an If or a Loop of this format"
        pools += [Pool(names.unique(name), kind, reason=inside) for name, kind in self._in_bodies]
        return Snapshot(pools, stops=stops)


def _key(output: Any) -> str:
    return f"{output.get_node().get_name()}:{output.get_index()}"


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


def _step(op: Any, why: str, names: Names) -> Step:
    kind, given = op.get_type_name(), op.input_values()
    step = Step(list(map(_key, given)), list(map(_key, op.outputs())), _ROLES.get(kind, ""))
    if "Pool" in kind or kind in _REDUCTIONS:
        return _pooling(step, op, why, names)
    if kind == "Pad":
        begins, ends, *filler = map(_constant, given[1:])
        if begins and ends and (value := filler[0] if filler else [0.0]):
            mode = op.get_attributes()["pad_mode"]
            return step._replace(pad=Pad([*map(int, begins)], [*map(int, ends)], mode, value[0]))
    numbers = _constant(given[1]) if kind in ("Multiply", "Divide") else None
    if numbers and len(numbers) == 1 and numbers[0]:
        return step._replace(factor=numbers[0] if kind == "Multiply" else 1 / numbers[0])
    return step


def _pooling(step: Step, op: Any, why: str, names: Names) -> Step:
    kind, source, layout = op.get_type_name(), op.input_value(0), "first"
    if kind in _REDUCTIONS:
        axes, rank = _constant(op.input_value(1)), source.partial_shape.rank
        if axes is not None and rank.is_static:
            layout = reduces_planes(map(int, axes), rank.get_length())
            if not layout or (rank.get_length() == 3 and _normalises(op)):
                return step
        else:
            why = why or "its axes cannot be told, so it may be a global pool"
    pool = Pool(names.unique(op.get_friendly_name()), kind, is_reduction=kind in _REDUCTIONS)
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
    return step._replace(pool=pool, channels_last=layout == "last")


def _normalises(mean: Any) -> bool:
    """Whether a mean over the last axis is a step of a layer or RMS normalisation."""
    readers = [each.get_node() for each in mean.output(0).get_target_inputs()]
    further = [each.get_node() for op in readers for each in op.output(0).get_target_inputs()]
    kinds = [{op.get_type_name() for op in ops} for ops in (readers, further)]
    return "Subtract" in kinds[0] or "Sqrt" in kinds[1]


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
