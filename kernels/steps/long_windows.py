"""Long, overlapping windows on the last axis in memory.

Each level reduces runs of taps four times as long as the level before, so the time grows with the
logarithm of the window. Nothing is subtracted: a NaN or a huge cell stays in its own windows.
"""

from __future__ import annotations

from poolcheck.kernels.native.control import (
    Variable,
    as_long_as,
    both_ways,
    loop,
    specialised,
    vectors,
)
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import Value, select, smaller
from poolcheck.kernels.steps.small_stride import inside_row

RADIX = 4


def long_windows(step: Step) -> None:
    own, lanes = step.settings, step.lanes
    offset = step.first * own.stride - own.begin - step.origin
    starts = (step.size - 1) * own.stride + 1
    cells = starts + (own.kernel - 1) * own.dilation
    totals, runs = step.spare, step.spare + ((starts + lanes) & -lanes)
    for source, target, _ in step.each_row():
        for at in loop(0, cells, lanes):
            step.read_ahead(source + offset + at, 1)
            present = inside_row(step, offset + at, step.length)
            (runs + at).store((source + offset + at).load(present, step.identity))
        (_maxima if step.reduction == "max" else _sums)(step, runs, totals, starts, cells)
        for dense in both_ways(own.stride.equals(1)):
            if dense:
                for at, mask in vectors(step.size, lanes):
                    step.write(target + at, (totals + at).load(), mask)
            else:
                for position in loop(0, step.size):
                    target[position] = totals[position * own.stride]


def _maxima(step: Step, runs: Pointer, totals: Pointer, starts: Value, cells: Value) -> None:
    """A tap may count twice, so four of the longest runs cover a window by overlapping."""
    own = step.settings
    taps = Variable(1)
    with as_long_as(lambda: taps.get() * RADIX < own.kernel):
        _lengthen(step, runs, cells, taps)
    shifts = [smaller(taps.get() * n, own.kernel - taps.get()) * own.dilation for n in range(RADIX)]
    for at in loop(0, starts, step.lanes):
        (totals + at).store(step.combine(*[(runs + at + shift).load() for shift in shifts]))


def _sums(step: Step, runs: Pointer, totals: Pointer, starts: Value, cells: Value) -> None:
    """A window is the runs that the digits of its length, in base four, call for."""
    own = step.settings
    for at in loop(0, starts, step.lanes):
        (totals + at).store(step.blank)
    taps = Variable(1)
    with as_long_as(lambda: taps.get() <= own.kernel):
        rest = runs + own.kernel % taps.get() * own.dilation
        for count in specialised(own.kernel // taps.get() % RADIX, range(1, RADIX)):
            for at in loop(0, starts, step.lanes):
                parts = (rest + at).load_spaced(taps.get() * own.dilation, count)
                (totals + at).store(step.combine((totals + at).load(), *parts))
        _lengthen(step, runs, select(taps.get() * RADIX <= own.kernel, cells, 0), taps)


def _lengthen(step: Step, runs: Pointer, cells: Value, taps: Variable) -> None:
    """Go up a level, in place."""
    gap = taps.get() * step.settings.dilation
    taps.set(taps.get() * RADIX)
    for at in loop(0, cells - (taps.get() - 1) * step.settings.dilation, step.lanes):
        (runs + at).store(step.combine(*(runs + at).load_spaced(gap, RADIX)))
