"""Changed rules for the values, indices and gradients of a maximum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.geometry import Axis, coordinates
from poolcheck.oracles.avg import Average
from poolcheck.oracles.lp import LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.quantized import QuantizedMax
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.reference import Backward
from poolcheck.oracles.rules.rule import Rule, amending, before_judging, under
from poolcheck.result import Array

_MAXIMA = (Max, LpInfinity, QuantizedMax)


def _raise_to(reference: Max, floor: Array | float) -> None:
    if isinstance(reference, QuantizedMax):
        reference.choose(np.maximum(reference.winners, floor))
    else:
        reference.values = np.maximum(reference.values, floor)


def _starts_from(start: Callable[[str], float]) -> Callable[[Reading], Reading]:
    def amend(reference: Max) -> None:
        floor = start(reference.case.dtype)
        reference.indices = np.where(reference.winners <= floor, -1, reference.indices)
        _raise_to(reference, floor)

    return amending(amend)


def _lowest_float32(dtype: str) -> float:
    return inputs.RANGES["float32" if dtype == "float64" else dtype].lowest


def _starts_from_finite(reference: Max) -> None:
    """Any one number may stand in for every maximum below it."""

    def adjust(got: Array) -> None:
        raised = got[(got > reference.values) & ~reference.empty]
        if raised.size and raised.max() < 0 and raised.max() not in reference.x:
            reference.values = np.maximum(reference.values, raised.max())

    before_judging(reference, adjust)


def _zero_padding(reference: Max) -> None:
    clipped = reference.sums(reference.x)[2] < math.prod(reference.case.kernel or (0,))
    _raise_to(reference, np.where(clipped, 0, reference.winners))


def _forgets_at_nan(reference: Max) -> None:
    values = reference.values = reference.values.copy()
    for at in map(tuple, np.argwhere(values != values)):
        taps = reference.x[at[:2]][np.ix_(*reference.window(at[2:]))].ravel().tolist()
        values[at] = reduce(lambda best, tap: best if best > tap else tap, taps)


def _indices(change: Callable[[Max], Array]) -> Callable[[Reading], Reading]:
    def amend(reference: Max) -> None:
        if reference.case.cells:
            reference.indices = np.where(reference.empty, -1, change(reference))

    return amending(amend)


def _plane_starts(x: Array) -> Array:
    return np.arange(0, x.size, x[0, 0].size).reshape(x.shape[:2] + (1,) * (x.ndim - 2))


def _whole_tensor(reference: Max) -> None:
    if reference.case.cells:
        reference.indices = reference.indices + _plane_starts(reference.x)


def _chosen_cells(reference: Max) -> tuple[Array, ...]:
    """Another changed rule may have numbered them past the plane already."""
    return coordinates(reference.indices % reference.x[0, 0].size, reference.x.shape[2:])


def _column_major(reference: Max) -> Array:
    spatial = reference.x.shape[2:]
    return np.asarray(np.ravel_multi_index(_chosen_cells(reference), spatial, order="F"))


def _padded_indices(reading: Reading) -> Reading:
    def change(reference: Max) -> Array:
        cells = _chosen_cells(reference)
        found = np.zeros_like(reference.indices)
        for cell, axis in zip(cells, reading.axes, strict=False):
            found = found * (axis.length + axis.begin + axis.end) + cell + axis.begin
        return found

    return _indices(change)(reading) if reading.axes else reading


def _last_shares(reference: Average) -> Array:
    gradient: Array = np.zeros(reference.x.shape)
    shares: Array = reference.upstream / reference.divisors
    for at in np.ndindex(reference.shape[2:]):
        cells: Any = (..., *(slice(r.start, r.stop, r.step) for r in reference.window(at)))
        window: Any = (..., *(slice(n, n + 1) for n in at))
        gradient[cells] = shares[window]
    return gradient


def _overwrites(reference: Max | Average) -> None:
    if isinstance(reference, Average):
        reference.backward = Backward(_last_shares(reference), reference.backward.bound)
    elif reference.case.cells:
        planes = reference.x.reshape(*reference.shape[:2], -1)
        cells = np.zeros((*planes.shape[:2], planes.shape[2] + 1))
        chosen = reference.indices.reshape(*planes.shape[:2], -1)
        np.put_along_axis(
            cells, chosen % cells.shape[2], reference.upstream.reshape(chosen.shape), 2
        )
        gradient = cells[..., :-1].reshape(reference.x.shape)
        reference.backward = Backward(gradient, reference.backward.bound)


def _follows_minus_one(reference: Max) -> None:
    x = reference.x
    if x.size:
        values, indices = reference.maxima(np.where(x != x, -np.inf, x))
        floor = max(inputs.RANGES[reference.case.dtype].lowest, inputs.RANGES["float32"].lowest)
        reference.writes_out_of_bounds = bool((values <= floor).any())
        cells = _plane_starts(x) + np.where(values <= floor, -1, indices) + 1
        shares = reference.upstream
        gradient = np.bincount(cells.ravel(), shares.ravel(), x.size + 1)[1:].reshape(x.shape)
        slack = np.maximum(
            reference.backward.bound, gradient * 8 * inputs.RANGES[reference.case.dtype].roundoff
        )
        reference.backward = Backward(gradient, slack)


def _index_unset(reference: Max) -> None:
    start = max(inputs.RANGES[reference.case.dtype].lowest, inputs.RANGES["float32"].lowest)
    unset = ~(reference.winners > start)
    reference.indices = np.where(unset, 0, reference.indices)


def _follow_indices(reference: Max) -> None:
    """Each gradient goes where its index points in memory, be that in another plane."""
    x = reference.x
    place = np.arange(x.size).reshape(x.shape)
    if reference.case.layout == "channels_last" and x.ndim > 3:
        place = np.moveaxis(place.reshape(np.moveaxis(x, 1, -1).shape), -1, 1)
        step = x.shape[1]
    else:
        step = 1
    first = place.min(tuple(range(2, x.ndim)), keepdims=True)
    cells = (first + reference.indices * step).clip(0, x.size)
    shares = reference.upstream
    gradient = np.bincount(cells.ravel(), shares.ravel(), x.size + 1)[place]
    slack = gradient * 8 * inputs.RANGES[reference.case.dtype].roundoff
    reference.backward = Backward(gradient, np.maximum(reference.backward.bound, slack))


def _first_taps(axes: Sequence[Axis]) -> Array:
    """The index of each window's first tap at or after cell 0, be that inside the input or not."""
    index = np.zeros((), np.int64)
    for axis in axes:
        starts = np.arange(axis.size) * axis.stride - axis.begin
        first = np.where(starts < 0, starts % axis.dilation, starts)
        index = index[..., None] * axis.length + first
    return index


def _keeps_first_index(
    where: Callable[[Max], Array], rank: int | None = None
) -> Callable[[Reading], Reading]:
    """With a `rank`, the index leaves out the first axis of a pool of that many."""

    def change(reading: Reading) -> Reading:
        def amend(reference: Max) -> None:
            if (kept := where(reference)).any():
                first = _first_taps(reading.axes[bool(rank) :])
                reference.indices = np.where(kept, first, reference.indices)
                reference.writes_out_of_bounds = bool(reference.empty.any())
                if reference.case.gradient:
                    _follow_indices(reference)

        applies = reading.axes and rank in (None, reading.case.rank)
        return reading.amended(amend) if applies else reading

    return change


RULES = {
    "starts-from-lowest": Rule(
        "it starts from, or pads with, the lowest finite float",
        (Max, LpInfinity),
        _starts_from(lambda dtype: inputs.RANGES[dtype].lowest),
        patchy=True,
        one_with="starts-from-lowest-float32",
    ),
    "starts-from-lowest-float32": Rule(
        "it starts from the lowest finite float32", (Max, LpInfinity), _starts_from(_lowest_float32)
    ),
    "starts-from-zero": Rule("it starts from zero", _MAXIMA, _starts_from(lambda dtype: 0)),
    "starts-from-minus-127": Rule(
        "an int8 maximum starts from -127",
        _MAXIMA,
        lambda r: _starts_from(lambda _: -127)(r) if r.case.dtype == "int8" else r,
        patchy=True,
    ),
    "pads-with-zero": Rule(
        "padding takes part in the maximum, as zeros", _MAXIMA, amending(_zero_padding)
    ),
    "starts-from-finite": Rule(
        "the maximum starts from a finite number, and is never below it",
        (Max,),
        amending(_starts_from_finite),
        ("value",),
        is_loose=True,
        patchy=True,
    ),
    "forgets-at-nan": Rule(
        "the tap after a NaN replaces it, as in x86's max instruction",
        (Max,),
        amending(_forgets_at_nan),
        ("value",),
    ),
    "whole-tensor-indices": Rule(
        "indices count through the whole tensor, not the plane",
        _MAXIMA,
        amending(_whole_tensor),
        ("index",),
    ),
    "column-major-indices": Rule(
        "indices are column-major", _MAXIMA, _indices(_column_major), ("index",)
    ),
    "padded-indices": Rule("indices count the padding", _MAXIMA, _padded_indices, ("index",)),
    "empty-window-points-outside": Rule(
        "an empty window's index is that of a tap outside the input, and its gradient goes there",
        _MAXIMA,
        _keeps_first_index(lambda reference: reference.empty),
        ("index", "gradient"),
        strays=True,
    ),
    "unset-index-lacks-depth": Rule(
        "where no cell is above the start value, the index leaves out the depth",
        _MAXIMA,
        _keeps_first_index(lambda r: r.winners <= inputs.bottom(r.case.dtype), rank=3),
        ("index", "gradient"),
        patchy=True,
    ),
    "index-left-at-start": Rule(
        "where no cell is above the start value, the index is left at 0",
        _MAXIMA,
        amending(_index_unset),
        ("index", "gradient"),
        patchy=True,
    ),
    "gradient-follows-minus-one": Rule(
        "a window that chose no cell has index -1, and its gradient is written to the cell before "
        "the plane",
        (Max,),
        amending(_follows_minus_one),
        ("gradient",),
        strays=True,
        one_with="starts-from-lowest-float32",
    ),
    "shares-ties": Rule(
        "equal maxima share the gradient equally",
        (Max, LpInfinity),
        under(tied_gradient="shared"),
        ("gradient",),
        convention={"tied_gradient": "shared"},
    ),
    "splits-ties": Rule(
        "equal maxima divide the gradient among them",
        (Max, LpInfinity),
        under(tied_gradient="split"),
        ("gradient",),
        is_loose=True,
        convention={"tied_gradient": "split"},
    ),
    "gradient-overwrites": Rule(
        "a cell keeps only the last window's gradient",
        (Max, Average),
        lambda reading: reading.amended(_overwrites) if reading.case.gradient else reading,
        ("gradient",),
    ),
}
