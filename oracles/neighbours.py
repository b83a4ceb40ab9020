"""The steps after a pool, composed from the oracles that we have.

A second pool is the oracle of that pool, run on the first one's exact answer. If each of the first
answers may be off by some error, a maximum of them is off by at most the largest of those errors,
and an average by their average. A Relu or a Clip is the clamp that a fused activation gets. A Pad
before the pool needs nothing here, as the case's input already has the cells that it makes.
"""

from __future__ import annotations

from copy import copy

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.cases.neighbours import next_pool
from poolcheck.oracles import windows
from poolcheck.oracles.avg import Average
from poolcheck.oracles.clamp import clamped
from poolcheck.oracles.max import Max
from poolcheck.oracles.reference import Mismatch, Reference, sorted_out
from poolcheck.result import Array

OPEN_BEFORE_POOL = "a second pool over a value that is open"


@np.errstate(all="ignore")
def with_later_steps(reference: Reference, around: Neighbours) -> Reference:
    if around.next_op:
        reference = _pooled_again(reference, around)
    if around.clip:
        reference = copy(reference)
        reference.case = reference.case.replace(clamp=around.clip)
        reference = clamped(reference)
    return reference


def _pooled_again(first: Reference, around: Neighbours) -> Reference:
    """The oracle of the second pool, whose own case has the first pool's answer as its input."""
    dtype = first.case.dtype
    rounded = inputs.cast(first.values, dtype)
    case = Case(**next_pool(around, first.shape), dtype=dtype, input=inputs.numbers(rounded))
    # Under a changed rule, the first pool may leave too few cells for any window.
    axes = [axis._replace(size=max(axis.size, 0)) for axis in geometry.axes(case)]
    tables = [windows.sliding_windows(*axis, windows.INPUT_TAPS) for axis in axes]
    second = (Max if case.is_max else Average)(case, tables, first.dialect)
    if first.bound is not None:
        # The right answers of an Lp pool lie around its centre, which need not be its exact value.
        error = first.bound + np.abs(second.x - first.centre)
        error = np.where(np.isfinite(error), error, 0)
        if isinstance(second, Average):
            second.bound = second.bound + 2 * second.sums(error)[0] / second.divisors
        else:
            second.bound = second.maxima(error)[0]
    is_open = second.windows_with(first.open_elements()) | second.open_elements()
    bound = np.zeros(second.shape) if second.bound is None else second.bound

    def wrong_values(got: Array) -> Mismatch | None:
        return sorted_out(~second.is_near(got, second.values, bound), {OPEN_BEFORE_POOL: is_open})

    vars(second).update(wrong_values=wrong_values, open_elements=lambda: is_open)
    return second
