"""Cells go where their indices say, in cleared planes: unpooling, and the gradient of a maximum."""

from __future__ import annotations

from poolcheck.kernels.native.control import Variable, both_ways, loop, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import Operand, Value, as_value, select, smaller

_STREAMS = 4
_AHEAD_BYTES = 2 << 10
_CLEARED_CELLS = 1 << 12


def scatter(step: Step) -> None:
    """A "sum" adds, and skips the index -1 of an empty window. Otherwise the last cell stays."""
    outputs, cells, channels = step.settings.length, step.settings.size, step.settings.inner
    adds, indices = step.reduction == "sum", Pointer.at(step.tile.companion)
    # A large plane is cleared just ahead of its indices, so that its cells are in the cache.
    chunk, cleared = as_value(_CLEARED_CELLS) // channels + 1, Variable(0)
    at_once = select(cells <= chunk, cells, 0)
    step.target.clear(step.tile.planes * at_once * channels)

    def clear_to(plane: Pointer, stop: Value) -> None:
        (plane + cleared.get() * channels).clear((stop - cleared.get()) * channels)
        cleared.set(stop)

    def place(plane: Pointer, output: Value, channel: Operand, spacing: Operand) -> None:
        index, cell = indices[output], step.source[output]
        target = plane + channel + index * spacing
        for ready in both_ways(index.within(cleared.get()), likely=True):
            for inside in [True] if ready else both_ways(index.within(cells)):
                if not inside:
                    with when(~index.equals(-1) | (not adds)):
                        step.report_fault()
                    continue
                if not ready:
                    clear_to(plane, smaller(index + chunk, cells))
                target[0] = target[0] + cell if adds else cell

    # Where windows overlap, neighbours share a winner, and an addition would wait for the one
    # before. So distant outputs take turns, at a distance that does not crowd one cache set.
    part = outputs // _STREAMS
    part = select(
        (outputs * 2 > cells) & adds, part - select((part & 63).equals(0), part >> 6, 0), 0
    )
    for channels_first in both_ways(channels.equals(1)):
        for number in loop(0, step.tile.planes):
            first, plane = number * outputs * channels, step.target + number * cells * channels
            cleared.set(at_once)
            if channels_first:
                for output in loop(first, first + part):
                    in_order = (
                        first + (output - first) * _STREAMS
                    )  # Which the processor cannot see.
                    (indices + in_order).prefetch(step.tile.read_ahead * 2)
                    (step.source + in_order).prefetch(step.tile.read_ahead)
                    for stream in range(_STREAMS * adds):
                        place(plane, output + part * stream, 0, 1)
                for output in loop(first + part * _STREAMS, first + outputs):
                    place(plane, output, 0, 1)
            else:
                for pixel in loop(first, first + outputs * channels, channels):
                    for channel in loop(0, channels & -4, 4):
                        (indices + pixel + channel).prefetch(as_value(_AHEAD_BYTES))
                        for n in range(4):
                            place(plane, pixel + channel + n, channel + n, channels)
                    for channel in loop(channels & -4, channels):
                        place(plane, pixel + channel, channel, channels)
            with when(cleared.get() < cells):
                clear_to(plane, cells)
