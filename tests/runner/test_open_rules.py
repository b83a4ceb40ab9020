"""An open rule allows a list of answers, and no other."""

import math

import numpy as np
import pytest
from driving import judged, line

from poolcheck import Dialect
from poolcheck.dialects.dialect import RULES
from poolcheck.workers.wire import Answer

INF, NAN, LOWEST = math.inf, math.nan, float(np.finfo("f4").min)
CEIL = {"stride": 2, "ceil_mode": True}
COUNTED = {"count_include_pad": True}
QUANTIZED = {"dtype": "int8", "quantization": {"scale": 1, "zero_point": 0}, "unbatched": True}
ONE_WINDOW = {"output_size": 1, "random_u": 0.5}
REFUSED = Answer("rejected", "Error: no")


def cube(op, kernel, **fields):
    return {"op": op, "input_shape": [1, 1, 1, 1, 1], "input": [4], "kernel": kernel} | fields


def indices(values, chosen):
    return values, chosen


def gradient(values, received):
    return values, None, received


# By rule: a case, the answers that are `unspecified` if it is open, and some that still fail.
LISTS = {
    "last_ceil_window": (line("max", [1, 2], 1, **CEIL), [[1, -INF]], [[1, 2], [1, 0, 0]]),
    "lp_last_ceil_window": (line("lp", [1, 2], 1, p=1, **CEIL), [[1, 0]], [[1, 2]]),
    "overhang": (line("avg", [1, 2, 3], 2, **CEIL, **COUNTED), [[1.5, 1.5]], [[1.5, 1]]),
    "valid_ceil_size": (line("max", [1, 2, 3], 2, auto_pad="VALID", **CEIL), [[2, 3]], [[2, 2]]),
    "same_ceil_size": (line("max", [1, 2], 1, auto_pad="SAME_UPPER", **CEIL), [[1, 0]], [[1, 2]]),
    "negative_same_total": (
        line("max", [1, 2], 1, stride=2, auto_pad="SAME_UPPER"),
        [[2]],
        [[3], [1, 2]],
    ),
    "max_over_nan": (
        line("max", [9, "nan", 1], 3),
        [[9], [1], [-INF], [LOWEST]],
        [[0], [5], [INF]],
    ),
    "nan_gradient": (
        line("max", ["nan", 1, 2], 2, gradient=True),
        [gradient([NAN, 2], got) for got in ([0, 1, 2], [0, 0, 2], [NAN, NAN, 2])],
        [gradient([NAN, 2], got) for got in ([0, 1, 0], [0, 5, 2], [NAN, NAN, NAN])],
    ),
    "max_padding": (line("max", ["-inf"], 2, pads=[0, 1]), [[LOWEST]], [[0]]),
    "empty_max": (line("max", [7], 1, pads=[0, 1]), [[7, 0], [7, NAN], [7, LOWEST]], [[7, 7]]),
    "empty_window_index": (
        line("max", [7], 1, pads=[0, 1], return_indices=True),
        [indices([7, -INF], [0, 0])],
        [indices([7, -INF], [0, 1])],
    ),
    "lp_zero_gradient": (
        line("lp", [0, 0], 2, p=2, gradient=True),
        [gradient([0], [NAN, NAN]), gradient([0], [0.5, 0.5])],
        [gradient([0], [9, 0])],
    ),
    "last_fractional_window": (
        {"op": "fractional_max", "input_shape": [1, 1, 1, 3], "input": [1, 2, 3], "kernel": 1}
        | ONE_WINDOW,
        [[[1]]],
        [[[2]]],
    ),
    "fractional_3d_no_spare": (cube("fractional_max", 1, **ONE_WINDOW), [REFUSED], [[[[0]]]]),
    "pad_above_half": (line("max", [7], 3, pads=2), [REFUSED], [[7]]),
    "pad_of_whole_kernel": (line("max", [7], 1, stride=2, pads=[0, 1]), [REFUSED], [[0]]),
    "uncounted_wide_pad": (line("avg", [7], 1, stride=2, pads=[0, 1]), [REFUSED], [[0]]),
    "kernel_above_input": (line("max", [7], 2, **CEIL), [REFUSED], [[]]),
    "avg_3d_kernel_above_input": (cube("avg", 2, **CEIL), [REFUSED], [[[[0.5]]]]),
    "empty_window": (line("avg", [7], 1, pads=[0, 1]), [REFUSED, [7, 0]], [[7, 7], [7, -INF]]),
    "valid_with_ceil": (line("max", [7], 1, auto_pad="VALID", **CEIL), [REFUSED], [[0]]),
    "same_with_ceil": (line("max", [7], 1, auto_pad="SAME_UPPER", **CEIL), [REFUSED], [[0]]),
    "empty_batch": (line("max", [], 1, input_shape=[0, 1, 1]), [REFUSED], [[0]]),
    "empty_batch_indices": (
        line("max", [], 1, input_shape=[0, 1, 1], return_indices=True),
        [REFUSED],
        [[0]],
    ),
    "unbatched_quantized": (line("max", [7], 1, **QUANTIZED), [REFUSED], [[0]]),
    "unbatched_quantized_3d": (cube("max", 1, **QUANTIZED), [REFUSED], [[[[0]]]]),
    "zero_output_size": (
        {"op": "adaptive_avg", "input_shape": [1, 1, 1], "output_size": 0},
        [[]],
        [[0]],
    ),
    "no_window": (
        line("max", [4], 2, stride=2, gradient=True),
        [gradient([], [0])],
        [gradient([4], [1]), gradient([0], [0]), gradient([], [3])],
    ),
    "size_below_one": (line("max", [4], 0), [[], [-INF, -INF]], [[4, 4]]),
    "negative_pad": (line("max", [9, 1, 2], 2, pads=[-1, 0]), [[2]], [[9], [9, 2]]),
    "pads_with_auto_pad": (
        line("max", [1, 2], 2, pads=1, auto_pad="VALID"),
        [[2], [1, 2, 2]],
        [[1, 2]],
    ),
    "zero_divisor": (line("avg", [1, 2], 2, divisor_override=0), [[INF], [1.5]], [[3], [-INF]]),
    "zero_p": (line("lp", [3, 4], 2, p=0), [[INF], [2]], [[7]]),
    "negative_p": (line("lp", [2, 3], 2, p=-1), [[1.2]], [[5], [1.21]]),
}


def outcome(case, answer, dialect):
    parts = answer if type(answer) is tuple else (answer,)
    return judged(case, *parts, dialect=dialect).judgement.outcome


def test_every_open_rule_is_listed():
    # Either neighbour of a quantised tie passes, so that rule has no `unspecified` answer.
    open_rules = {key for key, rule in RULES.items() if "open" in rule.choices}
    assert open_rules - {"quantized_ties"} == LISTS.keys()


@pytest.mark.parametrize("rule", LISTS)
def test_an_open_rule_allows_its_list_and_no_more(rule):
    case, allowed, others = LISTS[rule]
    strict = Dialect(max_over_nan="nan", empty_max="lowest", negative_p="refused")
    strict = strict.changed(last_fractional_window="at_end")
    assert outcome(case, allowed[0], strict) == "fail"
    base = {"nan_gradient": strict, "same_ceil_size": "ncnn"}.get(rule, "portable")
    dialect = Dialect(extends=base, **{rule: "open"})
    assert {outcome(case, answer, dialect) for answer in allowed} == {"unspecified"}
    assert {outcome(case, answer, dialect) for answer in others} == {"fail"}


@pytest.mark.parametrize(
    ("answer", "want"),
    [(REFUSED, "unspecified"), ([], "unspecified"), ([0], "unspecified"), ([3e-37], "fail")],
)
def test_an_input_without_cells_gives_no_value_of_its_own(answer, want):
    assert outcome(line("max", [], 2, pads=1), answer, "torch") == want


@pytest.mark.parametrize(("chosen", "want"), [(1, "unspecified"), (-1, "unspecified"), (2, "fail")])
def test_the_index_of_a_window_with_nan_is_in_that_window_or_negative(chosen, want):
    case = line("max", ["nan", 1, 2], 2, return_indices=True)
    assert outcome(case, indices([NAN, 2], [chosen, 2]), "portable") == want


def test_a_window_that_fits_only_by_an_open_size_is_not_invented():
    case = line("max", [4], 2, auto_pad="VALID", **CEIL)
    assert [outcome(case, [value], "onnx") for value in (4, 0)] == ["unspecified", "fail"]


@pytest.mark.parametrize(
    ("case", "values"),
    [(line("lp", [3e38, 3e38], 2, p=2), [INF]), (line("lp", [1, -3], 2, p=3), [NAN])],
)
def test_an_lp_pool_without_a_finite_sum_or_a_root_is_not_just_any_number(case, values):
    assert outcome(case, values, "torch") != "fail"
    assert outcome(case, [-77], "torch") == "fail"
