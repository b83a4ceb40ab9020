"""Stored integers: what is refused, and the corners of the arithmetic."""

import math

import numpy as np
import pytest

from poolcheck import InvalidPool, kernels

X = np.array([[[10, 20, 250]]], np.uint8)


@pytest.mark.parametrize(
    ("quantization", "error", "message"),
    [
        ((1, 0), TypeError, "must be .scale, zero_point, output_scale"),
        ((0, 0, 1, 0), InvalidPool, "^scale must be positive"),
        ((1, 0, 1e-60, 0), InvalidPool, "output_scale must be positive"),
        ((math.nan, 0, 1, 0), InvalidPool, "^scale must be positive"),
        ((1e39, 0, 1, 0), InvalidPool, "finite as a float32"),
        (("1", 0, 1, 0), TypeError, "scale must be a number"),
        ((1, -1, 1, 0), InvalidPool, "^zero_point must lie in the range of uint8"),
        ((1, 0, 1, 0.5), TypeError, "output_zero_point must be an integer"),
    ],
)
def test_an_invalid_quantization_is_refused(quantization, error, message):
    with pytest.raises(error, match=message):
        kernels.avg_pool(X, 2, quantization=quantization)


def test_only_integers_are_quantised():
    with pytest.raises(TypeError, match="int8, uint8, int16, not float32"):
        kernels.max_pool(X.astype(np.float32), 2, quantization=(1, 0, 1, 0))


def test_a_counted_pad_is_the_zero_point():
    y = kernels.avg_pool(X, 2, pads=1, count_include_pad=True, quantization=(0.5, 100, 0.5, 100))
    assert y.tolist() == [[[55, 15, 135, 175]]]


@pytest.mark.parametrize("pool", [kernels.max_pool, kernels.avg_pool])
def test_outputs_saturate_at_any_ratio(pool):
    assert pool(X, 1, quantization=(1e38, 20, 1e-38, 7)).tolist() == [[[0, 7, 255]]]
    assert pool(X, 1, quantization=(1e-38, 20, 1e38, 7)).tolist() == [[[7, 7, 7]]]


@pytest.mark.parametrize("output_scale", [1, 2, 1e38])
def test_empty_windows(output_scale):
    fields = {"pads": (1, 0), "quantization": (1e-38, 10, output_scale, 9)}
    assert kernels.max_pool(X, 1, **fields)[0, 0, 0] == 0
    assert kernels.avg_pool(X, 1, **fields)[0, 0, 0] == 9


@pytest.mark.parametrize("taps", [255, 256, 257, 258, 65_536, 65_537])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_sums_of_the_largest_bytes_do_not_wrap_with_channels_last(taps, dtype):
    limits = np.iinfo(dtype)
    x = np.full((1, taps, 33), limits.max, dtype).transpose(0, 2, 1)
    y = kernels.global_avg_pool(x, quantization=(1, limits.min, 1, limits.min))
    assert y.ravel().tolist() == [limits.max] * 33


@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 0), ("int8", -128)])
def test_a_sum_past_two_to_the_31_is_exact(dtype, zero_point):
    x = np.full((1, 1, 2902, 2902), zero_point + 255, dtype)
    y = kernels.global_avg_pool(x, quantization=(1, zero_point, 1, zero_point))
    assert y.item() == zero_point + 255
