"""Which features a case has. vocabulary.py lists them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, TypeAlias

from poolcheck import geometry, inputs, sparse
from poolcheck.clamps import activation_of
from poolcheck.config import Config, Quantization
from poolcheck.ops import OPS
from poolcheck.result import Array
from poolcheck.vocabulary import INVALID_ARGUMENTS, SPECIAL_VALUES
from poolcheck.widths import HUGE, width_features

Features: TypeAlias = frozenset[str]

LARGE_INPUT_CELLS = 4096  # Libraries split no less among threads.


def features(case: Config) -> Features:
    is_small = case.input is None or len(case.input) <= inputs.WRITTEN_OUT_CELLS
    return _remembered(case) if is_small else _features(case)


def _features(case: Config) -> Features:
    if case.fill == sparse.FILL:
        values = frozenset({"zeros", "ties", HUGE})
    elif case.input is None:
        values = _fill_features(case.fill, _telling_size(case), case.dtype)
    else:
        values = _value_features(inputs.cast(case.input, case.dtype), case.dtype)
    found = values.union(
        plane_features(case.input_shape[0], case.input_shape[1]),
        _storage(case.dtype, case.layout, case.unbatched, case.gradient, case.spelling),
        op_features(case.op, *[getattr(case, name) for name in case.definition.options]),
        _windows(
            *(case.input_shape[2:], case.kernel, case.stride, case.dilation, case.pads),
            *(case.auto_pad, case.ceil_mode, case.output_size),
        ),
        quantization_features(case.quantization) if case.quantization else (),
        _clamp_features(case) if case.clamp else (),
        _tensor_features(case),
    )
    return found if found.isdisjoint(INVALID_ARGUMENTS) else found | {"invalid"}


_remembered = lru_cache(maxsize=4096)(_features)  # A case is asked about at each step.


def _true(candidates: dict[str, object]) -> Features:
    return frozenset(name for name, holds in candidates.items() if holds)


@lru_cache(maxsize=1024)
def plane_features(batch: int, channels: int) -> Features:
    return width_features(batch=batch, channels=channels) | _true({
        "several planes": batch * channels > 1,
        "batch": batch > 1,
        "empty batch": batch == 0,
        "empty axis": channels == 0,
        "several channels": channels > 1,
        "4 or more channels": channels >= 4,
        "16 or more channels": channels >= 16,
        "channels a multiple of 8": channels and channels % 8 == 0,
    })  # fmt: skip


@lru_cache(maxsize=8192)
def _storage(
    dtype: str, layout: str, unbatched: bool, gradient: bool, spelling: tuple[str, ...]
) -> Features:
    return _true({
        dtype: True,
        "16-bit floats": dtype in ("float16", "bfloat16"),
        "integers": dtype in inputs.INTEGER_DTYPES,
        layout.replace("_", " "): True,
        "unbatched": unbatched,
        "gradient": gradient,
        **{f"spelled {word}": True for word in spelling},
    })  # fmt: skip


@lru_cache(maxsize=1024)
def op_features(name: str, *options: Any) -> Features:
    op = OPS[name]
    return _true({name: True, **op.features(**dict(zip(op.options, options, strict=True)))})


def _tensor_features(case: Config) -> list[str]:
    found = ["large input"] if case.cells >= LARGE_INPUT_CELLS else []
    if case.gradient and case.gradient_layout != "contiguous":
        found += ["strided gradient", f"gradient {case.gradient_layout.replace('_', ' ')}"]
    if case.mismatch:
        found.append(f"mismatched {case.mismatch.tensor}")
    if case.stray_index is not None:
        found.append("index out of range")
    return found


def _clamp_features(case: Config) -> Features:
    return _true({"clamp": True, "other clamp": not activation_of(case)})


def quantization_features(given: Quantization) -> Features:
    return _true({
        "quantized": True,
        "zero point": given.zero_point,
        "output zero point": given.output_zero_point,
        "requantized": given[:2] != given[2:],
    })  # fmt: skip


@lru_cache(maxsize=4096)
def _windows(
    lengths: tuple[int, ...],
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    pads: tuple[int, ...],
    auto_pad: str,
    ceil_mode: bool,
    output_size: tuple[int, ...],
) -> Features:
    rank, cells = len(lengths), math.prod(lengths)
    if kernel:
        given = list(zip(lengths, kernel, stride, dilation, pads, pads[rank:], strict=False))
        along = [axis_features(axis, auto_pad, ceil_mode) for axis in given]
        taps, unlike = math.prod(kernel), len({axis[1:] for axis in given}) > 1
    else:
        sides = list(zip(lengths, output_size or (1,) * rank, strict=True))
        along = [_adaptive_features(*side) for side in sides]
        taps = math.prod([geometry.ceil_div(length, max(size, 1)) for length, size in sides])
        unlike = len(set(output_size)) > 1
    found = _whole(rank, cells == 0, cells > 256, unlike, (taps > 25) + (taps > 63) + (taps > 255))
    found = found.union(*along)
    if rank > 1 and "wide output" in along[0]:
        found |= {"deep output"}
    return found if found.isdisjoint(_OUT_OF_RANGE) else found - {"no window fits", "empty window"}


_OUT_OF_RANGE = frozenset(INVALID_ARGUMENTS) - {"no window fits"}


@lru_cache(maxsize=256)
def _whole(rank: int, empty: bool, large: bool, unlike: bool, window_class: int) -> Features:
    return _true({
        f"{rank}D": True,
        "several axes": rank > 1,
        "empty axis": empty,
        "large plane": large,
        "unlike axes": unlike,
        "window past 25 taps": window_class > 0,
        "long window": window_class > 1,
        "window past 255 taps": window_class > 2,
    })  # fmt: skip


@lru_cache(maxsize=4096)
def _argument_features(axis: geometry.Axis, auto_pad: str, ceil_mode: bool) -> Features:
    """What is seen in the arguments as they are given, be they in range or not."""
    pad, same = max(axis.begin, axis.end), auto_pad.startswith("SAME")
    return _true({
        **{f"{name} below 1": getattr(axis, name) < 1 for name in ("kernel", "stride", "dilation")},
        "negative pad": min(axis.begin, axis.end) < 0,
        "pads together with auto_pad": auto_pad != "NOTSET" and (axis.begin or axis.end),
        "explicit pads": axis.begin or axis.end,
        "explicit pad above half the kernel": pad > max(axis.kernel // 2, 0),
        "explicit pad of a whole kernel": pad >= axis.kernel > 0,
        "uneven pads": axis.begin != axis.end,
        "dilation": axis.dilation != 1,
        "ceil mode": ceil_mode,
        "auto_pad": auto_pad != "NOTSET",
        "VALID": auto_pad == "VALID",
        "SAME": same,
        "SAME_LOWER": auto_pad == "SAME_LOWER",
        "VALID with ceil mode": ceil_mode and auto_pad == "VALID",
        "SAME with ceil mode": ceil_mode and same,
    })  # fmt: skip


@lru_cache(maxsize=16384)
def axis_features(given: tuple[int, ...], auto_pad: str, ceil_mode: bool) -> Features:
    arguments = _argument_features(geometry.Axis(0, *given[1:]), auto_pad, ceil_mode)
    if not arguments.isdisjoint(_OUT_OF_RANGE):
        return arguments | _widths(geometry.Axis(*given))
    axis = geometry.resolve(given, auto_pad, ceil_mode, False)
    length, kernel, stride, dilation, begin, end, size = axis
    reach = (size - 1) * stride + axis.span - begin
    same = auto_pad.startswith("SAME")
    return arguments | _widths(axis) | _true({
        "no window fits": size < 1,
        "tiled windows": size > 1 and stride == kernel > 1,
        "whole axis": kernel == length > 1,
        "axis of length 1": length == 1,
        "padding": begin or end,
        "uneven pads": begin != end,
        "pad above half the kernel": max(begin, end) > kernel // 2,
        "pad of a whole kernel": max(begin, end) >= kernel,
        "overhang": size > 0 and reach > length + end,
        "dropped window": geometry.resolve(given, auto_pad, ceil_mode, True).size > size,
        "empty window": size > 0 and _has_empty_window(axis),
        "negative SAME total": same and axis.same_total < 0,
        "overlapping windows": size > 1 and stride < axis.span,
        "gaps between windows": size > 1 and stride > axis.span,
        "unread tail": reach < length,
        "kernel longer than input": axis.span > length,
        "kernel longer than padded input": axis.slack < 0,
        "several windows": size > 1,
        "wide output": size >= 8,
        "kernel above 1": kernel > 1,
        "kernel above 2": kernel > 2,
        "kernel above 4": kernel > 4,
        "even kernel": kernel % 2 == 0,
        "stride above 1": stride > 1,
        "stride above 2": stride > 2,
        f"kernel {kernel}": True,
        f"stride {stride}": True,
        f"dilation {dilation}": dilation > 1,
    })  # fmt: skip


def _widths(axis: geometry.Axis) -> Features:
    if max(axis) < 8 and min(axis) > -8:  # Most are, and then not even the span is wide.
        return frozenset()
    length, kernel, stride, dilation, begin, end, size = axis
    return width_features(
        length=length,
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        pad=max(abs(begin), abs(end)),
        span=axis.span,
        output=max(size, 0),
    )


def _has_empty_window(axis: geometry.Axis) -> bool:
    first, last = -axis.begin, (axis.size - 1) * axis.stride - axis.begin
    if first + axis.span <= 0 or last >= axis.length:
        return True
    # Otherwise a window is empty only if its taps step over the whole input.
    starts = range(first, min(last + 1, 0), axis.stride)[: axis.dilation]
    return axis.dilation > axis.length and any(at % axis.dilation >= axis.length for at in starts)


@lru_cache(maxsize=1024)
def _adaptive_features(length: int, size: int) -> Features:
    if size < 1:
        words = {"negative output size" if size else "output size 0"}
        return width_features(length=length, output=size) | words
    window = geometry.ceil_div(length, size)
    return width_features(length=length, kernel=window, output=size) | _true({
        "axis of length 1": length == 1,
        "upsampling": size > length > 0,
        "uneven windows": length % size,
        "several windows": size > 1,
        "wide output": size >= 8,
        "kernel above 1": length > size,
    })  # fmt: skip


def _telling_size(case: Config) -> int:
    """A fill shows the same features at every size, from 64 cells up to where its values repeat."""
    cells, distinct = case.cells, inputs.distinct_wholes(case.dtype)
    return min(cells, 64) if cells <= distinct or distinct > 4096 else 2 * distinct


@lru_cache(maxsize=8192)
def _fill_features(fill: str, cells: int, dtype: str) -> Features:
    return _value_features(inputs.generate(fill, cells, dtype), dtype)


def _value_features(values: Array, dtype: str) -> Features:
    numbers = inputs.widened(values).tolist()
    limits = inputs.RANGES[dtype]
    finite = [value for value in numbers if math.isfinite(value)]
    ordinary = [
        v for v in finite if limits.smallest_normal <= abs(v) < limits.highest * 0.7 or v == 0
    ]
    found = _true({
        "negative values": any(value < 0 for value in numbers),
        "zeros": 0 in ordinary,
        "ties": len(set(ordinary)) < len(ordinary),
        "fractions": any(value % 1 for value in ordinary),
        "extreme values": any(abs(v) >= limits.highest * 0.7 or v == limits.lowest for v in finite),
        "subnormal values": any(0 < abs(value) < limits.smallest_normal for value in finite),
        "NaN": any(value != value for value in numbers),
        "infinity": math.inf in numbers or -math.inf in numbers,
        "+inf": math.inf in numbers,
        "lowest value": inputs.bottom(dtype) in numbers,
    })  # fmt: skip
    return found if found.isdisjoint(SPECIAL_VALUES) else found | {"special values"}
