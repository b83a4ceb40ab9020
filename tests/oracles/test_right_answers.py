"""Right answers that are easy to blame by mistake."""

import numpy as np
import pytest
from driving import judged, line

from poolcheck import Case
from poolcheck.cases.geometry import coordinates
from poolcheck.oracles.reference import SUBNORMAL

TINY = 3 * 2.0**-149


def test_the_last_of_two_equal_cells_may_win_on_a_long_narrow_plane():
    rows = 15541
    case = Case.from_dict(
        {"op": "max", "input_shape": [1, 1, rows, 1], "fill": "constant", "kernel": [2, 1]}
    ).replace(return_indices=True)
    last = np.arange(1, rows).reshape(1, 1, -1, 1)
    assert judged(case, case.values()[:, :, 1:], last).outcome == "pass"
    assert judged(case, case.values()[:, :, 1:], last[:, :, ::-1]).outcome == "fail"


def test_coordinates_undo_row_major_numbering():
    shape = (3, 4000, 1)
    found = coordinates(np.arange(12_000).reshape(shape), shape)
    assert np.array_equal(found, np.indices(shape))


@pytest.mark.parametrize("op", ["max", "avg"])
@pytest.mark.parametrize(
    ("value", "clamp"), [(-5, [TINY, 6]), (5, [-6, -TINY]), (5, [-6, TINY]), (-5, [-TINY, 6])]
)
def test_an_output_that_is_clamped_to_a_subnormal_may_be_flushed(op, value, clamp):
    flushed = judged(line(op, [value, value], 2, clamp=clamp), [0])
    assert (flushed.outcome, flushed.difference.symptom) == ("unspecified", SUBNORMAL)
    assert judged(line(op, [-value, -value], 2, clamp=clamp), [0]).outcome == "fail"


def test_a_maximum_may_both_skip_nan_and_flush_the_subnormal_that_is_left():
    assert judged(line("max", ["nan", TINY], 2), [0]).outcome == "unspecified"
    assert judged(line("max", ["nan", 1], 2), [0]).outcome == "fail"


def test_an_output_that_is_clamped_to_a_normal_number_may_not_be_flushed():
    assert judged(line("max", [-5, -5], 2, clamp=[2.0**-126, 6]), [0]).outcome == "fail"
