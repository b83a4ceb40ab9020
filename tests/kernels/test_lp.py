"""The gradient of an Lp pool, and its corners. test_paths.py has the random forward cases."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from poolcheck import InvalidPool, kernels


def row(*values):
    return np.array([[values]], np.float32)


@pytest.mark.parametrize("p", [0, -1, math.nan, -math.inf])
def test_a_power_that_is_not_positive_is_refused(p):
    with pytest.raises(InvalidPool, match="p must be above 0"):
        kernels.lp_pool(row(1), 1, p)
    with pytest.raises(InvalidPool, match="p must be above 0"):
        kernels.global_lp_pool_backward(row(1), row(1), p)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, math.inf])
def test_an_empty_window_is_zero_and_nan_wins(p):
    y = kernels.lp_pool(row(-4, np.nan, np.inf), 2, p, pads=(2, 1))
    assert np.array_equal(y, row(0, 4, np.nan, np.nan, np.inf), equal_nan=True)


@pytest.mark.parametrize("p", [0.3, 1.5, 7.25])
def test_a_float32_power_is_rounded_well_over_the_whole_range(p):
    x = np.geomspace(1e-37 ** min(1, 1 / p), 1e37 ** min(1, 1 / p), 5000).astype(np.float32)
    np.testing.assert_allclose(kernels.lp_pool(x[None, None], 1, p)[0, 0], x, 1.3e-7 / min(1, p))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, 4.5])
def test_the_gradient_is_that_of_the_definition(lay_out, p, dtype, layout):
    draw = np.random.default_rng(0)
    x = lay_out(draw.normal(size=(2, 19, 7, 9)).astype(dtype), layout)
    upstream = lay_out(draw.uniform(1, 2, (2, 19, 4, 5)).astype(dtype), layout)
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    taps = sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    norms = (np.abs(taps) ** p).sum((4, 5)) ** (1 / p)
    received = np.zeros_like(padded)
    for i, j in np.ndindex(3, 3):
        received[:, :, i : i + 7 : 2, j : j + 9 : 2] += upstream * norms ** (1 - p)
    want = received[:, :, 1:-1, 1:-1] * np.sign(x) * np.abs(x.astype(np.float64)) ** (p - 1)
    got = kernels.lp_pool_backward(x, upstream, 3, p, stride=2, pads=1)
    assert got.dtype == x.dtype
    limits = np.finfo(dtype)
    np.testing.assert_allclose(
        got, want, float(limits.eps) + 10 * min(float(limits.eps), 2.0**-23), float(limits.tiny)
    )


@pytest.mark.parametrize("p", [0.5, 1, 2, math.inf])
def test_zeros_and_cells_outside_every_window_get_no_gradient(p):
    x = row(0, 0, 0, -4, np.nan)
    assert kernels.lp_pool_backward(x, row(5, 7), 2, p, stride=2).tolist() == [[[0, 0, 0, -7, 0]]]


@pytest.mark.parametrize("size", [1e-30, 1e-42, 1e30])
def test_the_gradient_survives_powers_that_float32_cannot_hold(size):
    x = row(3, -4) * np.float32(2.0 ** round(math.log2(size)))
    np.testing.assert_allclose(kernels.global_lp_pool_backward(x, row(5), 2), row(3, -4), 1e-6)


def test_an_infinite_power_sends_the_gradient_to_the_first_largest_magnitude():
    gradient = kernels.global_lp_pool_backward(row(1, -3, 3), row(2), math.inf)
    assert gradient.tolist() == [[[0, -2, 0]]]
