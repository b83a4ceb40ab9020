"""The few steps that a model may have around a pool: a Pad, a second pool, and a Relu or Clip.

Optimisers merge such steps into the pool, and that is where they go wrong. A Pad of zeros before
a maximum is not the maximum's own padding: on [-1] the first gives 0, and the second gives -1.

A case still describes its pool. So `input_shape` is that of the padded tensor which the pool sees,
and the Pad makes the outer cells, which we call the border. With `"pad": [1, 1]` and the shape
[1, 1, 3], the model is fed the one inner cell [-1], and the pool sees [0, -1, 0]. The geometry and
the oracle of the pool therefore need to know nothing of the Pad.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.fields import Config
from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.result import Array

RELU = (0, math.inf)


def neighbour_fault(case: Config) -> str:
    """Why the case cannot have its neighbours, or "" if it can."""
    if (around := case.neighbours) is None:
        return ""
    if case.definition.inverts:
        return f"not a field of op {case.op!r}"
    if case.dtype not in inputs.FLOAT_DTYPES or not case.cells:
        return "they need a float input that is not empty"
    if case.return_indices or case.gradient or case.unbatched or case.clamp:
        return "they go with none of return_indices, gradient, unbatched and clamp"
    if not (around.pad or around.next_op or around.clip):
        return "expected a pad, a next_op or a clip"
    limits = inputs.RANGES[case.dtype]
    for value in around.pad_value, *around.clip:
        if not (limits.lowest <= value <= limits.highest or value in (math.inf, -math.inf)):
            return f"{value!r:.40} does not fit in {case.dtype}"
    if around.clip and (len(around.clip) != 2 or around.clip[0] > around.clip[1]):
        return f"clip: expected [low, high], got {list(around.clip)!r:.40}"
    return _pad_fault(case, around) or _next_pool_fault(case, around)


def _pad_fault(case: Config, around: Neighbours) -> str:
    if not around.pad:
        return "" if (around.pad_mode, around.pad_value) == ("constant", 0) else "pad is missing"
    if len(around.pad) != 2 * case.rank or min(around.pad) < 0 or not any(around.pad):
        return f"pad: expected {2 * case.rank} widths (all begins, then all ends), not all 0"
    if around.pad_value and around.pad_mode != "constant":
        return 'pad_value: it needs the pad_mode "constant"'
    for length, (begin, end) in zip(inner_shape(case)[2:], pad_widths(around), strict=True):
        if length < 1:
            return "pad: input_shape includes the border, and must leave one more cell on each axis"
        if around.pad_mode == "reflect" and max(begin, end) >= length:
            return "pad: a reflecting one must be narrower than what it pads"
    return ""


def _next_pool_fault(case: Config, around: Neighbours) -> str:
    sizes = around.next_kernel, around.next_stride, around.next_pads
    if not around.next_op:
        return "next_op is missing" if any(sizes) else ""
    if any(len(each) != case.rank for each in sizes):
        return "next_kernel, next_stride and next_pads each need one number an axis"
    if not geometry.has_axes(case):
        return "the first pool has no output for the next one"
    for length, kernel, stride, pad in zip(geometry.output_shape(case)[2:], *sizes, strict=True):
        if min(length, kernel, stride) < 1 or not 0 <= pad <= kernel // 2 or kernel > length:
            return "the next pool needs a kernel that fits, and pads of at most half of it"
    return ""


def pad_widths(around: Neighbours) -> list[tuple[int, int]]:
    """The begin and the end of the border, for each spatial axis."""
    rank = len(around.pad) // 2
    return list(zip(around.pad[:rank], around.pad[rank:], strict=True))


def inner_shape(case: Config) -> tuple[int, ...]:
    """The shape of what the model is fed: the pool's input without its border."""
    if not (case.neighbours and case.neighbours.pad):
        return case.input_shape
    sides = zip(case.input_shape[2:], pad_widths(case.neighbours), strict=True)
    return (*case.input_shape[:2], *(length - begin - end for length, (begin, end) in sides))


def inner_cells(around: Neighbours, values: Array) -> Array:
    inside = [slice(begin, -end or None) for begin, end in pad_widths(around)]
    return values[(..., *inside)]


def with_border(case: Config, values: Array) -> Array:
    """The pool's input, with the border as the Pad makes it from the inner cells."""
    around = case.neighbours
    # Triage also makes cases that it then discards, such as one of integers with a Pad of -inf.
    if not (around and around.pad) or neighbour_fault(case):
        return values
    widths = [(0, 0), (0, 0), *pad_widths(around)]
    options: dict[str, Any] = {"mode": around.pad_mode}
    if around.pad_mode == "constant":
        options["constant_values"] = inputs.cast([around.pad_value], case.dtype)[0]
    padded: Array = np.pad(inner_cells(around, values.reshape(case.input_shape)), widths, **options)
    return padded.reshape(values.shape)


def next_pool(around: Neighbours, input_shape: tuple[int, ...]) -> dict[str, Any]:
    """The fields of the second pool, as a case of its own. An average does not count its pads."""
    return {
        "op": around.next_op,
        "input_shape": input_shape,
        "kernel": around.next_kernel,
        "stride": around.next_stride,
        "pads": around.next_pads * 2,
    }


def final_shape(case: Config, pooled_shape: tuple[int, ...]) -> tuple[int, ...]:
    if not (case.neighbours and case.neighbours.next_op):
        return pooled_shape
    return geometry.output_shape(Config(**next_pool(case.neighbours, pooled_shape)))


def on_axes(around: Neighbours | None, axes: Sequence[int | None]) -> Neighbours | None:
    """For a case that keeps these of its spatial axes. None stands for a new axis of length 1."""
    if around is None:
        return None

    def chosen(sizes: tuple[int, ...], filler: int) -> tuple[int, ...]:
        return sizes and tuple(filler if axis is None else sizes[axis] for axis in axes)

    half = len(around.pad) // 2
    return around._replace(
        pad=chosen(around.pad[:half], 0) + chosen(around.pad[half:], 0),
        next_kernel=chosen(around.next_kernel, 1),
        next_stride=chosen(around.next_stride, 1),
        next_pads=chosen(around.next_pads, 0),
    )


def neighbour_features(around: Neighbours) -> list[str]:
    is_constant = around.pad_mode == "constant"
    candidates = {
        "neighbours": True,
        "Pad before": around.pad,
        "Pad of zeros": around.pad and is_constant and not around.pad_value,
        "Pad of another value": around.pad_value,
        "Pad of own cells": not is_constant,
        "lopsided Pad": around.pad[: len(around.pad) // 2] != around.pad[len(around.pad) // 2 :],
        "max after": around.next_op == "max",
        "avg after": around.next_op == "avg",
        "padded pool after": any(around.next_pads),
        "Relu after": around.clip == RELU,
        "Clip after": around.clip and around.clip != RELU,
    }
    return [name for name, holds in candidates.items() if holds]


def as_data(around: Neighbours) -> dict[str, Any]:
    """Strict JSON, without the fields that are at their defaults."""
    data: dict[str, Any] = {}
    for name, value in around._asdict().items():
        if value == Neighbours._field_defaults[name]:
            continue
        if isinstance(value, tuple):
            data[name] = [inputs.json_number(number) for number in value]
        else:
            data[name] = value if isinstance(value, str) else inputs.json_number(value)
    return data


def in_words(around: Neighbours) -> str:
    """Such as "x includes the cells that a Pad of 0 adds: 1 before and 0 after  then Relu"."""
    parts = []
    if around.pad:
        kind = (
            f"of {around.pad_value:g}" if around.pad_mode == "constant" else f"({around.pad_mode})"
        )
        widths = ", ".join(f"{begin} before and {end} after" for begin, end in pad_widths(around))
        parts.append(f"x includes the cells that a Pad {kind} adds: {widths}")
    if around.next_op:
        kernel, stride = ("x".join(map(str, n)) for n in (around.next_kernel, around.next_stride))
        pads = f" pads {list(around.next_pads * 2)}" if any(around.next_pads) else ""
        parts.append(f"then {around.next_op} kernel {kernel} stride {stride}{pads}")
    if around.clip:
        low, high = around.clip
        parts.append("then Relu" if around.clip == RELU else f"then Clip [{low:g}, {high:g}]")
    return "  ".join(parts)
