"""From sums to averages. A true division keeps the average of equal small integers exact."""

from __future__ import annotations

from poolcheck.kernels.native.control import both_ways, loop, vectors
from poolcheck.kernels.native.step import Step


def divide_evenly(step: Step) -> None:
    """Every window has the same divisor."""
    divisor = step.constants[0]
    for at, mask in vectors(step.cells, step.lanes):
        (step.target + at).store((step.source + at).load(mask) / divisor, mask)


def divide(step: Step) -> None:
    inner = step.settings.inner
    for channels_first in both_ways(inner.equals(1)):
        for source, target, factor in step.each_row(inner):
            if channels_first:
                for at, mask in vectors(step.size, step.lanes):
                    divisors = (step.columns + at).load(mask, 1) * factor
                    (target + at).store((source + at).load(mask) / divisors, mask)
                continue
            for column in loop(0, step.size):
                divisor = step.columns[column] * factor
                for at, mask in vectors(inner, step.lanes):
                    cell = column * inner + at
                    (target + cell).store((source + cell).load(mask) / divisor, mask)
