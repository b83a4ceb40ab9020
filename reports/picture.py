"""A finding's input, its window, and the right and the wrong answer, as grids to draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from poolcheck.adapters.indices import as_own
from poolcheck.arrays import inputs
from poolcheck.cases.geometry import coordinates
from poolcheck.findings import notation
from poolcheck.findings.notation import is_inside
from poolcheck.oracles.reference import Reference
from poolcheck.oracles.unpool import Unpool
from poolcheck.reports.witness import Witness
from poolcheck.result import Array

Position: TypeAlias = tuple[int, ...]
_SIDE, _SLICES = 9, 3
LEGEND = {
    "tap": "in the window",
    "feeds": "feeds the cell that differs",
    "pad": "padding or overhang",
    "right": "should be",
    "wrong": "wrong",
    "differs": "differs, and both are allowed",
    "focus": "the first cell that differs",
}


class Cell(NamedTuple):
    text: str
    look: str = ""  # Keys of the legend.


class Slice(NamedTuple):
    depth: int | None
    columns: range
    rows: list[tuple[int | None, list[Cell]]]


class Grid(NamedTuple):
    title: str
    remark: str
    slices: list[Slice]


def legend(drawn: Sequence[Grid]) -> dict[str, str]:
    rows = (row for grid in drawn for part in grid.slices for _, row in part.rows)
    looks = {look for row in rows for cell in row for look in cell.look.split()}
    return {look: words for look, words in LEGEND.items() if look in looks}


def grids(witness: Witness) -> list[Grid]:
    case, reference, element = witness.case, witness.reference, witness.element
    if not case.cells or case.lazy_input:
        return []
    if reference is None or not math.prod(reference.shape):
        return [_grid("input", case.values(), (0,) * (case.rank + 2))]
    # With no one wrong element, the last window is the likeliest to be of interest.
    focus = element or (0, 0, *(side - 1 for side in reference.shape[2:]))
    if isinstance(reference, Unpool) and witness.finding.kind == "gradient" and element:
        cell = (*element[:2], *coordinates(int(reference.chosen[element]), reference.shape[2:]))
        upstream = _grid(
            "upstream gradient", reference.upstream, cell, lambda at: _looks(feeds=at == cell)
        )
        given = [*_unpooled(witness, reference, cell), upstream]
    elif isinstance(reference, Unpool):
        given = _unpooled(witness, reference, focus)
    elif case.neighbours and case.neighbours.next_op:  # Its output has no one window in the input.
        given = [_grid("input", case.values(), (*focus[:2], *[0] * case.rank))]
    elif witness.finding.kind == "gradient" and element:
        given = _feeding(reference, element)
    else:
        given = _window(witness, reference, focus)
    return given + _answers(witness, focus)


def _looks(**holds: object) -> str:
    return " ".join(look for look, is_so in holds.items() if is_so)


def _window(witness: Witness, reference: Reference, output: Position) -> list[Grid]:
    assert witness.reading
    window = reference.window(output[2:])
    if axes := witness.reading.axes:
        starts = [at * axis.stride - axis.begin for at, axis in zip(output[2:], axes, strict=True)]
        window = [range(s, s + a.span, a.dilation) for s, a in zip(starts, axes, strict=True)]
    x, marked = witness.case.values(), witness.element is not None

    def look(at: Position) -> str:
        return _looks(tap=marked and all(i in taps for i, taps in zip(at[2:], window, strict=True)))

    sides = list(zip(x.shape[2:], window, strict=True))
    extents = [range(min(0, taps.start), max(side, taps.stop)) for side, taps in sides]
    focus = (*output[:2], *((taps.start + taps.stop - 1) // 2 for taps in window))
    if not marked:
        pads = [range(-axis.begin, axis.length + axis.end) for axis in axes]
        return [_grid("input", x, focus, look, pads or None)]
    found = [_grid(f"input, and the window of {list(output[2:])}", x, focus, look, extents)]
    if witness.finding.kind == "index":
        numbering = witness.adapter.numbering(witness.case)
        if numbering is None:
            numbering = np.broadcast_to(np.arange(x[0, 0].size).reshape(x.shape[2:]), x.shape)
        found.append(_grid("each cell's index", numbering, focus, look, extents))
    return found


def _feeding(reference: Reference, cell: Position) -> list[Grid]:
    """The windows that hold a cell are those from which its gradient comes."""
    outputs, reads = [], []
    for table, at in zip(reference.tables, cell[2:], strict=True):
        first, stop, step = table.T[:3]
        holding = np.flatnonzero((first <= at) & (at < stop) & ((at - first) % step == 0))
        outputs.append(set(holding.tolist()))
        reads.append([range(*table[window, :3]) for window in holding])

    def in_input(at: Position) -> str:
        read = all(any(i in taps for taps in own) for i, own in zip(at[2:], reads, strict=True))
        return _looks(tap=read, focus=at == cell)

    def in_output(at: Position) -> str:
        return _looks(feeds=all(i in own for i, own in zip(at[2:], outputs, strict=True)))

    fed = all(outputs)
    title = (
        f"the windows that hold {list(cell[2:])}" if fed else f"no window holds {list(cell[2:])}"
    )
    focus = (*cell[:2], *(min(own, default=0) for own in outputs))
    return [
        _grid(f"input{', and' if fed else ':'} {title}", reference.case.values(), cell, in_input),
        _grid("upstream gradient", reference.upstream, focus, in_output),
    ]


def _unpooled(witness: Witness, reference: Unpool, cell: Position) -> list[Grid]:
    chosen, numbering = reference.chosen, witness.adapter.numbering(witness.case)
    names_it = chosen[cell[:2]] == np.ravel_multi_index(cell[2:], reference.shape[2:])
    focus = (*cell[:2], *coordinates(int(names_it.argmax()), names_it.shape))

    def look(at: Position) -> str:
        return _looks(feeds=witness.element and names_it[at[2:]])

    indices = chosen if numbering is None else as_own(numbering, chosen)
    return [
        _grid("values to unpool", inputs.cast(reference.pooled, witness.case.dtype), focus, look),
        _grid("their indices", indices, focus, look),
    ]


def _answers(witness: Witness, focus: Position) -> list[Grid]:
    finding, element = witness.finding, witness.element
    if not witness.arrays or not finding.picture:
        return []
    want, got = witness.arrays
    wrong = {element} if element else set()
    if want.shape == got.shape:
        flat = [at for at in finding.picture.wrong if 0 <= at < want.size]
        wrong |= {coordinates(at, want.shape) for at in flat}

    def marking(look: str, other: Array) -> Callable[[Position], str]:
        # Of two shapes, the cells that the other lacks.
        return lambda at: _looks(
            **{look: at in wrong or not is_inside(at, other.shape)},
            focus=at == element and len(wrong) > 1,
        )

    part = {"index": "indices", "gradient": "gradient"}.get(finding.kind, "output")
    fails = finding.outcome == "fail"
    ours, theirs = ("right", "wrong") if fails else ("differs", "differs")
    title = f"expected {part}" if fails else f"a plain loop's {part}"
    expected = _grid(title, want, focus, marking(ours, got))
    actual = _grid(f"actual {part}", got, focus, marking(theirs, want))
    drawn = sum(theirs in c.look for s in actual.slices for _, row in s.rows for c in row)
    if (unseen := len(wrong) - drawn) > 0:
        noun = "more wrong cell" if fails else "more differing cell"
        more = f"{notation.counted(unseen, noun)} elsewhere"
        actual = actual._replace(remark="; ".join(filter(None, [actual.remark, more])))
    return [expected, actual]


def _span(extent: range, focus: int, most: int) -> range:
    start = max(extent.start, min(focus - most // 2, extent.stop - most))
    return range(start, min(extent.stop, start + most))


def _grid(
    title: str,
    array: Array,
    focus: Position,
    look: Callable[[Position], str] = lambda _: "",
    extents: Sequence[range] | None = None,
) -> Grid:
    """One plane, cropped about `focus`. `extents` may reach past it, into the padding."""
    plane = focus[:2]
    if array.ndim != len(focus) or not is_inside(plane, array.shape[:2]) or not array.size:
        return Grid(title, f"of shape {list(array.shape)}", [])
    whole = extents or [range(side) for side in array.shape[2:]]
    most = (_SLICES, _SIDE, _SIDE)[-len(whole) :]
    spans = list(map(_span, whole, focus[2:], most))

    def cell(*place: int | None) -> Cell:
        at = (*plane, *(i for i in place if i is not None))
        if is_inside(at, array.shape):
            return Cell(notation.number(array[at]), look(at).strip())
        return Cell("", f"pad {look(at)}".strip())

    absent: list[Sequence[int | None]] = [[None]] * (3 - len(spans))
    depths, rows, columns = *(*absent, *spans)[:2], spans[-1]
    slices = [
        Slice(depth, columns, [(row, [cell(depth, row, at) for at in columns]) for row in rows])
        for depth in depths
    ]
    remarks = [] if array.shape[:2] == (1, 1) else [f"image {plane[0]}, channel {plane[1]}"]
    if spans != list(whole):
        remarks.append(f"part of {notation.sizes(array.shape[2:])}")
    return Grid(title, ", ".join(remarks), slices)
