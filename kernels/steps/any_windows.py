"""Pooling the last axis in memory with windows from a table, wherever they lie."""

from __future__ import annotations

from poolcheck.kernels.native.control import (
    Variable,
    loop,
    uneven_loop,
    vectors,
    when,
)
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import INT32, INT64, permute, select, smaller
from poolcheck.kernels.steps.small_stride import inside_row

_UNROLLED = 4


def each_window(step: Step) -> None:
    """Reduce each window to one vector, then a vector's worth of those to one, as a tree.

    A batch runs on from row to row, so that short rows fill its lanes too.
    """
    lanes = step.lanes
    partials = Pointer.on_stack(step.element, lanes * lanes)
    done = Variable(0)

    def flush() -> None:
        step.write_over(
            (done.get() - 1) & -lanes, step.lane_for_each(partials.load_spaced(lanes, lanes))
        )

    for lane in range(lanes):
        (partials + lane * lanes).store(step.blank)
    for source, _, _ in step.each_row():
        for position in loop(0, step.size):
            start, count = step.window(position)
            total = Variable(step.blank)
            window, bulk = source + start, count & -(_UNROLLED * lanes)
            for at in loop(0, bulk, _UNROLLED * lanes):
                step.read_ahead(window + at, _UNROLLED)
                taps = (window + at).load_spaced(lanes, _UNROLLED)
                total.set(step.combine(*taps, total.get()))
            for at, mask in vectors(count - bulk, lanes):
                total.set(step.combine((window + bulk + at).load(mask, step.identity), total.get()))
            (partials + (done.get() & (lanes - 1)) * lanes).store(total.get())
            done.set(done.get() + 1)
            with when((done.get() & (lanes - 1)).equals(0)):
                flush()
    with when(done.get() % lanes > 0):
        flush()


def close_windows(step: Step) -> None:
    """Windows at most a cell apart, as in a backward pass: one load holds a tap of every lane."""
    own, lanes = step.settings, step.lanes
    table = Pointer.at(own.table, INT64, lanes) + step.first
    for at, mask in vectors(step.size, lanes):
        start, _ = step.window(at)
        picks = ((table + at).load(mask) - table[at]).to(INT32) & (lanes - 1)
        counts = (table + own.size + at).load(mask).to(INT32)
        for source, target, _ in step.each_row():
            running = Variable(step.blank)
            for tap in loop(0, own.kernel):
                cells = (source + start + tap).load(inside_row(step, start + tap, step.length))
                live = counts > tap.to(INT32)
                # LLVM finds the permutation only if its lanes are computed inside the loop.
                taps = select(live, permute(cells, select(live, picks, 0)), step.identity)
                running.set(step.combine(taps, running.get()))
            step.write(target + at, running.get(), mask)


def each_tap(step: Step) -> None:
    """One cell at a time: for dilated windows, and for long runs of windows that are all one."""
    repeats = Pointer.at(step.settings.table) + step.settings.size * 2 + step.first
    for row in loop(0, step.rows):
        for position, advance in uneven_loop(step.size):
            start, count = step.window(position)
            first, total = step.source + row * step.length + start, Variable(step.identity)
            for tap in loop(0, count):
                total.set(step.combine(first[tap * step.settings.dilation], total.get()))
            advance.set(smaller(repeats[position], step.size - position))
            cell = row * step.size + position
            for at in loop(cell, cell + advance.get(), step.lanes):
                (step.target + at).prefetch(step.tile.write_ahead)
                step.write_over(at, total.get().broadcast(step.lanes))
