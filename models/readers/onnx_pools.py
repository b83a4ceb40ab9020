"""Which ONNX ops pool, and each as a case."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.errors import UsageError
from poolcheck.models.readers.onnx_inference import Conflict
from poolcheck.models.readers.onnx_ops import Op, Tensor
from poolcheck.models.readers.pools import case_of, channels_first

REDUCTIONS = {"ReduceMean": "global_avg", "ReduceMax": "global_max"}
OPS = {
    "MaxPool": "max",
    "AveragePool": "avg",
    "LpPool": "lp",
    "MaxUnpool": "max_unpool",
    "GlobalMaxPool": "global_max",
    "GlobalAveragePool": "global_avg",
    "GlobalLpPool": "global_lp",
    "com.microsoft.NhwcMaxPool": "max",
    "com.microsoft.QLinearAveragePool": "avg",
    "com.microsoft.QLinearGlobalAveragePool": "global_avg",
    **REDUCTIONS,
}
_FIELDS = {
    "kernel_shape": "kernel",
    "strides": "stride",
    "dilations": "dilation",
    **{name: name for name in ("pads", "auto_pad", "ceil_mode", "count_include_pad", "p")},
}
_NOT_FIELDS = ("storage_order", "channels_last", "axes", "keepdims", "noop_with_empty_axes")


def dtype_name(tensor: Tensor) -> str:
    try:
        return str(helper.tensor_dtype_to_np_dtype(tensor.dtype).name)
    except KeyError:
        raise UsageError("the type of its input cannot be told") from None


def reduced_axes(op: Op, given: Sequence[Tensor]) -> list[int] | None:
    if len(op.inputs) > 1 and op.inputs[1]:
        return None if (value := given[1].value) is None else value.ravel().tolist()
    axes = op.attributes.get("axes", [])
    return axes if isinstance(axes, list) and all(type(n) is int for n in axes) else None


def is_channels_last(op: Op, given: Sequence[Tensor]) -> bool:
    if op.kind in REDUCTIONS:
        rank = len(given[0].shape or ())
        return any(axis in (1, 1 - rank) for axis in reduced_axes(op, given) or ())
    return op.op_type == "NhwcMaxPool" or bool(op.attributes.get("channels_last"))


def onnx_case(op: Op, given: Sequence[Tensor], shape: Sequence[int]) -> Case:
    """Raises `UsageError` if the op is malformed, or is not one that a case can say."""
    if op.kind not in OPS:
        raise UsageError(f"poolcheck has no oracle for {op.kind}")
    fields: dict[str, Any] = {"op": OPS[op.kind], "dtype": dtype_name(given[0])}
    fields |= {"p": 2} if "Lp" in op.op_type else {}
    for name, value in _attributes(op).items():
        if name in _FIELDS:
            fields[_FIELDS[name]] = "NOTSET" if value == "" else value
    if fields.get("auto_pad", "NOTSET") != "NOTSET":
        fields.pop("pads", None)  # The schema forbids both, and runtimes then go by auto_pad.
    if len(op.writes) > 1 and op.writes[1]:
        fields["return_indices"] = True
    if op.op_type.startswith("QLinear"):
        fields["quantization"] = quantization(given[1:3], given[3:5])
        if not fields["quantization"]:
            raise UsageError("its scales and zero points are not constant numbers")
    shape = channels_first(shape) if is_channels_last(op, given) else shape
    if op.kind == "MaxUnpool":
        return _unpool(op, given, fields, shape)
    return case_of(fields, shape)


def _attributes(op: Op) -> dict[str, Any]:
    opset = op.opsets.get("", 0)
    allowed = {*_FIELDS, *_NOT_FIELDS}
    if not op.domain:
        if not 0 < opset <= onnx.defs.onnx_opset_version():
            raise UsageError(f"onnx {onnx.__version__} does not know opset {opset}")
        try:
            allowed &= onnx.defs.get_schema(op.op_type, opset).attributes.keys()
        except onnx.defs.SchemaError:
            raise UsageError(f"opset {opset} has no {op.op_type}") from None
    for name, value in op.attributes.items():
        if name not in allowed:
            raise UsageError(f"{op.op_type} has no attribute {name!r} at opset {opset}")
        numbers = value if isinstance(value, list) else [value]
        if name == "auto_pad":
            fits = value in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        else:
            listed = name in ("kernel_shape", "strides", "dilations", "pads", "axes")
            fits = all(type(n) is int for n in numbers) and listed == (numbers is value)
        if not fits:
            raise UsageError(f"its attribute {name} cannot be {value!r:.40}")
    return op.attributes


def quantization(*pairs: Sequence[Tensor]) -> dict[str, Any] | None:
    """From the scale and zero point of the input and of the output, if each is one number."""
    numbers = []
    for pair in pairs:
        if not pair or pair[0].dtype != TensorProto.FLOAT:
            return None
        numbers += [pair[0].scalar, pair[1].scalar if pair[1:] and pair[1].dtype else 0]
    names = "scale", "zero_point", "output_scale", "output_zero_point"
    return None if None in numbers else dict(zip(names, numbers, strict=True))


def _unpool(op: Op, given: Sequence[Tensor], fields: dict[str, Any], shape: Sequence[int]) -> Case:
    if len(op.inputs) > 2 and op.inputs[2]:
        if (told := given[2].value) is None:
            raise UsageError("the shape of its output depends on the data")
        whole = told.ravel().tolist()
    else:
        axes = [geometry.Axis(*axis) for axis in geometry.given_axes(case_of(fields, shape))]
        whole = [
            *shape[:2],
            *((a.length - 1) * a.stride + a.kernel - a.begin - a.end for a in axes),
        ]
    for ceil_mode in False, True:
        case = case_of(fields | {"ceil_mode": ceil_mode}, whole)
        if not invalidity(case) and geometry.output_shape(case) == tuple(shape):
            return case
    raise UsageError(f"no such pool turns its output's shape {whole} into its input's")


def pooled(op: Op, given: Sequence[Tensor]) -> list[Tensor] | None:
    """The outputs of a pool that slides, as runtimes size them."""
    if OPS.get(op.kind) not in ("max", "avg", "lp") or not given or not given[0].shape:
        return None
    batch, *sides = given[0].shape
    if None in sides:
        return None
    try:
        case = onnx_case(op, given, [1, *sides])  # type: ignore[list-item]
    except UsageError:
        return None
    if reason := invalidity(case):
        raise Conflict(reason)
    _, channels, *spatial = geometry.output_shape(case)
    last = is_channels_last(op, given)
    shape = (batch, *spatial, channels) if last else (batch, channels, *spatial)
    return [Tensor(given[0].dtype, shape), Tensor(TensorProto.INT64, shape)]
