"""The points that `portable` leaves open or that a shortcut could spoil."""

import ml_dtypes
import numpy as np
import pytest

from poolcheck import Case, kernels

NARROW_FLOATS = [np.float16, ml_dtypes.bfloat16]


def row(*values, dtype=np.float32):
    return np.array([[values]], dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_first_nan_and_the_first_zero_win(dtype):
    x = row(np.inf, -np.nan, np.nan, -0.0, 0.0, -1, dtype=dtype)
    values, indices = kernels.max_pool(x, 3, stride=3, return_indices=True)
    assert indices.tolist() == [[[1, 3]]]
    assert np.isnan(values[0, 0, 0])
    assert np.signbit(values[0, 0, 1])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_an_integer_minimum_differs_from_an_empty_window_by_its_index(dtype):
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    values, indices = kernels.max_pool(
        row(lowest, highest, dtype=dtype), 1, pads=1, return_indices=True
    )
    assert values.tolist() == [[[lowest, lowest, highest, lowest]]]
    assert indices.tolist() == [[[-1, 0, 1, -1]]]


def test_an_empty_average_is_zero_over_its_divisor_and_passes_no_gradient():
    x = row(6)
    assert np.array_equal(kernels.avg_pool(x, 1, pads=1), row(np.nan, 6, np.nan), equal_nan=True)
    assert np.array_equal(kernels.avg_pool(x, 1, pads=1, divisor_override=-2), row(0, -3, 0))
    assert np.array_equal(kernels.avg_pool_backward(x, row(1, 2, 4), 1, pads=1), row(2))


@pytest.mark.parametrize("spoiler", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("channels", [1, 16], ids=["first", "last"])
def test_a_huge_cell_stays_in_its_own_long_windows(spoiler, channels):
    x = np.ones((1, 1000, channels), np.float32).transpose(0, 2, 1)
    x[:, :, 300] = spoiler
    spoilt = kernels.avg_pool(x, 101)[0, 0] != 1
    assert np.flatnonzero(spoilt).tolist() == list(range(200, 301))


@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 1), (3, 2), (5, 1), (5, 3)])
@pytest.mark.parametrize("pads", [0, 1])
def test_one_nan_anywhere_wins_its_square_windows(kernel, stride, pads):
    for row_of_nan, column in np.ndindex(6, 53):
        x = np.ones((1, 1, 6, 53), np.float32)
        x[0, 0, row_of_nan, column] = np.nan
        holds_it = np.isnan(kernels.avg_pool(x, kernel, stride=stride, pads=pads))
        assert np.array_equal(
            np.isnan(kernels.max_pool(x, kernel, stride=stride, pads=pads)), holds_it
        )


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_every_narrow_float_comes_back_unchanged(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, 1, -1)
    numbers = ~np.isnan(x.astype(np.float32))
    y = kernels.max_pool(x, 1)
    assert y[numbers].tobytes() == x[numbers].tobytes()
    assert np.isnan(y[~numbers].astype(np.float32)).all()


@pytest.mark.parametrize("divisor", [1, 2, 3])
@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_narrow_floats_round_to_nearest_even(dtype, divisor):
    x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, 1, -1)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float32)
        want = ((wide[..., :-1] + wide[..., 1:]) / divisor).astype(dtype).astype(np.float32)
    got = kernels.avg_pool(x, 2, divisor_override=divisor).astype(np.float32)
    assert np.array_equal(got, want, equal_nan=True)


@pytest.mark.parametrize(
    "fields",
    [
        {"op": "max", "input_shape": (0, 3, 4, 4), "kernel": (2, 2), "return_indices": True},
        {"op": "adaptive_avg", "input_shape": (0, 3, 4), "output_size": (3,)},
        {"op": "avg", "input_shape": (1, 1, 40), "kernel": (3,), "stride": (2**40,)},
        {
            "op": "max",
            "input_shape": (1, 1, 2, 9),
            "kernel": (2, 2),
            "stride": (2, 2**40),
            "pads": (0, 2**32, 0, 0),
        },
        {"op": "max", "input_shape": (1, 2, 9), "kernel": (1,), "dilation": (2**40,)},
        {"op": "avg", "input_shape": (1, 2, 9), "kernel": (2001,), "pads": (1000, 1000)},
        {
            "op": "max",
            "input_shape": (1, 2, 9),
            "kernel": (3,),
            "dilation": (2**33,),
            "pads": (2**33, 2**33),
        },
    ],
)
def test_extreme_sizes(check, fields):
    check(Case(**fields, gradient=True))
