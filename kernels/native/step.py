"""What a step is given: its settings, a tile, and the type it works in."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from contextlib import nullcontext
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

from llvmlite import ir

from poolcheck.kernels.native.control import Variable, both_ways, first_lanes, loop, vectors, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.values import (
    Operand,
    Type,
    Value,
    as_value,
    bits_of,
    exchanged,
    is_float,
    larger,
    select,
    smaller,
    unordered,
)

Number = TypeVar("Number")

ELEMENTS: dict[str, Type] = {
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
    "float16": ir.IntType(16),
    "bfloat16": ir.IntType(16),
    "int8": ir.IntType(8),
    "uint8": ir.IntType(8),
    "int16": ir.IntType(16),
    "int32": ir.IntType(32),
    "int64": ir.IntType(64),
    "int128": ir.IntType(128),
}
_LINE_BYTES = 64
ITEMSIZES = {name: bits_of(element) // 8 for name, element in ELEMENTS.items()}


class Settings(NamedTuple, Generic[Number]):
    """A step sees its source as [row, length, inner], and makes `size` of each `length`."""

    address: Number
    early: Number  # The tile is still a band of the input: the first axis is not yet pooled.
    leading: Number  # The step's axis is the first, so the tile holds only a part of it.
    repeat: Number  # Rows for each position on the first axis.
    size: Number
    inner: Number
    constants: Number  # Their address. A mean has a factor for each column, then for each row.
    length: Number  # This and the rest are 0 unless the step pools.
    kernel: Number  # The most taps in a window.
    stride: Number  # 0 if the windows are not evenly spaced.
    dilation: Number
    begin: Number
    period: Number  # Windows this far apart take their taps from the same cells.
    table: Number  # The address of the windows' starts, which their counts follow.
    width: Number  # The length and the `begin` of the next axis, if the step pools that too.
    left: Number


class Tile(NamedTuple):
    """Whole planes, or a band of one: outputs [first, last) from inputs [origin, end)."""

    source: Value
    target: Value
    spare: Value
    companion: Value  # Indices, or a second operand.
    fault: Value
    planes: Value
    first: Value
    last: Value
    origin: Value
    end: Value
    read_ahead: Value  # Bytes to prefetch by, if the source is the input itself. Else 0.
    write_ahead: Value  # The same for the output.


class Row(NamedTuple):
    source: Pointer
    target: Pointer
    factor: Value  # What the row contributes to the divisor of a mean.


class Step:
    """One step on one tile. Its reduction is "max", "sum", or "mean" for a sum that it divides."""

    def __init__(
        self, reduction: str, dtype: str, vector_bytes: int, settings: Value, *tile: Value
    ) -> None:
        self.reduction, self.dtype, self.element = reduction, dtype, ELEMENTS[dtype]
        self.lanes = 8 * vector_bytes // bits_of(self.element)
        self.settings = own = Settings(
            *(Pointer.at(settings)[i] for i in range(len(Settings._fields)))
        )
        self.tile = Tile(*tile)
        self.source, self.target, self.spare, self.constants = (
            Pointer.at(address, self.element, self.lanes) for address in (*tile[:3], own.constants)
        )
        # The part of the first axis that the tile holds when the step has run.
        self.band_start = select(own.early > 0, self.tile.origin, self.tile.first)
        self.band = select(own.early > 0, self.tile.end, self.tile.last) - self.band_start
        # The same for the step's own axis, and the part of that axis that the source holds.
        leading = own.leading > 0
        self.first = select(leading, self.band_start, 0)
        self.size = select(leading, self.band, own.size)
        self.origin = select(leading, self.tile.origin, 0)
        held = select(leading, self.tile.end - self.tile.origin, own.length)
        self.length = select(own.length > 0, held, self.size)
        self.rows_in_plane = select(leading, 1, self.band * own.repeat)
        self.rows = self.tile.planes * self.rows_in_plane

    @property
    def cells(self) -> Value:
        """How many cells the step writes."""
        return self.rows * self.size * self.settings.inner

    @property
    def identity(self) -> Value:
        """The result of an empty window, as a scalar."""
        if self.reduction != "max" or self.dtype == "uint8":
            return as_value(0, self.element)
        lowest = -math.inf if is_float(self.element) else -(1 << (bits_of(self.element) - 1))
        return as_value(lowest, self.element)

    @property
    def blank(self) -> Value:
        return self.identity.broadcast(self.lanes)

    @property
    def columns(self) -> Pointer:
        """What each of the tile's columns contributes to the divisor of a mean."""
        return self.constants + self.first

    def combine(self, *taps: Value, minding_nan: bool = True) -> Value:
        if self.reduction != "max":
            return reduce(operator.add, taps)
        if self.dtype == "uint8":
            return reduce(lambda left, right: select(right.within(left), left, right), taps)
        largest = reduce(larger, taps)
        if len(taps) == 1 or not (minding_nan and is_float(self.element)):
            return largest
        # A NaN in the last tap comes through `larger`. The others are tested two at a time.
        others = taps[:-1]
        tests = map(unordered, others[::2], (*others[1::2], others[-1]))
        return select(reduce(operator.or_, tests), math.nan, largest)

    def lane_for_each(self, vectors: list[Value]) -> Value:
        """Reduce each of a vector's worth of vectors to one lane, as a tree."""
        while half := len(vectors) // 2:  # The widest blocks first, as they are cheapest to move.
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [self.combine(*exchanged(*pair, half)) for pair in pairs]
        return vectors[0]

    def vectors(self, count: Value) -> Iterator[tuple[Value, Value | None]]:
        """Cover `count` cells. Few processors can mask bytes, so their last vector overlaps."""
        if bits_of(self.element) > 8:
            yield from vectors(count, self.lanes)
            return
        for at in loop(0, count, self.lanes):
            yield smaller(at, count - self.lanes), None

    def each_row(self, inner: Operand = 1) -> Iterator[Row]:
        own = self.settings
        factors = self.constants + own.size + self.band_start * own.repeat
        in_plane = Variable(0)
        for row in loop(0, self.rows):
            factor = factors[in_plane.get()] if self.reduction == "mean" else self.identity
            yield Row(
                self.source + row * self.length * inner,
                self.target + row * self.size * inner,
                factor,
            )
            following = in_plane.get() + 1
            in_plane.set(select(following < self.rows_in_plane, following, 0))

    def read_ahead(self, cells: Pointer, vectors: int, only_one: Value | None = None) -> None:
        """Start to fetch what a later tile will read.

        Calls should go through memory in order, however the loads go: only then does the
        processor's own prefetcher join in, and it is twice as fast as these requests alone.
        """
        lines = range(0, vectors * self.lanes, 8 * _LINE_BYTES // bits_of(self.element))
        with when(self.tile.read_ahead > 0):
            cells.prefetch(self.tile.read_ahead)
            with nullcontext() if only_one is None else when(~only_one):
                for cell in lines[1:]:
                    (cells + cell).prefetch(self.tile.read_ahead)

    def write(self, cells: Pointer, vector: Value, mask: Value | None = None) -> None:
        cells.prefetch(self.tile.write_ahead)
        cells.store(vector, mask)

    def write_over(self, cell: Value, vector: Value) -> None:
        """Store a vector whose surplus lanes later stores will replace, unless the tile ends."""
        for fits in both_ways(cell + self.lanes <= self.cells, likely=True):
            (self.target + cell).store(
                vector, None if fits else first_lanes(self.cells - cell, self.lanes)
            )

    def report_fault(self) -> None:
        Pointer.at(self.tile.fault).atomic("or", 1)

    def window(self, position: Value) -> tuple[Value, Value]:
        """The first cell in the source row, and the tap count, of one of the tile's windows."""
        table = Pointer.at(self.settings.table) + self.first
        return table[position] - self.origin, (table + self.settings.size)[position]
