"""What an exported case allows, in a form that a runner can check without an oracle."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.validity import validity
from poolcheck.dialects.dialect import Dialect
from poolcheck.features.of_case import features
from poolcheck.features.widths import HUGE
from poolcheck.oracles.lp import Lp, LpInfinity
from poolcheck.oracles.max import Max
from poolcheck.oracles.reading import open_readings, reading_of
from poolcheck.oracles.reference import Reference, same
from poolcheck.oracles.unpool import Unpool
from poolcheck.result import Array


class Allowed(NamedTuple):
    """An element is right within `bounds` of `values`, and whatever it is where `open`."""

    values: Array
    bounds: Array
    open: Array


class Expectation(NamedTuple):
    expect: str  # "output", "error" or "anything".
    reason: str = ""  # With an output, why the case may be refused all the same.
    reference: Reference | None = None
    output: Allowed | None = None


@np.errstate(all="ignore")
def expectation(case: Case, dialect: Dialect) -> Expectation:
    invalid, open_point = validity(case, dialect)
    if 0 in case.input_shape[1:] or (invalid and open_point):
        return Expectation("anything")
    if invalid:
        return Expectation("error", invalid)
    reading = reading_of(case, dialect)
    reference = reading.reference()
    is_open = reference.open_elements()
    for _, other in open_readings(reading):
        values = other.reference().values
        if values.shape != reference.shape:
            return Expectation("anything")
        is_open = is_open | ~same(values, reference.values)
    bound = np.zeros(reference.shape) if reference.bound is None else reference.bound
    output = _allowed(case, reference.centre, bound, is_open)
    if HUGE in features(case):
        open_point = open_point or "a number past 32,767"
    return Expectation("output", open_point, reference, output)


@np.errstate(all="ignore")
def allowed_gradient(reference: Reference, output: Allowed) -> Allowed:
    if isinstance(
        reference, Unpool
    ):  # Any of the windows that chose one cell may get its gradient.
        return _allowed(reference.case, *reference.backward, reference.rivals > 1)
    is_open = reference.spread(output.open).gradient > 0
    if isinstance(reference, Lp | LpInfinity):
        is_open |= reference.open_gradient()
    if isinstance(reference, Max) and reference.dialect.nan_gradient == "open":
        is_open |= reference.spread(np.isnan(reference.values)).gradient > 0
    return _allowed(reference.case, *reference.backward, is_open)


def _allowed(case: Case, values: Array, bounds: Array, is_open: Array) -> Allowed:
    bounds = np.where(np.isfinite(values) & np.isfinite(bounds), bounds, 0)
    if case.dtype in inputs.FLOAT_DTYPES:  # What may round past the top may be infinite too.
        top = inputs.RANGES[case.dtype].highest
        is_open = is_open | ((bounds > 0) & (np.abs(values) + bounds >= top))
    return Allowed(values, bounds, is_open)
