"""Cells go where their indices say, in cleared planes: unpooling, and the gradient of a maximum."""

from __future__ import annotations

from poolcheck.kernels.native.control import both_ways, loop, when
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import Value

_STREAMS = 4


def scatter(step: Step) -> None:
    """A "sum" adds, and skips the index -1 of an empty window. Otherwise the last cell stays."""
    outputs, cells, channels = step.settings.length, step.settings.size, step.settings.inner
    adds, indices = step.reduction == "sum", Pointer.at(step.tile.companion)
    step.target.clear(step.tile.planes * cells * channels)

    def place(target: Pointer, output: Value, spacing: Value | int) -> None:
        index = indices[output]
        for inside in both_ways(index.within(cells), likely=True):
            if inside:
                cell = step.source[output]
                target[index * spacing] = target[index * spacing] + cell if adds else cell
            else:
                with when(~index.equals(-1) | (not adds)):
                    step.report_fault()

    for channels_first in both_ways(channels.equals(1)):
        for plane in loop(0, step.tile.planes):
            first, target = plane * outputs * channels, step.target + plane * cells * channels
            if not channels_first:
                for pixel in loop(first, first + outputs * channels, channels):
                    for channel in loop(0, channels & -2, 2):
                        for n in range(2):
                            place(target + channel + n, pixel + channel + n, channels)
                    with when((channels & 1) > 0):
                        place(target + (channels - 1), pixel + channels - 1, channels)
                continue
            # Neighbours often share a winner, and an addition would wait for the one before.
            streams = _STREAMS if adds else 1
            part = outputs // streams
            for output in loop(first, first + part):
                for stream in range(streams):
                    place(target, output + part * stream, 1)
            for output in loop(first + part * streams, first + outputs):
                place(target, output, 1)
