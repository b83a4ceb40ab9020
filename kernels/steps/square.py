"""The square windows of common networks, channels first: both axes in one pass.

It goes down a strip of columns, and keeps in registers the rows that two windows share.
"""

from __future__ import annotations

import operator
from functools import reduce

from poolcheck.kernels.native.control import Variable, both_ways, first_lanes, loop, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import Value, any_lane, larger, smaller
from poolcheck.kernels.steps.small_stride import by_phase, inside_row

SQUARES = ((2, 2), (3, 1), (3, 2), (5, 1), (5, 3))  # Kernel and stride.


def square(step: Step, kernel: int, stride: int) -> None:
    """A maximum that minds NaN takes twice the work, so only a tile that holds one pays for it."""
    checksum = Variable(step.blank.constant(0))  # NaN if a cell is, and seldom otherwise.
    _pool_tile(step, kernel, stride, checksum)
    if step.reduction == "max":
        with when(any_lane(checksum.get().is_nan())):
            _pool_tile(step, kernel, stride, None)


def _pool_tile(step: Step, kernel: int, stride: int, checksum: Variable | None) -> None:
    own, lanes = step.settings, step.lanes
    top = step.first * stride - own.begin - step.origin
    # Each group of `stride` vectors gives that many taps. The last ends on the last tap.
    groups = sorted({min(tap, kernel - stride) for tap in range(0, kernel, stride)})
    offsets = [group + part * lanes for group in groups for part in range(stride)]
    for part in range(stride + 1):
        (step.spare + part * lanes).store(step.blank)  # What a row of padding reads.
    done = Variable(0)

    def combine(*taps: Value) -> Value:
        return step.combine(*taps, minding_nan=checksum is None)

    def load_row(strip: Pointer, row: Value, masks: list[Value | None]) -> list[Value]:
        cells = (strip + row * own.width).otherwise(row.within(step.length), step.spare)
        loaded = [
            (cells + at).load(mask, step.identity) for at, mask in zip(offsets, masks, strict=True)
        ]
        if checksum is not None and step.reduction == "max":
            ends = loaded[:stride] + loaded[-stride:] * (kernel > stride)
            checksum.set(checksum.get() + reduce(operator.add, ends))
        return [combine(*loaded)] if stride == 1 else loaded

    def across(columns: list[Value]) -> Value:
        if stride == 1:
            return columns[0]
        first, second = columns[:stride], columns[stride:]
        both = list(map(combine, first, second)) or first
        shared = 2 * stride - kernel  # The phases of the second group that the first holds too.
        return combine(*by_phase(first)[:shared], *by_phase(both)[shared:])

    def pool_strip(plane: Value, at: Value, masks: list[Value | None]) -> None:
        strip = step.source + plane * step.length * own.width + (at * stride - own.left)
        kept = [
            list(map(Variable, load_row(strip, top + row, masks))) for row in range(kernel - stride)
        ]
        if step.reduction == "mean":
            columns = (step.constants + at).load(first_lanes(own.inner - at, lanes), 1)
            in_plane = plane % step.rows_in_plane + step.band_start * own.repeat
            factors = step.constants + own.inner + in_plane * own.size + step.first
        for position in loop(0, step.size):
            for line in range(0, stride * stride * lanes, 2 * lanes):
                (step.source + done.get() * stride * stride + line).prefetch(step.tile.read_ahead)
            (step.target + done.get()).prefetch(step.tile.write_ahead)
            done.set(done.get() + lanes)
            rows = [[vector.get() for vector in row] for row in kept]
            rows += [
                load_row(strip, top + position * stride + row, masks)
                for row in range(len(kept), kernel)
            ]
            for variables, row in zip(kept, rows[stride:], strict=True):
                for variable, vector in zip(variables, row, strict=True):
                    variable.set(vector)
            total = across([combine(*column) for column in zip(*rows, strict=True)])
            if step.reduction == "mean":
                total = total / (columns * factors[position])
            cell = (plane * step.size + position) * own.inner + at
            if masks[0] is None:
                (step.target + cell).store(total)
            else:
                step.write_over(cell, total)

    for plane in loop(0, step.rows):
        for column in loop(0, own.inner, lanes):
            at = smaller(column, larger(own.inner - lanes, 0))  # The last strip may overlap.
            start = at * stride - own.left
            is_inside = (start >= 0) & (start + offsets[-1] + lanes <= own.width)
            is_inside &= own.inner >= lanes
            for inside in [False] if checksum is None else both_ways(is_inside):
                masks = [
                    None if inside else inside_row(step, start + n, own.width) for n in offsets
                ]
                pool_strip(plane, at, masks)
