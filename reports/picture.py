"""The failing window on its input, with the expected and the actual output, as grids to draw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from poolcheck import geometry, inputs, notation
from poolcheck.dialect import Dialect
from poolcheck.oracles.reading import reference_for
from poolcheck.report import Finding
from poolcheck.result import Array
from poolcheck.validity import invalidity

_SIDE = 10


class Cell(NamedTuple):
    text: str
    look: str = ""


class Grid(NamedTuple):
    title: str
    rows: list[list[Cell]]


def grids(finding: Finding, dialect: Dialect) -> list[Grid]:
    case = finding.case
    if not 0 < case.cells <= inputs.WRITTEN_OUT_CELLS:
        return []
    if invalidity(case, dialect) or case.op == "max_unpool":
        return [_grid("input", case.values(), (0,) * (case.rank + 2))]
    reference, element = reference_for(case, dialect), finding.element
    # With no one wrong element, the last window is the likeliest to be of interest.
    output = (0, 0, *(side - 1 for side in reference.shape[2:]))
    if element and finding.kind != "gradient" and all(map(int.__lt__, element, reference.shape)):
        output = tuple(element)
    if element and finding.kind == "gradient":
        found = [_grid("input", case.values(), element)]
    else:
        window = reference.window(output[2:])
        if case.is_sliding:
            axes = geometry.axes(case, dialect)
            starts = [
                at * axis.stride - axis.begin for at, axis in zip(output[2:], axes, strict=True)
            ]
            window = [
                range(s, s + axis.span, axis.dilation) for s, axis in zip(starts, axes, strict=True)
            ]
        found = [_input_grid(case.values(), output[:2], window)]
    if picture := finding.picture:
        part = {"index": "indices", "gradient": "gradient"}.get(finding.kind, "output")
        dtype = "int64" if finding.kind == "index" else case.dtype
        want, got = (
            inputs.cast([float(v) if isinstance(v, str) else v for v in flat], dtype).reshape(shape)
            for flat, shape in (
                (picture.want, picture.want_shape),
                (picture.got, picture.got_shape),
            )
        )
        at = element or output
        found.append(_grid(f"expected {part}", want, at, "right" if element else ""))
        found.append(_grid(f"actual {part}", got, at, "wrong" if element else ""))
    return found


def _span(low: int, high: int, focus: int) -> range:
    start = max(low, min(focus - _SIDE // 2, high - _SIDE))
    return range(start, min(high, start + _SIDE))


def _rows(spans: Sequence[range], cell: Callable[[tuple[int, ...]], Cell]) -> list[list[Cell]]:
    """A volume is drawn slice below slice, with an empty row between them."""
    *outer, columns = spans
    rows: list[list[Cell]] = []
    for position in np.ndindex(*map(len, outer)):
        start = tuple(span[at] for span, at in zip(outer, position, strict=True))
        if len(outer) == 2 and position[0] and not position[1]:
            rows.append([])
        rows.append([cell((*start, column)) for column in columns])
    return rows[: 3 * _SIDE]


def _title(title: str, array: Array, plane: Sequence[int]) -> str:
    return title + f", plane {list(plane)}" * (array.shape[:2] != (1, 1))


def _grid(title: str, array: Array, at: Sequence[int], look: str = "") -> Grid:
    if array.ndim != len(at) or not all(map(int.__lt__, at[:2], array.shape)) or not array.size:
        return Grid(f"{title}: shape {list(array.shape)}", [])
    plane, focus = array[tuple(at[:2])], tuple(at[2:])
    spans = [_span(0, side, centre) for side, centre in zip(plane.shape, focus, strict=True)]
    rows = _rows(spans, lambda p: Cell(notation.number(plane[p]), look * (p == focus)))
    return Grid(_title(title, array, at[:2]), rows)


def _input_grid(x: Array, plane: tuple[int, ...], window: list[range]) -> Grid:
    def cell(position: tuple[int, ...]) -> Cell:
        inside = all(0 <= at < side for at, side in zip(position, x.shape[2:], strict=True))
        tap = "tap" * all(at in taps for at, taps in zip(position, window, strict=True))
        return Cell(notation.number(x[plane + position]), tap) if inside else Cell("", f"pad {tap}")

    spans = [
        _span(min(0, taps.start), max(side, taps.stop), (taps.start + taps.stop) // 2)
        for side, taps in zip(x.shape[2:], window, strict=True)
    ]
    return Grid(_title("input and window", x, plane), _rows(spans, cell))
