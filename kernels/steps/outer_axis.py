"""Pooling an axis that is not the last in memory: every tap is a run of whole vectors."""

from __future__ import annotations

from poolcheck.kernels.native.control import (
    Variable,
    both_ways,
    loop,
    specialised,
    uneven_loop,
    when,
)
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import Value, as_value, larger, select, smaller

# More runs read at once than this would evict each other from an 8-way cache.
FEW_ROWS = 7
_UNROLLED = 4
_BLOCK_VECTORS = 256


def few_rows(step: Step) -> None:
    """Combine the runs of each window directly, with the loop over taps unrolled."""
    own = step.settings
    span = (own.kernel - 1) * own.dilation + 1
    for position, advance in uneven_loop(step.size):
        start, count = step.window(position)
        # All the windows that lie wholly inside are alike, and are taken together.
        with when(count.equals(own.kernel) & (own.stride > 0)):
            inside = (step.length - span - start) // own.stride + 1
            advance.set(smaller(inside, step.size - position))
        for taps in specialised(count, range(FEW_ROWS + 1)):
            _windows_alike(step, position, advance.get(), start, taps)


def _windows_alike(step: Step, position: Value, windows: Value, start: Value, taps: int) -> None:
    own, inner = step.settings, step.settings.inner
    # Windows one cell apart make one long run, which leaves fewer lanes idle.
    joined = own.stride.equals(1)
    width, runs = select(joined, windows * inner, inner), select(joined, 1, windows)
    pace = select(own.stride > 0, smaller(own.stride, taps), taps)
    for row in step.each_row(inner):
        for run in loop(0, runs):
            source = row.source + (start + run * own.stride) * inner
            target = row.target + (position + run) * inner
            for at, mask in step.vectors(width):
                step.read_ahead(source + at * pace, taps, only_one=joined)
                cells = (source + at).load_spaced(own.dilation * inner, taps, mask)
                total = step.combine(*cells) if cells else step.blank
                if step.reduction == "mean":
                    total = total / (step.columns[position] * row.factor)
                step.write(target + at, total, mask)


def many_rows(step: Step) -> None:
    """Windows too long to unroll, in blocks that stay in the cache while their columns are done."""
    inner, lanes = step.settings.inner, step.lanes
    gap = step.settings.dilation * inner
    block = larger(as_value(_BLOCK_VECTORS * lanes) // inner & -_UNROLLED, 2 * _UNROLLED)
    for source, row_target, _ in step.each_row(inner):
        for position in loop(0, step.size):
            start, count = step.window(position)
            target = row_target + position * inner
            for done in loop(0, larger(count, 1), block):
                first, taps = source + start * inner + done * gap, smaller(count - done, block)
                for at, mask in step.vectors(inner):
                    total = Variable(step.blank)
                    with when(done > 0):
                        total.set((target + at).load(mask))
                    for tap in loop(0, taps & -_UNROLLED, _UNROLLED):
                        step.read_ahead(first + at * taps + tap * lanes, _UNROLLED)
                        cells = (first + at + tap * gap).load_spaced(gap, _UNROLLED, mask)
                        total.set(step.combine(*cells, total.get()))
                    for tap in loop(taps & -_UNROLLED, taps):
                        total.set(step.combine((first + at + tap * gap).load(mask), total.get()))
                    (target + at).store(total.get(), mask)


def sliding_rows(step: Step) -> None:
    """Long windows that overlap, at three operations a cell whatever their length.

    A window is split at a pivot. The part before it is a stored suffix, and the part after it a
    running prefix. Nothing is ever subtracted, so a NaN or a huge cell stays in its own windows.
    """
    inner = step.settings.inner
    for source, target, _ in step.each_row(inner):
        for at, mask in step.vectors(inner):
            for phase in loop(0, smaller(step.settings.period, step.size)):
                _slide_column(step, source + at, target + at, phase, mask)


def _slide_column(
    step: Step, source: Pointer, target: Pointer, phase: Value, mask: Value | None
) -> None:
    inner, dilation = step.settings.inner, step.settings.dilation
    pivot, reached, prefix = Variable(-1), Variable(0), Variable(step.blank)
    stored_from = Variable(0)
    for position in loop(phase, step.size, step.settings.period):
        start, count = step.window(position)
        stop = start + count * dilation
        for empty in both_ways(count.equals(0)):
            if empty:
                (target + position * inner).store(step.blank, mask)
                continue
            with when(start >= pivot.get()):
                suffix = Variable(step.blank)
                for back in loop(1, count + 1):
                    offset = (count - back) * dilation
                    suffix.set(
                        step.combine(suffix.get(), (source + (start + offset) * inner).load(mask))
                    )
                    (step.spare + offset * step.lanes).store(suffix.get())
                stored_from.set(start)
                pivot.set(stop)
                reached.set(stop)
                prefix.set(step.blank)
            for cell in loop(reached.get(), stop, dilation):
                prefix.set(step.combine(prefix.get(), (source + cell * inner).load(mask)))
            reached.set(stop)
            before = (step.spare + (start - stored_from.get()) * step.lanes).load()
            (target + position * inner).store(step.combine(before, prefix.get()), mask)
