"""Indices by way of keys: integers whose plain maximum is the first of the largest cells.

A key is twice as wide as its cell. The upper half is the cell's rank, equal for both zeros and
highest for NaN. The lower half counts down with the position, and ends in the cell's sign bit.
So every path that finds a maximum also finds its index, in whatever order it takes the taps.
"""

from __future__ import annotations

from llvmlite import ir

from poolcheck.kernels.native.control import both_ways, loop, vectors
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import (
    INT64,
    Value,
    bits_of,
    is_float,
    select,
    shuffle,
    vector_of,
)

KEYED = {"float32": "int64", "float64": "int128", "int64": "int128"}

_QUIET_NAN = {32: 0x7FC << 20, 64: 0x7FF8 << 48}


def _doubled(mask: Value | None) -> Value | None:
    if mask is None:
        return None
    return shuffle(mask, mask, (lane // 2 for lane in range(2 * mask.lanes)))


def pack(step: Step) -> None:
    width, inner = bits_of(step.element), step.settings.inner
    half, lanes = ir.IntType(width), step.lanes
    highest = (1 << (width - 1)) - 1
    target = Pointer.at(step.tile.target, half, 2 * lanes)

    def store_keys(cell: Value, positions: Value, mask: Value | None) -> None:
        step.read_ahead(step.source + cell, 1)
        cells = (step.source + cell).load(mask)
        rank = cells.view(half)
        lower = (-positions + highest) << 1
        if is_float(step.element):
            negative, magnitude = rank < 0, rank & highest
            rank = select(
                cells.is_nan(), _QUIET_NAN[width], select(negative, -magnitude, magnitude)
            )
            lower = lower | negative.to(half, signed=False)
        halves = shuffle(lower, rank, (lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)))
        (target + cell * 2).store(halves, _doubled(mask))

    count = step.rows_in_plane * step.size
    first = step.band_start * step.settings.repeat * step.settings.size + step.first
    for plane in loop(0, step.tile.planes):
        for channels_first in both_ways(inner.equals(1)):
            if channels_first:
                for at, mask in vectors(count, step.lanes):
                    positions = vector_of(range(step.lanes), half) + (first + at).to(half)
                    store_keys(plane * count + at, positions, mask)
                continue
            for pixel in loop(0, count):
                positions = (first + pixel).to(half).broadcast(step.lanes)
                for at, mask in vectors(inner, step.lanes):
                    store_keys((plane * count + pixel) * inner + at, positions, mask)


def unpack(step: Step) -> None:
    width = bits_of(step.element)
    half = ir.IntType(width)
    highest = (1 << (width - 1)) - 1
    source = Pointer.at(step.tile.source, half, 2 * step.lanes)
    indices = Pointer.at(step.tile.companion, INT64, step.lanes)
    for at, mask in vectors(step.cells, step.lanes):
        halves = (source + at * 2).load(_doubled(mask))
        lower, cells = (shuffle(halves, halves, range(odd, halves.lanes, 2)) for odd in (0, 1))
        empty = lower.equals(0)
        if is_float(step.element):
            cells = (select(cells < 0, -cells, cells) | lower << (width - 1)).view(step.element)
        positions = -((lower >> 1) & highest) + highest
        step.write(step.target + at, select(empty, step.identity, cells), mask)
        (indices + at).store(select(empty, -1, positions).to(INT64), mask)
