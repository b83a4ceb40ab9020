"""Pooling the last axis in memory with evenly spaced windows: a lane for each output."""

from __future__ import annotations

from poolcheck.kernels.native.control import (
    Variable,
    first_lanes,
    loop,
    specialised,
    uneven_loop,
    when,
)
from poolcheck.kernels.native.step import Row, Step
from poolcheck.kernels.native.values import (
    INT32,
    Operand,
    Value,
    as_value,
    larger,
    select,
    shuffle,
    smaller,
    unzip,
    vector_of,
)

# For each stride. Every entry costs compile time, so these are only the kernels in common use.
UNROLLED_KERNELS = {1: (2, 3, 5), 2: (2, 3, 4, 5), 3: (3, 5), 4: (4,)}
_ANY_KERNEL = 0


def strided(step: Step, stride: int) -> None:
    """Load `stride` vectors and sort their lanes by phase, which gives that many taps at once."""
    own, lanes = step.settings, step.lanes
    offset = step.first * stride - own.begin - step.origin
    # The vectors of outputs from `inside` to `outside` read no padding, and need no masks.
    reach = (own.kernel - 1) * own.dilation + stride * lanes
    inside = (larger(-offset, 0) + (stride * lanes - 1)) // stride & -lanes
    room = larger(step.length - reach - offset + stride * lanes, 0)
    outside = larger(smaller(room // stride, step.size) & -lanes, inside)

    unrolled = UNROLLED_KERNELS[stride] if step.dtype in ("float32", "int64") else ()
    choice = as_value(_ANY_KERNEL)
    for kernel in unrolled:
        fits = own.kernel.equals(kernel) & (own.dilation.equals(1) | (stride == 1))
        choice = select(fits, kernel, choice)

    for kernel in specialised(choice, (_ANY_KERNEL, *unrolled)):
        for row in step.each_row():
            for at in loop(inside, outside, lanes):
                _pool_vector(step, row, at, offset + at * stride, stride, kernel, None)
        # Down the rows, so that the masks of an edge are computed once.
        for column, advance in uneven_loop(step.size):
            at = select(column.equals(inside), outside, column)
            advance.set(at - column + lanes)
            with when(at < step.size):
                mask = first_lanes(step.size - at, lanes)
                for row in step.each_row():
                    _pool_vector(step, row, at, offset + at * stride, stride, kernel, mask)


def _pool_vector(
    step: Step, row: Row, at: Value, start: Value, stride: int, kernel: int, mask: Value | None
) -> None:
    own = step.settings

    def phases(tap: Operand) -> list[Value]:
        parts = []
        for part in range(stride):
            cell = start + own.dilation * tap + part * step.lanes
            present = None if mask is None else inside_row(step, cell, step.length)
            parts.append((row.source + cell).load(present, step.identity))
        return by_phase(parts)

    step.read_ahead(row.source + start, stride)
    if kernel == _ANY_KERNEL:
        running = Variable(phases(0)[0])
        grouped = select(own.dilation.equals(1), own.kernel - (own.kernel - 1) % stride, 1)
        for tap in loop(1, grouped, stride):
            running.set(step.combine(*phases(tap), running.get()))
        for tap in loop(grouped, own.kernel):
            running.set(step.combine(phases(tap)[0], running.get()))
        total = running.get()
    else:
        taps = [phase for tap in range(0, kernel, stride) for phase in phases(tap)]
        total = step.combine(*taps[:kernel])
    if step.reduction == "mean":
        total = total / ((step.columns + at).load(mask, 1) * row.factor)
    step.write(row.target + at, total, mask)


def inside_row(step: Step, cell: Value, length: Value) -> Value:
    """Which lanes of the vector that starts at this cell of a row lie inside the row."""
    return (vector_of(range(step.lanes)) + cell.to(INT32)).within(length.to(INT32))


def by_phase(parts: list[Value]) -> list[Value]:
    """For n vectors laid end to end: lanes 0, n, 2n..., then lanes 1, n + 1, 2n + 1..."""
    if len(parts) == 1:
        return parts
    if len(parts) == 3:
        # A phase lies in different lanes of each vector, so blends gather it and one move sorts it.
        lanes, phases = parts[0].lanes, []
        for phase in range(3):
            cells, blended = range(phase, 3 * lanes, 3), parts[0]
            for n in (1, 2):
                picks = (lane + lanes * (n * lanes + lane in cells) for lane in range(lanes))
                blended = shuffle(blended, parts[n], picks)
            phases.append(shuffle(blended, blended, (cell % lanes for cell in cells)))
        return phases
    evens, odds = zip(*map(unzip, parts[::2], parts[1::2]), strict=True)
    pairs = zip(by_phase(list(evens)), by_phase(list(odds)), strict=True)
    return [phase for pair in pairs for phase in pair]
