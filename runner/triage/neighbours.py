"""Neighbours of a failing case. What all the failing ones share is what the fault needs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.fields import Quantization
from poolcheck.cases.neighbours import on_axes
from poolcheck.features.names import NON_DEFAULTS
from poolcheck.features.of_case import Features, features
from poolcheck.features.widths import HUGE
from poolcheck.ops import Variant
from poolcheck.runner.triage.moves import refilled, retyped, with_item
from poolcheck.suites.axes import Given, Mode, Numbers, axes_by_class
from poolcheck.windows import PER_AXIS


def other_geometries(case: Case) -> list[Case]:
    """The case with another small axis in place of one of its own, and no new feature."""
    if case.input is None or case.cells > 300 or not geometry.has_axes(case):
        return []
    if HUGE in features(case):  # A step more would need an input as long as that.
        return []
    non_defaults = features(case) & NON_DEFAULTS
    per_axis = [_along(case, axis, non_defaults) for axis in range(case.rank)]
    mixed = (probe for turn in itertools.zip_longest(*per_axis) for probe in turn if probe)
    found = [_filled(probe, case, turn) for turn, probe in enumerate(itertools.islice(mixed, 120))]
    return [
        probe for probe in dict.fromkeys(found) if features(probe) & NON_DEFAULTS <= non_defaults
    ]


def other_padding_modes(case: Case) -> list[Case]:
    """The very same windows, asked for by another `auto_pad`.

    A kernel may offer only SAME and VALID, so that shrinking cannot take the mode away. If the
    other mode fails too, the fault needs neither.
    """
    if case.auto_pad == "NOTSET" or not geometry.has_axes(case):
        return []
    others = (case.replace(auto_pad=mode) for mode in ("VALID", "SAME_UPPER", "SAME_LOWER"))
    return [
        other
        for other in others
        if other != case
        and geometry.has_axes(other)
        and geometry.axes(other) == geometry.axes(case)
    ]


def _along(case: Case, axis: int, non_defaults: Features) -> Iterator[Case]:
    """The case with other small numbers on one axis."""
    along = _sliding_along if case.is_sliding else _any_along
    return along(case, axis, non_defaults)


def _any_along(case: Case, axis: int, non_defaults: Features) -> Iterator[Case]:
    names = [name for name, plain in case.windows.PER_AXIS.items() if isinstance(plain, int)]
    for length, *numbers in itertools.product(range(1, 8), *[range(1, 7)] * len(names)):
        pairs = zip(names, numbers, strict=True)
        fields = {name: with_item(getattr(case, name), axis, number) for name, number in pairs}
        probe = case.replace(input_shape=with_item(case.input_shape, 2 + axis, length), **fields)
        if probe.windows.features & NON_DEFAULTS <= non_defaults:
            yield probe


def _sliding_along(case: Case, axis: int, non_defaults: Features) -> Iterator[Case]:
    own = list(geometry.given_axes(case))[axis]
    for position, step in itertools.product(range(4), (1, 2)):
        grown = with_item(own, position, own[position] + step)
        longer = geometry.Axis(*grown).span - geometry.Axis(*own).span
        yield _with_axis(case, axis, with_item(grown, 0, grown[0] + longer))
    mode = Mode(case.auto_pad, case.ceil_mode)
    for other in dict.fromkeys(
        [Mode(), Mode(ceil_mode=case.ceil_mode), mode] if case.rank == 1 else [mode]
    ):
        groups = [
            axes for key, axes in axes_by_class(other, Numbers()).items() if key <= non_defaults
        ]
        base = case.replace(auto_pad=other.auto_pad, ceil_mode=other.ceil_mode)
        for axes in groups:
            wanted = 16 if axes is groups[-1] and other == mode else 4
            for given in *axes[: wanted // 2], *axes[wanted // 2 :: len(axes) * 2 // wanted + 1]:
                yield _with_axis(base, axis, given)


def _with_axis(case: Case, axis: int, given: Given) -> Case:
    length, kernel, stride, dilation, begin, end = given
    return case.replace(
        input_shape=with_item(case.input_shape, 2 + axis, length),
        kernel=with_item(case.kernel, axis, kernel),
        stride=with_item(case.stride, axis, stride),
        dilation=with_item(case.dilation, axis, dilation),
        pads=with_item(with_item(case.pads, axis, begin), case.rank + axis, end),
    )


def _filled(probe: Case, witness: Case, turn: int = 0) -> Case:
    """The witness's values, repeated to fill the probe, with the small whole ones kept distinct."""
    values = np.resize(inputs.widened(witness.values()), probe.cells)
    if "ties" not in features(witness) and witness.cells:
        with np.errstate(invalid="ignore"):
            small = (values % 1 == 0) & (np.abs(values.astype(float)) < 1000)
        step = np.abs(values[small]).max(initial=0) * (np.arange(probe.cells) // witness.cells)
        values = np.where(small, values + np.sign(values) * step, values)
    if turn % 2:
        values = values[inputs.generate("positive", probe.cells, "int64") - 1]
    return probe.replace(input=inputs.numbers(inputs.cast(values, probe.dtype)))


def other_options(case: Case, variants: list[Variant]) -> Iterator[Case]:
    """The case with one thing changed that shrinking only ever takes away."""
    for dtype in case.definition.dtypes(bool(case.quantization)):
        yield retyped(dtype, case)
    if "lowest value" in features(case) and case.is_max and case.input and not case.gradient:
        dtypes = () if case.quantization else ("float32", "int32", "uint8")
        yield from (_with_same_order(case, dtype) for dtype in dtypes)
    is_modest = HUGE not in features(case)
    floats = case.dtype in inputs.FLOAT_DTYPES
    for fill in inputs.PLAIN_FILLS + inputs.FLOAT_FILLS * floats:
        yield refilled(fill, case)
    batch, channels, *lengths = case.input_shape
    if not case.unbatched:
        yield case.replace(input_shape=(channels, batch, *lengths))
    if case.input and case.cells <= 300:
        for planes in (1, channels + 1), (1, 2 * channels), (1, 16):
            yield _filled(case.replace(input_shape=(*planes, *lengths)), case)
        if case.is_sliding and case.rank > 1 and geometry.has_axes(case) and is_modest:
            yield from _without_ones(case)
    yield from (case.replace(layout=layout) for layout in inputs.ALL_LAYOUTS)
    if case.gradient:
        yield from (case.replace(gradient_layout=layout) for layout in inputs.ALL_LAYOUTS)
    yield case.replace(gradient=floats and case.definition.has_gradient)
    for name, values in case.definition.options.items():
        yield from (case.replace(**{name: value}) for value in dict.fromkeys(values))
    if case.rank < 3:
        for position in 0, case.rank:
            yield _with_new_axis(case, position, case.rank + 1)
        yield _with_new_axis(case, 0, 3)
    yield from other_ops(case, variants)


def other_ops(case: Case, variants: list[Variant]) -> Iterator[Case]:
    for variant in variants:
        yield from _as_variant(case, variant)


def _as_variant(case: Case, variant: Variant) -> Iterator[Case]:
    """Ops often share code, and then its faults."""
    blank = Case(variant.op, case.input_shape)
    op, own = blank.definition, case.definition
    if variant == case.variant or (op.windows != own.windows and op.family != own.family):
        return
    fields = {name: getattr(blank, name) for name in own.fields if name not in op.fields}
    fields |= {name: values[0] for name, values in op.options.items() if name not in own.fields}
    if op.windows != own.windows:
        fields |= op.window_kind.fields_giving(case.input_shape[2:], (1,) * case.rank)
    quantization = (
        (case.quantization or Quantization(1.0, 0, 1.0, 0)) if variant.quantized else None
    )
    other = case.replace(op=op.name, quantization=quantization, **fields)
    other = other.replace(gradient=case.gradient and op.has_gradient)
    if case.dtype not in (dtypes := op.dtypes(variant.quantized)):
        other = retyped(dtypes[-1] if variant.quantized else dtypes[0], other)
    if features(other).isdisjoint(op.never_drawn):
        yield other


def _with_same_order(case: Case, dtype: str) -> Case:
    """-inf is to a float what the lowest value is to an integer."""
    ranks = np.unique(inputs.widened(case.values()).ravel(), return_inverse=True)[1]
    values = np.where(ranks == 0, inputs.bottom(dtype), ranks.clip(max=127))
    return case.replace(dtype=dtype, input=inputs.numbers(inputs.cast(values, dtype)))


def _without_ones(case: Case) -> Iterator[Case]:
    """A kernel or stride of 1 on several axes outlasts any change to a single axis."""
    wider = strided = case
    for axis, given in enumerate(geometry.given_axes(case)):
        length, kernel, stride, dilation, begin, end = given
        if kernel == 1:
            wider = _with_axis(wider, axis, (length + dilation, 2, stride, dilation, begin, end))
        if stride == 1:
            longer = length + max(0, length + begin + end - geometry.Axis(*given).span)
            strided = _with_axis(strided, axis, (longer, kernel, 2, dilation, begin, end))
    yield from (_filled(probe, case) for probe in (wider, strided))


def _with_new_axis(case: Case, position: int, rank: int) -> Case:
    def grown(sizes: tuple[Any, ...], filler: float) -> tuple[Any, ...]:
        return sizes and (*sizes[:position], *(filler,) * (rank - case.rank), *sizes[position:])

    axes = [*range(position), *[None] * (rank - case.rank), *range(position, case.rank)]
    return case.replace(
        neighbours=on_axes(case.neighbours, axes),
        input_shape=case.input_shape[:2] + grown(case.input_shape[2:], 1),
        pads=grown(case.pads[: case.rank], 0) + grown(case.pads[case.rank :], 0),
        **{name: grown(getattr(case, name), plain) for name, plain in PER_AXIS.items()},
    )
