"""The cases that stand for one pooling node."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.models.readers.excerpts import with_graph
from poolcheck.models.readers.pools import Excerpt, Padding
from poolcheck.result import Array

_MOST_LISTED = 20_000  # Cells of an input whose values are chosen one by one.
_LARGEST_LISTED = 2**17  # Of one plane of it.
_FEW_WINDOWS = 256
_VECTOR = 16  # Channel counts that agree modulo this take the same vector paths.


class Probe(NamedTuple):
    case: Case
    excerpt: Excerpt | None = None
    is_padded: bool = False  # Whether the model's own Pad makes the border of its input.
    fits_output: bool = False  # Whether its values are all ones that the output's scale can hold.
    drops_unit_axes: bool = False  # As the node's.

    def plain(self) -> Case:
        if not (self.is_padded or self.fits_output):
            return self.case
        case = thinned(self.case, _MOST_LISTED)
        values = _within_output(case) if self.fits_output else case.values()
        if self.is_padded and self.excerpt and self.excerpt.padding:
            values = _with_border(case, values, self.excerpt.padding)
        return case.replace(input=inputs.numbers(values), fill="distinct")

    def asked(self) -> Case:
        case = self.plain()
        return with_graph(case, self.excerpt, self.is_padded) if self.excerpt else case

    def smallest(self) -> Probe:
        """One plane, with whole strides cut out of each axis: its edges stay as they are."""
        case, excerpt = self.case, self.excerpt
        if not case.is_sliding:
            return self._replace(case=thinned(case, 0))
        pads = excerpt.padding.pads if excerpt and excerpt.padding else (0, 0) * case.rank
        cuts = [
            max(0, axis.length - axis.span - 2 * max(0, *pads[n :: case.rank]) - 1) // axis.stride
            for n, axis in enumerate(geometry.axes(case))
        ]
        sides = [
            n - cut * s for n, cut, s in zip(case.input_shape[2:], cuts, case.stride, strict=True)
        ]
        if excerpt:
            stated = (n and n - cut for n, cut in zip(excerpt.stated, cuts, strict=False))
            excerpt = replace(excerpt, stated=tuple(stated))
        return self._replace(case=case.replace(input_shape=(1, 1, *sides)), excerpt=excerpt)


def probes(node: Probe) -> Iterator[Probe]:
    case, excerpt = node.case, node.excerpt
    if case.p is not None:  # Where no absolute value is taken, negative cells leave it open.
        yield node._replace(case=case.replace(fill="fractions"))
    yield node
    # In a few windows, mixed signs may by chance hide a padded 0 or a wrong divisor.
    telling = case.replace(fill="negative" if case.is_max else "positive")
    if math.prod(geometry.output_shape(case)) < _FEW_WINDOWS and case.p is None:
        yield node._replace(case=thinned(telling, _MOST_LISTED))
    if case.clamp:  # A kernel that ignores the clamp shows only on values beyond either end.
        fills = (
            ("positive", "negative")
            if case.dtype.startswith("float")
            else ("scattered", "extremes")
        )
        yield from (node._replace(case=thinned(case.replace(fill=n), _MOST_LISTED)) for n in fills)
    listed = node if math.prod(case.input_shape[2:]) <= _LARGEST_LISTED else node.smallest()
    if case.quantization and case.quantization[:2] != case.quantization[2:]:
        yield listed._replace(fits_output=True)
    if excerpt and excerpt.padding and _can_remake(case, excerpt.padding):
        fill = "positive" if excerpt.never_negative else telling.fill
        yield listed._replace(case=listed.case.replace(fill=fill), is_padded=True)


def thinned(case: Case, most_cells: int) -> Case:
    """With fewer samples and channels if it has more cells than that, but with the same plane."""
    _, channels, *sides = case.input_shape
    if case.cells <= most_cells:
        return case
    choices = channels, min(channels, _VECTOR + channels % _VECTOR), min(channels, 2)
    fitting = next((n for n in choices if n * math.prod(sides) <= most_cells), 1)
    return case.replace(input_shape=(1, fitting, *sides))


def in_floats(node: Probe) -> Probe:
    """The pool between a DequantizeLinear and a QuantizeLinear, without them."""
    case = node.case.replace(dtype="float32", quantization=None, clamp=None)
    return node._replace(case=case, excerpt=node.excerpt and replace(node.excerpt, output_dtype=""))


def _within_output(case: Case) -> Array:
    """Real activations fit the output's scale. Others saturate it, which hides any fault."""
    assert case.quantization
    scale, zero, output_scale, output_zero = case.quantization
    limits = inputs.RANGES[case.dtype]
    ends = (np.array(limits[:2]) - output_zero) * output_scale / scale + zero
    low, high = np.clip(ends, *limits[:2])
    shares = inputs.generate("fractions", case.cells, "float64") - 0.5
    return inputs.cast(np.rint(low + shares * (high - low)), case.dtype).reshape(case.input_shape)


def _can_remake(case: Case, padding: Padding) -> bool:
    sides = enumerate(case.input_shape[2:])
    has_inside = all(n > sum(max(0, pad) for pad in padding.pads[a :: case.rank]) for a, n in sides)
    return has_inside and max(padding.pads) > 0 and not (case.quantization and padding.value)


def _with_border(case: Case, values: Array, padding: Padding) -> Array:
    pads = [max(0, pad) for pad in padding.pads]
    widths = [(0, 0), (0, 0), *zip(pads[: case.rank], pads[case.rank :], strict=True)]
    inside = values[tuple(slice(begin, -end or None) for begin, end in widths)]
    value = case.quantization.zero_point if case.quantization else padding.value
    return padded(inside, padding._replace(pads=tuple(pads), value=value))


def padded(values: Array, padding: Padding) -> Array:
    rank = values.ndim - 2
    pairs = [(0, 0), (0, 0), *zip(padding.pads[:rank], padding.pads[rank:], strict=True)]
    kept = values[tuple(slice(max(0, -begin), min(0, end) or None) for begin, end in pairs)]
    constant = {"constant_values": padding.value} if padding.mode == "constant" else {}
    result: Array = np.pad(kept, np.maximum(pairs, 0), padding.mode, **constant)  # type: ignore[call-overload]
    return result
