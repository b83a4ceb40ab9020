"""The gradient of unpooling, and the unpooling of a dilated maximum."""

import numpy as np
import pytest
from driving import judged, line

from poolcheck import Case, Dialect, expected, kernels
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.ops import Variant
from poolcheck.oracles import feed
from poolcheck.reports.vectors import vector
from poolcheck.suites import unpooling

# The first two windows choose cell 1, and the third chooses cell 3. The upstream is 1, 2, 3, 4.
CASE = Case.from_dict(line("max_unpool", [1, 5, 2, 3], 2, gradient=True))


@pytest.mark.parametrize(
    ("gradient", "right_under"),
    [
        ([0, 2, 4], {"one", "shared", "split"}),
        ([2, 0, 4], {"one", "shared", "split"}),
        ([1, 1, 4], {"shared", "split"}),
        ([0.5, 1.5, 4], {"split"}),
        ([2, 2, 4], set()),
        ([3, -1, 4], set()),
        ([0, 0, 4], set()),
        ([0, 2, np.nan], set()),
        ([0, 2, 0, 4], set()),
    ],
)
def test_a_cell_that_two_windows_chose_gives_its_gradient_once(gradient, right_under):
    for rule in "one", "shared", "split":
        result = judged(CASE, [0, 5, 0, 3], gradient=gradient, dialect=Dialect(tied_gradient=rule))
        assert result.outcome == ("pass" if rule in right_under else "fail")


def test_a_vector_leaves_the_contested_gradients_open():
    record = vector(CASE, PORTABLE)
    assert (record["gradient"], record["gradient_open"]) == ([0, 2, 4], [0, 1])


def drawn(**supports):
    return unpooling.block(Space.of({"op": ["max_unpool"], **supports}), Variant("max_unpool"), 0)


def test_the_gradient_is_drawn_only_for_a_backend_that_names_it():
    assert not any(case.gradient for case in drawn(gradient=[False, True]))
    assert sum(case.gradient for case in drawn(unpool_gradient=[False, True])) > 40
    assert any(max(case.dilation) > 1 for case in drawn())


def test_our_kernel_agrees_with_the_oracle():
    for case in (case for case in drawn(unpool_gradient=[False, True]) if case.gradient):
        upstream = case.upstream(case.input_shape).astype(case.values().dtype)
        got = kernels.max_unpool_backward(upstream, feed(case, PORTABLE)["where"])
        assert np.array_equal(got, expected(case).gradient)
