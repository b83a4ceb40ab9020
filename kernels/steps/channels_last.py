"""Channels last, with every tap of a window in one pass: for windows that overlap little.

It serves where going axis by axis would need wider cells in between: indices, and sums of bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from llvmlite import ir

from poolcheck.kernels.native.control import Variable, loop, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import ELEMENTS, Step
from poolcheck.kernels.native.values import (
    INT32,
    INT64,
    Value,
    bits_of,
    is_float,
    larger,
    select,
    smaller,
)

_INT16, _FLOAT32 = ir.IntType(16), ELEMENTS["float32"]
_SHORT_SUM = 256  # So many bytes sum in 16 bits.
_ROUNDER = 1.5 * 2.0**23  # Adding it leaves the nearest integer in the lowest bits.


class _Block(NamedTuple):
    """A few vectors of channels in one window. Positions count the pixels of a plane."""

    vectors: int
    taps: Value
    first: Value  # The position of the first tap.
    offset: Callable[[Value], Value]  # From there to a tap, in row-major order.
    load: Callable[[Value], list[Value]]
    output: Value  # The first cell in the target.
    factors: tuple[Value, Value]  # Where those of its divisor lie, among columns and then rows.


def argmax(step: Step) -> None:
    """Taps come in row-major order, so the first of equal maxima wins without any keys."""
    lanes, counter = step.lanes, ir.IntType(bits_of(step.element))
    indices = Pointer.at(step.tile.companion, INT64, lanes)
    for block in _each_block(step):
        maxima = [Variable(step.blank) for _ in range(block.vectors)]
        winners = [Variable(step.blank.view(counter).constant(0)) for _ in maxima]
        for tap in loop(0, block.taps):
            for cells, best, winner in zip(block.load(tap), maxima, winners, strict=True):
                wins = cells > best.get()
                if is_float(step.element):
                    wins = ~(cells <= best.get()) & ~best.get().is_nan()
                best.set(select(wins, cells, best.get()))
                winner.set(select(wins, block.offset(tap).to(counter), winner.get()))
        first = select(block.taps > 0, block.first, -1)
        for number, (best, winner) in enumerate(zip(maxima, winners, strict=True)):
            step.write(step.target + block.output + number * lanes, best.get())
            step.write(indices + block.output + number * lanes, winner.get().to(INT64) + first)


def byte_mean(step: Step) -> None:
    """Each byte of a 32-bit word gets its own sum by shifts, so no lane ever has to move.

    The constants are the rescaling, and then the factors of the divisors.
    """
    constants = Pointer.at(step.settings.constants, _FLOAT32)
    zero_point, ratio, output_zero_point = (constants[n] for n in range(3))
    lowest = -128 if step.dtype == "int8" else 0
    low, high = (
        output_zero_point.constant(end) - output_zero_point for end in (lowest, lowest + 255)
    )
    for block in _each_block(step):
        start = block.taps.to(INT32) * -(zero_point.to(INT32) - lowest)
        totals = [
            [Variable(start.broadcast(step.lanes // 4)) for _ in range(4)]
            for _ in range(block.vectors)
        ]
        for done in loop(0, block.taps, _SHORT_SUM):
            # The sum of whole 16-bit pairs, less that of their upper bytes, is that of the lower.
            nothing = step.blank.packed(_INT16)
            shorts = [(Variable(nothing), Variable(nothing)) for _ in totals]
            for tap in loop(done, smaller(done + _SHORT_SUM, block.taps)):
                for cells, (pairs, uppers) in zip(block.load(tap), shorts, strict=True):
                    unsigned = (cells ^ lowest).packed(_INT16)
                    pairs.set(pairs.get() + unsigned)
                    uppers.set(uppers.get() + (unsigned >> 8 & 0xFF))
            for word, (pairs, uppers) in zip(totals, shorts, strict=True):
                for byte, sums in enumerate([pairs.get() - (uppers.get() << 8), uppers.get()]):
                    for total, shift in zip(word[byte::2], (0, 16), strict=True):
                        total.set(total.get() + (sums.packed(INT32) >> shift & 0xFFFF))
        column, row = (constants[at + 3] for at in block.factors)
        factor = select(block.taps > 0, ratio / (column * row), 0)
        for number, word in enumerate(totals):
            result = start.constant(0)
            for byte, total in enumerate(word):
                mean = smaller(larger(total.get().to(_FLOAT32) * factor, low), high)
                result |= ((mean + (output_zero_point + _ROUNDER)).view(INT32) & 0xFF) << 8 * byte
            step.write(
                step.target + block.output + number * step.lanes, result.packed(step.element)
            )


def _each_block(step: Step) -> Iterator[_Block]:
    """The table goes on with two more axes: the length, size, gap, starts and counts of each."""
    own, lanes = step.settings, step.lanes
    second = Pointer.at(own.table) + own.size * 2
    third = second + second[1] * 2 + 3
    (height, rows, row_gap), (width, columns, gap) = (
        [t[n] for n in range(3)] for t in (second, third)
    )
    channels, offsets = own.inner // (rows * columns), Pointer.at(step.tile.spare)
    listed = [Variable(-1) for _ in range(3)]
    output, fetched = Variable(0), Variable(0)
    tile_cells = step.rows * step.length * height * width * channels

    def list_taps(counts: list[Value]) -> None:
        """Most windows have the shape of the one before, and keep its list."""
        same = [last.get().equals(count) for last, count in zip(listed, counts, strict=True)]
        with when(~(same[0] & same[1] & same[2])):
            for i in loop(0, counts[0]):
                for j in loop(0, counts[1]):
                    for k in loop(0, counts[2]):
                        offset = (i * own.dilation * height + j * row_gap) * width + k * gap
                        offsets[(i * counts[1] + j) * counts[2] + k] = offset
            for last, count in zip(listed, counts, strict=True):
                last.set(count)

    def blocks(
        window: Pointer, taps: Value, first: Value, factors: tuple[Value, Value]
    ) -> Iterator[_Block]:
        done = Variable(0)
        for count in (4, 2, 1):
            stop = channels & -(count * lanes) if count > 1 else channels
            for channel in loop(done.get(), stop, count * lanes):
                at = channel if count > 1 else smaller(channel, channels - lanes)  # It may overlap.

                def load(tap: Value, at: Value = at, count: int = count) -> list[Value]:
                    if count > 1:  # For half a line, a request costs more than it saves.
                        step.read_ahead(step.source + fetched.get(), count)
                        fetched.set(smaller(fetched.get() + count * lanes, tile_cells))
                    return (window + at + offsets[tap] * channels).load_spaced(lanes, count)

                yield _Block(
                    count, taps, first, offsets.__getitem__, load, output.get() + at, factors
                )
            done.set(stop)
        output.set(output.get() + channels)

    for plane in loop(0, step.rows):
        pixels = step.source + (plane * step.length - step.origin) * height * width * channels
        for slab in loop(0, step.size):
            front, depth = step.window(slab)
            for row in loop(0, rows):
                top, tall = (front + step.origin) * height + second[row + 3], second[rows + row + 3]
                for column in loop(0, columns):
                    first, wide = top * width + third[column + 3], third[columns + column + 3]
                    list_taps([depth, tall, wide])
                    factors = column, columns + (step.first + slab) * rows + row
                    yield from blocks(
                        pixels + first * channels, depth * tall * wide, first, factors
                    )
