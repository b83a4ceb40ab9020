"""Answers that can be checked by hand."""

import math

import numpy as np
import pytest
from driving import line

from poolcheck import Case, InvalidPool, expected

INF, NAN = math.inf, math.nan
CEIL = {"stride": 2, "ceil_mode": True}
COUNTED = {"count_include_pad": True}


def uint8(*parameters):
    names = "scale", "zero_point", "output_scale", "output_zero_point"
    return {"dtype": "uint8", "quantization": dict(zip(names, parameters, strict=False))}


def adaptive(op, values, size):
    return {"op": op, "input_shape": [1, 1, len(values)], "input": values, "output_size": size}


@pytest.mark.parametrize(
    ("case", "dialect", "want"),
    [
        (line("max", [1, 3, 2, 5], 2), "portable", [3, 3, 5]),
        (line("max", [-1, -3], 2, pads=1), "portable", [-1, -1, -3]),
        (line("max", [1, 2, 3], 2, dilation=2, auto_pad="SAME_UPPER"), "portable", [2, 3, 2]),
        (line("max", [1, 2, 3], 2, auto_pad="SAME_UPPER"), "portable", [2, 3, 3]),
        (line("max", [1, 2, 3], 2, auto_pad="SAME_LOWER"), "portable", [1, 2, 3]),
        (line("max", [1, 2, 3], 2, auto_pad="VALID", **CEIL), "portable", [2]),
        (line("max", [1, 2, 3], 2, **CEIL), "portable", [2, 3]),
        (line("max", [1, 2], 3, **CEIL), "portable", [2]),
        (line("max", [1, 2], 1, **CEIL), "torch", [1]),
        (line("max", [1, 2], 1, **CEIL), "ncnn", [1, -INF]),
        (line("max", [1, 2], 2, pads=1, dilation=3), "portable", [-INF]),
        (line("max", [9, "nan", 1, 0], 2), "portable", [NAN, NAN, 1]),
        (line("max", ["-inf"], 1), "portable", [-INF]),
        (line("max", [2**53 + 1, 2**53], 2, dtype="int64"), "portable", [2**53 + 1]),
        (line("max", [-128], 2, pads=[1, 0], dtype="int8"), "portable", [-128]),
        (line("avg", [2, 4], 2, pads=1), "portable", [2, 3, 4]),
        (line("avg", [2, 4], 2, pads=1, **COUNTED), "portable", [1, 3, 2]),
        (line("avg", [1, 2, 3], 2, **CEIL, **COUNTED), "torch", [1.5, 3]),
        (line("avg", [1, 2, 3], 2, **CEIL, **COUNTED), "ncnn", [1.5, 1.5]),
        (line("avg", [1, 2], 2, pads=1, divisor_override=-2), "portable", [-0.5, -1.5, -1]),
        (line("avg", [1, 2, 3, 4], 1, stride=4, auto_pad="SAME_UPPER"), "portable", [1]),
        (line("avg", ["inf", "-inf", 1], 2), "portable", [NAN, -INF]),
        (line("avg", [1e17, 3, -1e17], 3, dtype="float64"), "portable", [1]),
        (line("avg", [1.7e308, 1.7e308], 2, dtype="float64"), "portable", [1.7e308]),
        (adaptive("adaptive_avg", [1, 2, 3, 4, 5], 3), "portable", [1.5, 3, 4.5]),
        (adaptive("adaptive_max", [1, 2], 3), "portable", [1, 2, 2]),
        (line("avg", [40, 40], 3, pads=1, **COUNTED, **uint8(0.5, 10)), "portable", [30, 30]),
        (line("avg", [14, 22, 250], 2, **uint8(0.5, 10, 0.25, 3)), "portable", [19, 255]),
        (line("max", [0, 4, 30], 2, **uint8(1, 10, 2, 1)), "portable", [0, 11]),
        (line("lp", [3, -4, 0], 2, p=2, pads=[1, 0]), "portable", [3, 5, 4]),
        (line("lp", [1, -3], 2, p=1), "onnx", [4]),
        (line("lp", [1, -3], 2, p=1), "torch", [-2]),
        (line("lp", [1, -3], 2, p="inf"), "torch", [3]),
        (line("lp", [1, -3], 2, p="inf"), "paddle", [1]),
        (line("lp", [1, 2, 3], 2, p=1, **CEIL), "torch", [3, 3]),
        (line("max_unpool", [1, 5, 2, -1, -2], 2), "portable", [0, 5, 2, -1, 0]),
        (line("max_unpool", [1, 2, 3], 2, stride=2), "portable", [0, 2, 0]),
    ],
)
def test_values(case, dialect, want):
    values = expected(Case.from_dict(case), dialect).values
    assert values.dtype.name == case.get("dtype", "float32")
    np.testing.assert_array_equal(values[0, 0], want)


def test_indices_are_row_major_in_the_plane_and_the_first_tie_wins():
    case = {"op": "max", "input_shape": [1, 2, 2, 3], "kernel": 2, "return_indices": True}
    x = [1, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0, 5]
    result = expected(Case.from_dict(case | {"input": x, "gradient": True}))
    assert result.indices.tolist() == [[[[1, 1]], [[0, 5]]]]
    assert result.gradient.ravel().tolist() == [0, 3, 0, 0, 0, 0, 3, 0, 0, 0, 0, 4]


def test_an_empty_window_has_no_index_and_passes_on_no_gradient():
    case = line("max", [1, 2], 2, pads=1, dilation=3, return_indices=True, gradient=True)
    result = expected(Case.from_dict(case))
    assert (result.indices.item(), result.gradient.any()) == (-1, False)


@pytest.mark.parametrize(
    ("p", "want"),
    [(2, [0.6, -0.8 - 2, 0, 0]), (1, [1, -1 - 2, 0, 0]), ("inf", [0, -1 - 2, 0, 0])],
)
def test_an_lp_gradient_has_its_cells_sign_and_is_zero_in_a_window_of_zeros(p, want):
    case = Case.from_dict(line("lp", [3, -4, 0, 0], 2, p=p, gradient=True))
    np.testing.assert_allclose(expected(case).gradient.ravel(), want, rtol=1e-6)


def test_global_pooling_keeps_its_axes():
    case = Case.from_dict(
        {"op": "global_avg", "input_shape": [1, 1, 2, 1, 2], "input": [1, 2, 3, 6]}
    )
    assert expected(case).values.tolist() == [[[[[3]]]]]


def test_an_empty_batch_is_valid():
    case = Case.from_dict({"op": "max", "input_shape": [0, 2, 4], "kernel": 2})
    assert expected(case).values.shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("fields", "dialect"),
    [
        ({"kernel": 0}, "portable"),
        ({"stride": 0}, "portable"),
        ({"dilation": -1}, "portable"),
        ({"pads": [-1, 0]}, "portable"),
        ({"divisor_override": 0}, "portable"),
        ({"pads": 1, "auto_pad": "SAME_UPPER"}, "portable"),
        ({"kernel": 4, "stride": 2}, "portable"),
        ({"pads": 2}, "torch"),
        ({"auto_pad": "VALID", "ceil_mode": True}, "paddle"),
    ],
)
def test_an_invalid_pool_has_no_answer(fields, dialect):
    with pytest.raises(InvalidPool):
        expected(Case.from_dict(line("avg", [1, 2, 3], 2) | fields), dialect)
