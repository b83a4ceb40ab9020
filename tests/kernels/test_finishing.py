"""Clamps, and one rounding of ties."""

import numpy as np
import pytest

from poolcheck import Dialect, InvalidPool, expected, kernels, suites


@pytest.mark.parametrize("ties", ["even", "away", "up"])
def test_an_average_is_bit_exact(ties):
    dialect = Dialect(quantized_ties=ties)
    asked = {"ops": ["avg"], "dtypes": ["int8", "uint8", "int16"], "quantized": True}
    cases = list(suites.cases("grid", "quick", **asked, clamped=True))[::5]
    cases = [c for c in cases if c.quantization[:2] == c.quantization[2:] and not any(c.pads)]
    assert len(cases) > 50
    for case in cases:
        names = *case.definition.fields, "quantization", "clamp"
        y = kernels.avg_pool(case.array(), **{n: getattr(case, n) for n in names}, ties=ties)
        assert (y == expected(case, dialect).values).all(), case


def test_a_clamp_keeps_nan_and_the_indices():
    x = np.array([[[-3, -2, np.nan, 1, 7, 9]]], np.float16)
    y, indices = kernels.max_pool(x, 2, stride=2, clamp=(0, 6), return_indices=True)
    np.testing.assert_equal((y.ravel(), indices.ravel()), ([0, np.nan, 6], [1, 2, 5]))


@pytest.mark.parametrize("clamp", [(2, 1), (0, 128), (0.5, 1)])
def test_a_bad_clamp_is_refused(clamp):
    with pytest.raises(InvalidPool, match="clamp"):
        kernels.global_max_pool(np.ones((1, 1, 2), np.int8), clamp=clamp)
