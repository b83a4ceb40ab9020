"""Validation of a case as people and programs write it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from poolcheck.arrays import inputs, sparse
from poolcheck.cases.clamps import clamp_fault
from poolcheck.cases.fields import AUTO_PADS, SPELLINGS, Config, Quantization, WrongSize
from poolcheck.cases.limits import MAX_NUMBER, check_limits
from poolcheck.cases.mismatched_tensors import tensor_fault
from poolcheck.cases.neighbour_steps import PAD_MODES, Neighbours
from poolcheck.cases.neighbours import neighbour_fault
from poolcheck.errors import UsageError
from poolcheck.ops import OPS
from poolcheck.storage.schema_errors import Typed, as_list, check_format, one_of, validated
from poolcheck.windows import PER_AXIS

CASE_FORMAT = 1
_OP_FIELDS = {name for op in OPS.values() for name in op.fields}


def _not_boolean(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError(f"should be a whole number, got {str(given).lower()}")
    return given


def _number(given: object) -> float:
    if isinstance(given, bool) or not isinstance(given, Real | str):
        raise ValueError(f"should be a number in a flat list, got {given!r:.40}")
    try:
        whole = isinstance(given, Integral) or str(given).strip().lstrip("+-").isdigit()
        return int(given) if whole else float(given)  # type: ignore[arg-type]
    except ValueError:
        raise ValueError(f'should be a number, "nan", "inf" or "-inf", got {given!r:.40}') from None


def _sample(given: object) -> float:
    if not 0 < (number := _number(given)) < 1:
        raise ValueError(f"should lie above 0 and below 1, got {given!r:.40}")
    return number


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Sizes = Annotated[tuple[Whole, ...], BeforeValidator(as_list)]
Number = Annotated[float, PlainValidator(_number)]
Sample = Annotated[float, PlainValidator(_sample)]
Spelling = Annotated[str, one_of("spelling", SPELLINGS)]


class _Quantization(Typed):
    scale: Number
    zero_point: Whole
    output_scale: Number | None = None
    output_zero_point: Whole | None = None


class _Mismatch(Typed):
    tensor: Annotated[str, one_of("tensor", ("gradient", "indices"))]
    axis: Whole
    size: Annotated[Whole, Field(ge=0)]


class _Neighbours(Typed):
    pad: Sizes = ()
    pad_mode: Annotated[str, one_of("pad_mode", PAD_MODES)] = "constant"
    pad_value: Number = 0
    next_op: Annotated[str, one_of("next_op", ("max", "avg"))] = ""
    next_kernel: Sizes = ()
    next_stride: Sizes = ()
    next_pads: Sizes = ()
    clip: Annotated[tuple[Number, ...], BeforeValidator(as_list)] = ()


class _Fields(Typed):
    format: int = CASE_FORMAT
    name: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    op: Annotated[str, one_of("op", OPS)]
    input_shape: Sizes
    dtype: Annotated[str, one_of("dtype", inputs.DTYPES)] = "float32"
    input: Annotated[tuple[Number, ...], BeforeValidator(as_list)] | None = None
    fill: Annotated[str, one_of("fill", (*inputs.FILLS, sparse.FILL))] = "distinct"
    kernel: Sizes = ()
    stride: Sizes = ()
    dilation: Sizes = ()
    pads: Sizes = ()
    auto_pad: Annotated[str, one_of("auto_pad", AUTO_PADS)] = "NOTSET"
    ceil_mode: bool = False
    count_include_pad: bool = False
    return_indices: bool = False
    divisor_override: Whole | None = None
    output_size: Sizes = ()
    layout: Annotated[str, one_of("layout", inputs.ALL_LAYOUTS)] = "contiguous"
    unbatched: bool = False
    gradient: bool = False
    spelling: Annotated[tuple[Spelling, ...], BeforeValidator(as_list)] = ()
    p: Number | None = None
    quantization: _Quantization | None = None
    clamp: Annotated[tuple[Number, ...], BeforeValidator(as_list)] | None = None
    gradient_layout: Annotated[str, one_of("layout", inputs.ALL_LAYOUTS)] = "contiguous"
    mismatch: _Mismatch | None = None
    stray_index: Whole | None = None
    random_u: Annotated[tuple[Sample, ...], BeforeValidator(as_list)] = ()
    neighbours: _Neighbours | None = None


_SCHEMA = TypeAdapter(_Fields)


def parse_fields(data: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(data, Mapping):
        check_format(data, CASE_FORMAT)
    parsed = validated(_SCHEMA, data)
    given = {name: getattr(parsed, name) for name in parsed.model_fields_set - {"format", "name"}}
    _check_shape(parsed)
    _check_fit(parsed, given)
    rank = len(parsed.input_shape) - 2
    scalars = {
        str(key).strip().lower() for key, value in data.items() if as_list(value) is not value
    }
    for name in *PER_AXIS, "pads":
        if name in given:
            given[name] = _full_length(name, given[name], rank, name in scalars)
    if parsed.p is not None:
        if not abs(parsed.p) <= MAX_NUMBER and parsed.p != math.inf:
            raise UsageError(f'p: expected a number or "inf", got {parsed.p!r:.40}')
        given["p"] = inputs.power(parsed.p)
    if parsed.quantization:
        given["quantization"] = _checked_quantization(parsed.quantization, parsed.dtype)
    if parsed.clamp is not None and len(parsed.clamp) != 2:
        raise UsageError(f"clamp: expected [low, high], got a list of {len(parsed.clamp)}")
    if wrong := parsed.mismatch:
        given["mismatch"] = WrongSize(wrong.tensor, wrong.axis, wrong.size)
    if parsed.neighbours:
        given["neighbours"] = Neighbours(**dict(parsed.neighbours))
    config = Config(**given)
    if fault := neighbour_fault(config):
        raise UsageError(f"neighbours: {fault}")
    if fault := tensor_fault(config):
        raise UsageError(fault)
    if fault := clamp_fault(config):
        raise UsageError(f"clamp: {fault}")
    if (lazy := sparse.lazy_input(config)) and (fault := lazy.fault()):
        raise UsageError(f"fill: sparse: {fault}")
    check_limits(config)
    if config.input is not None:
        given["input"] = _checked_input(config, config.input)
    return {**given, "label": parsed.name}


def _checked_quantization(given: _Quantization, dtype: str) -> Quantization:
    scales = given.scale, given.scale if given.output_scale is None else given.output_scale
    zero = given.zero_point
    zeros = zero, zero if given.output_zero_point is None else given.output_zero_point
    floats, integers = inputs.RANGES["float32"], inputs.RANGES[dtype]
    for prefix, scale, zero in zip(("", "output_"), scales, zeros, strict=True):
        if not floats.smallest_normal <= scale <= floats.highest:
            raise UsageError(
                f"quantization.{prefix}scale: expected a positive float32, got {scale!r:.40}"
            )
        if not integers.lowest <= zero <= integers.highest:
            raise UsageError(f"quantization.{prefix}zero_point: {zero} does not fit in {dtype}")
    return Quantization(float(scales[0]), zeros[0], float(scales[1]), zeros[1])


def _check_shape(parsed: _Fields) -> None:
    shape = parsed.input_shape
    if not 3 <= len(shape) <= 5 or min(shape) < 0:
        raise UsageError(
            f"input_shape: expected [N, C] and 1 to 3 spatial sizes, none negative, "
            f"got {list(shape)!r:.60}"
        )
    if len(shape) - 2 not in (ranks := OPS[parsed.op].ranks):
        due = " or ".join(map(str, ranks))
        raise UsageError(f"input_shape: op {parsed.op!r} takes {due} spatial sizes after [N, C]")
    if parsed.unbatched and shape[0] != 1:
        raise UsageError(f"unbatched: N must be 1 in input_shape, got {shape[0]}")


def _check_fit(parsed: _Fields, given: Mapping[str, Any]) -> None:
    """Whether the fields suit the op, the dtype and one another."""
    op = OPS[parsed.op]
    own = op.fields
    for name in sorted(_OP_FIELDS.intersection(given).difference(own)):
        if given[name] is not False:
            raise UsageError(f"{name}: not a field of op {parsed.op!r}")
    for name in *op.window_kind.REQUIRED, *op.required:
        if name not in given:
            raise UsageError(f"{name}: this field is required for op {parsed.op!r}")
    if "input" in given and "fill" in given:
        raise UsageError("fill: give either input or fill, not both")
    if parsed.quantization and not op.can_be_quantized:
        raise UsageError(f"quantization: not a field of op {parsed.op!r}")
    if parsed.quantization and parsed.dtype not in op.dtypes(quantized=True):
        raise UsageError(f"dtype: a quantised case is int8, uint8 or int16, not {parsed.dtype}")
    if parsed.gradient_layout != "contiguous" and not parsed.gradient:
        raise UsageError('gradient_layout: it needs "gradient": true')
    if parsed.dtype in inputs.INTEGER_DTYPES:
        if not (op.takes_integers or parsed.quantization):
            quantizable = parsed.dtype in op.dtypes(quantized=True)
            unless = ", unless it has a quantization" if quantizable else ""
            raise UsageError(
                f"dtype: {parsed.dtype} is for max only, not for {parsed.op!r}{unless}"
            )
        if parsed.gradient:
            raise UsageError(f"gradient: {parsed.dtype} input has no gradient")
        if parsed.fill in inputs.FLOAT_FILLS:
            raise UsageError(f"fill: {parsed.fill!r} needs a float dtype")


def _full_length(name: str, sizes: tuple[int, ...], rank: int, scalar: bool) -> tuple[int, ...]:
    count = 2 * rank if name == "pads" else rank
    if scalar:
        return sizes * count
    if len(sizes) != count:
        order = "all begins, then all ends" if name == "pads" else "one an axis"
        raise UsageError(
            f"{name}: expected one number, or a list of {count} ({order}), "
            f"got a list of {len(sizes)}"
        )
    return sizes


def _checked_input(case: Config, values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) != case.cells:
        raise UsageError(
            f"input: input_shape {list(case.input_shape)} needs {case.cells} values, "
            f"got {len(values)}"
        )
    limits, integers = inputs.RANGES[case.dtype], case.dtype in inputs.INTEGER_DTYPES
    for position, value in enumerate(values):
        if limits.lowest <= value <= limits.highest:
            fits = not integers or value == int(value)
        elif integers or (abs(value) > inputs.RANGES["float64"].highest and value not in _INFINITE):
            fits = False
        else:  # Special, or so near the top of the range that it rounds to it.
            fits = not math.isfinite(value) or bool(np.isfinite(inputs.cast([value], case.dtype)))
        if not fits:
            raise UsageError(f"input[{position}]: {value!r:.40} does not fit in {case.dtype}")
    given = inputs.cast(values, case.dtype).reshape(case.input_shape)
    if inputs.fitted(given, case.layout).tobytes() != given.tobytes():
        raise UsageError("input: an expanded input has equal samples, or equal channels")
    if integers:
        return tuple(map(int, values))
    return inputs.numbers(np.array(values, np.float64))


_INFINITE = (math.inf, -math.inf)
