"""What a backend may return for an invalid case, where its dialect does not demand an error.

Such a case has no answer in the oracle, but that does not make every answer acceptable:
uninitialised memory is still a fault. So each kind of invalid argument has a short list of answers
that make sense, in `ALLOWED`. A pad of -1, for instance, may be taken to crop one cell from the
input, and the result must then be the right pool of that cropped input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.oracles import bounds
from poolcheck.oracles.differences import nearest_reading
from poolcheck.oracles.reading import reference_for
from poolcheck.oracles.reference import is_filler, same
from poolcheck.result import Array, Result

STRAY_GRADIENT = "its output is empty, but its gradient is not all zeros"
ALLOWED = {
    "kernel below 1": "an empty output, or the value of an empty window",
    "negative pad": "an empty output, or the pool of the cropped input",
    "pads together with auto_pad": "an empty output, or the pool with one of the two ignored",
    "divisor 0": "an empty output, the division by 0, or the plain average",
    "p 0": "an empty output, what the formula gives, or the number of cells that are not 0",
    "negative p": "an empty output, or what the formula gives",
}


def is_allowed(case: Case, dialect: Dialect, result: Result) -> bool:
    """Indices and gradients have no definition here, except that no output gives no gradient."""
    if not result.values.size:
        return result.gradient is None or not result.gradient.any()
    if 0 in case.input_shape[1:] or min(case.kernel, default=1) < 1:
        return holds_only_fillers(case, result)
    return _is_answer(case, dialect, inputs.widened(result.values.real))


def holds_only_fillers(case: Case, result: Result) -> bool:
    return bool(is_filler(case, inputs.widened(result.values.real)).all())


def _is_answer(case: Case, dialect: Dialect, got: Array) -> bool:
    geometry_alone = case.replace(divisor_override=None, p=None if case.p is None else 1)
    if invalidity(geometry_alone):
        return any(_is_answer(other, dialect, got) for other in _meanings(case, dialect))
    if case.p is not None and case.p <= 0:
        return _is_power_sum(case, dialect, got)
    readings = [case, case.replace(divisor_override=None)] if case.divisor_override == 0 else [case]
    return any(
        all(each.outcome != "fail" for each in nearest_reading(read, dialect, Result(got))[1])
        for read in readings
    )


def _meanings(case: Case, dialect: Dialect) -> Iterator[Case]:
    """The pools that a geometry may stand for, with one of its flaws gone."""
    if not case.is_sliding or min(case.stride + case.dilation) < 1 or 0 in case.input_shape[2:]:
        return
    if case.auto_pad != "NOTSET" and any(case.pads):
        yield case.replace(pads=(0,) * len(case.pads))
        yield case.replace(auto_pad="NOTSET")
    elif min(case.pads) < 0:
        yield _cropped(case)
    elif case.auto_pad == "VALID" and case.ceil_mode and dialect.valid_ceil_size == "open":
        yield case.replace(auto_pad="NOTSET")


def _cropped(case: Case) -> Case:
    sides = zip(case.input_shape[2:], case.pads, case.pads[case.rank :], strict=False)
    kept = [slice(max(-begin, 0), max(length + min(end, 0), 0)) for length, begin, end in sides]
    x = case.values()[(slice(None), slice(None), *kept)]
    pads = tuple(max(pad, 0) for pad in case.pads)
    return case.replace(input_shape=x.shape, input=inputs.numbers(x), pads=pads)


@np.errstate(all="ignore")
def _is_power_sum(case: Case, dialect: Dialect, got: Array) -> bool:
    """The Lp formula for a p of 0 or less."""
    assert case.p is not None
    windows = reference_for(case.replace(p=1), dialect)
    if got.shape != windows.shape:
        return False
    cells = windows.x if dialect.lp_sign == "signed" else np.abs(windows.x)
    totals, magnitudes, taps = windows.sums(cells**case.p)
    if case.p == 0:
        right = (got == taps**np.inf) | (got == windows.sums(cells != 0)[0])
    elif case.p == -math.inf:
        right = same(got, -windows.maxima(-np.abs(cells))[0])
    else:  # It is the reciprocal of the root with -p.
        low, high, _ = bounds.lp_interval(case.dtype, -case.p, totals, magnitudes, taps, taps.max())
        right = ((low <= 1 / got) & (1 / got <= high)) | same(got, totals ** (1 / case.p))
    # Padding that is taken as zeros has an infinite power.
    is_padded = taps < math.prod(case.kernel)
    return bool((right | (is_padded & is_filler(case, got))).all())
