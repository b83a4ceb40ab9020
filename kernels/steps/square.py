"""The square windows of common networks, channels first: both axes in one pass.

It goes down a strip of columns, and keeps in registers the rows that two windows share.
"""

from __future__ import annotations

from poolcheck.kernels.native.control import Variable, both_ways, first_lanes, loop, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import Value, any_lane, larger, smaller, unordered
from poolcheck.kernels.steps.small_stride import by_phase, inside_row

SQUARES = ((2, 2), (3, 1), (3, 2), (3, 3), (5, 1), (5, 3))  # Kernel and stride.


def square(step: Step, kernel: int, stride: int) -> None:
    """A maximum that minds NaN takes twice the work, so only a tile that holds one pays for it."""
    saw_nan = Variable(step.blank.is_nan())
    _pool_tile(step, kernel, stride, saw_nan)
    if step.reduction == "max":
        with when(any_lane(saw_nan.get())):
            _pool_tile(step, kernel, stride, None)


def _pool_tile(step: Step, kernel: int, stride: int, saw_nan: Variable | None) -> None:
    own, lanes = step.settings, step.lanes
    top = step.first * stride - own.begin - step.origin
    # Each group of `stride` vectors gives that many taps. The last ends on the last tap.
    groups = sorted({min(tap, kernel - stride) for tap in range(0, kernel, stride)})
    offsets = [group + part * lanes for group in groups for part in range(stride)]
    padding = Pointer.on_stack(step.element, (stride + 1) * lanes, lanes)
    for part in range(stride + 1):
        (padding + part * lanes).store(step.blank)
    done = Variable(0)

    def combine(*taps: Value) -> Value:
        return step.combine(*taps, minding_nan=saw_nan is None)

    def load_row(strip: Pointer, row: Value, masks: list[Value | None]) -> list[Value]:
        cells = (strip + row * own.width).otherwise(row.within(step.length), padding)
        loaded = [
            (cells + at).load(mask, step.identity) for at, mask in zip(offsets, masks, strict=True)
        ]
        if saw_nan is not None and step.reduction == "max":
            ends = loaded[:stride] + loaded[-stride:] * (kernel > stride)
            for pair in zip(ends[::2], (*ends[1::2], ends[-1]), strict=False):
                saw_nan.set(saw_nan.get() | unordered(*pair))
        return [combine(*loaded)] if stride == 1 else loaded

    def across(columns: list[Value]) -> Value:
        if stride == 1:
            return columns[0]
        taps = {
            group + phase: tap
            for number, group in enumerate(groups)
            for phase, tap in enumerate(by_phase(columns[number * stride :][:stride]))
        }
        return combine(*taps.values())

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
            step.read_ahead(step.source + done.get() * stride * stride, stride * stride)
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
            step.write_over((plane * step.size + position) * own.inner + at, total)

    for plane in loop(0, step.rows):
        for column in loop(0, own.inner, lanes):
            at = smaller(column, larger(own.inner - lanes, 0))  # The last strip may overlap.
            start = at * stride - own.left
            is_inside = (start >= 0) & (start + offsets[-1] + lanes <= own.width)
            for inside in [False] if saw_nan is None else both_ways(is_inside):
                masks = [
                    None if inside else inside_row(step, start + n, own.width) for n in offsets
                ]
                pool_strip(plane, at, masks)
