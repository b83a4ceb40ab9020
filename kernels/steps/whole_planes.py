"""Global pools, channels first, where a plane is one row."""

from __future__ import annotations

from poolcheck.kernels.native.control import Variable, loop, vectors
from poolcheck.kernels.native.memory import Pointer
from poolcheck.kernels.native.step import Step
from poolcheck.kernels.native.values import shuffle, smaller


def small_planes(step: Step) -> None:
    """As many planes at once as there are lanes, so that one tree finishes them all."""
    lanes, length = step.lanes, step.length
    for first in loop(0, step.rows, lanes):
        # Lanes beyond the last plane repeat it, which spares every load a branch.
        planes = [step.source + smaller(first + n, step.rows - 1) * length for n in range(lanes)]
        totals = [Variable(step.blank) for _ in planes]
        for at, mask in vectors(length, lanes):
            step.read_ahead(planes[0] + at * lanes, lanes)
            for plane, total in zip(planes, totals, strict=True):
                total.set(step.combine((plane + at).load(mask, step.identity), total.get()))
        result = step.lane_for_each([total.get() for total in totals])
        if step.reduction == "mean":
            result = result / step.constants[0]
        step.write_over(first, result)


def byte_planes(step: Step) -> None:
    """The maximum of planes of bytes that fill a vector."""
    for source, target, _ in step.each_row():
        running = Variable(step.blank)
        for at, _ in step.vectors(step.length):
            running.set(step.combine((source + at).load(), running.get()))
        best = running.get()
        while half := best.lanes // 2:
            best = step.combine(*(shuffle(best, best, range(at, at + half)) for at in (0, half)))
        Pointer(target.raw, step.element, 1).store(best)
