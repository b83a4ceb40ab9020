"""The four outcomes, on answers that are made up here."""

import itertools
import math

import numpy as np
import pytest
from driving import judged, line

from poolcheck import Case
from poolcheck.oracles import ties
from poolcheck.workers.wire import Answer, pack

INF, NAN = math.inf, math.nan
TIED = line("max", [5, 5, 5], 2, return_indices=True, gradient=True)
EMPTY = line("max", [1, 2], 2, pads=1, dilation=3, return_indices=True)
OVERHANG = line("avg", [1, 2, 3], 2, stride=2, ceil_mode=True, count_include_pad=True)


def verdict(*given, **named):
    outcome, differences, _ = judged(*given, **named).judgement
    return " ".join([outcome, *(each.kind for each in differences if outcome == "fail")])


def test_a_maximum_is_exact_but_zeros_are_alike():
    assert verdict(line("max", [1, 2], 2), [np.nextafter(np.float32(2), 3)]) == "fail value"
    assert verdict(line("max", [0, -1], 2), [-0.0]) == "pass"
    assert verdict(line("max", ["-inf"], 1), [np.finfo("f4").min]) == "fail value"
    assert verdict(line("max", [1, 2], 2), [2, 2]) == "fail shape"


def test_an_average_may_round_but_not_err():
    case = line("avg", [1, 2, 4], 3)
    assert verdict(case, [7 / 3 + 3e-7]) == "pass"
    assert verdict(case, [7 / 3 + 1e-5]) == "fail value"
    assert verdict(case | {"dtype": "float64"}, [float(np.float32(7 / 3))]) == "fail value"


def test_special_values_in_an_average():
    assert verdict(line("avg", ["nan", 1], 2), [1]) == "fail value"
    assert verdict(line("avg", ["inf", 1], 2), [NAN]) == "fail value"
    assert verdict(line("avg", [3e38, 3e38], 2), [INF]) == "unspecified"
    assert verdict(line("avg", [1e-40, 1e-40], 2), [0]) in ("pass", "unspecified")


@pytest.mark.parametrize(
    ("dialect", "want"), [("portable", "unspecified"), ("torch", "fail value")]
)
def test_a_maximum_over_nan_depends_on_the_dialect(dialect, want):
    assert verdict(line("max", [9, "nan"], 2), [9], dialect=dialect) == want
    assert verdict(line("max", [9, "nan"], 2), [NAN], dialect=dialect) == "pass"


def test_an_open_element_does_not_excuse_its_neighbour():
    assert verdict(line("max", ["nan", 1, 2], 2), [1, 1]) == "fail value"


@pytest.mark.parametrize(
    ("dialect", "want"),
    [
        ("torch", "fail value"),
        ("onnx", "fail value"),
        ("openvino", "unspecified"),
        ("onnxruntime", "fail value"),
        ("ncnn", "pass"),
    ],
)
def test_overhang_in_the_divisor_depends_on_the_dialect(dialect, want):
    assert verdict(OVERHANG, [1.5, 1.5], dialect=dialect) == want
    assert verdict(OVERHANG, [1.5, 7], dialect=dialect) == "fail value"


def test_any_tie_passes_but_only_in_its_own_window():
    assert verdict(TIED, [5, 5], [1, 1], [0, 3, 0]) == "pass"
    assert verdict(TIED, [5, 5], [0, 2], [0, 1, 2]) == "pass"
    assert verdict(TIED, [5, 5], [2, 2], [1, 0, 2]) == "fail index"


@pytest.mark.parametrize("dialect", ["portable", "torch", "jax"])
@pytest.mark.parametrize("gradient", [[1, 3, 2], [2, 1, 0], [0, 0, 0], [-1, 4, 0], [NAN, 1, 2]])
def test_a_max_gradient_must_give_each_windows_share_to_its_own_maxima(gradient, dialect):
    assert verdict(TIED, [5, 5], [0, 1], gradient, dialect) == "fail gradient"


@pytest.mark.parametrize(
    ("gradient", "accepting"),
    [
        ([1, 0, 2], {"portable", "torch", "paddle", "jax"}),
        ([0.5, 1.5, 1], {"portable", "jax"}),
        ([0.25, 0.875, 1.875], {"portable"}),
    ],
)
def test_which_dialects_let_ties_divide_the_gradient(gradient, accepting):
    for dialect in "portable", "torch", "paddle", "jax":
        want = "pass" if dialect in accepting else "fail gradient"
        assert verdict(TIED, [5, 5], [0, 1], gradient, dialect) == want


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_any_split_among_overlapping_ties_passes_and_a_cell_too_much_does_not(dtype):
    case = Case("max", (1, 1, 8, 8), dtype, kernel=(3, 3), fill="ties", gradient=True)
    x, chance = case.values()[0, 0], np.random.default_rng(0)
    values, gradient = np.zeros((6, 6)), np.zeros((8, 8))
    for share, (i, j) in enumerate(np.ndindex(6, 6), 1):
        window = np.s_[i : i + 3, j : j + 3]
        values[i, j] = x[window].max()
        weights = chance.random((3, 3)) * (x[window] == values[i, j])
        gradient[window] += share * weights / weights.sum()
    assert verdict(case, values.tolist(), None, gradient.tolist()) == "pass"
    gradient.flat[gradient.argmax()] += 20
    assert verdict(case, values.tolist(), None, gradient.tolist()) == "fail gradient"


def test_a_split_is_accepted_exactly_where_every_set_of_cells_could_have_received_it():
    case, windows = line("max", [5] * 4, 2, gradient=True), {1: {0, 1}, 2: {1, 2}, 3: {2, 3}}
    sets = [set(cells) for n in (1, 2, 3) for cells in itertools.combinations(range(4), n)]
    for got in itertools.product(range(7), repeat=4):
        if sum(got) == 6:
            is_possible = all(
                sum(got[cell] for cell in cells)
                <= sum(share for share, own in windows.items() if own & cells)
                for cells in sets
            )
            assert (verdict(case, [5] * 3, None, list(got)) == "pass") == is_possible, got


def test_a_search_that_is_cut_short_is_no_pass(monkeypatch):
    assert verdict(TIED, [5, 5], [0, 1], [0, 3, 0], "torch") == "pass"
    monkeypatch.setattr(ties, "_MOST_STEPS", -3)
    outcome, (difference,), _ = judged(TIED, [5, 5], [0, 1], [0, 3, 0], "torch").judgement
    assert (outcome, "cut short" in difference.symptom) == ("unspecified", True)


@pytest.mark.parametrize(("length", "want"), [(2, "unspecified"), (10**9, "fail shape")])
def test_an_answer_without_its_bytes_is_judged_on_its_shape_alone(length, want):
    huge = pack(np.zeros(1, "f4"), 0)
    answer = Answer("returned", parts=(((1, 1, length), *huge[1:]), None, None, None))
    assert verdict(line("max", [1, 2, 3], 2), answer) == want
    assert verdict(line("max", [0, 0, 0], 2), answer) == want
    assert verdict(line("max", [1], 0), answer, dialect="onnx") == "fail accepts-invalid"


def test_an_empty_window_names_no_cell():
    assert verdict(EMPTY, [-INF], [-7]) == "pass"
    assert verdict(EMPTY, [0], [-1]) == "unspecified"
    assert verdict(EMPTY, [-INF], [0]) == "fail index"


def test_the_rules_for_all_hold_where_the_dialect_is_silent():
    case = line("max", [9, "nan"], 2)
    assert verdict(case, [9], repeats=False) == "fail nondeterministic"
    assert verdict(case, [9], kept_input=False) == "fail input-modified"


def test_invalid_cases():
    assert verdict(line("max", [1], 1, stride=0), [1]) == "fail accepts-invalid"
    assert verdict(line("max", [1], 2), [1]) == "fail accepts-invalid"


@pytest.mark.parametrize(
    ("fields", "status", "want"),
    [
        ({"stride": 0}, "rejected", "pass"),
        ({"stride": 0}, "crash", "fail"),
        ({}, "rejected", "fail"),
        ({}, "unsupported", "unsupported"),
        ({"input_shape": [1, 0, 1]}, "rejected", "unspecified"),
        ({"input_shape": [0, 1, 1]}, "rejected", "fail"),
    ],
)
def test_answers_without_a_result(fields, status, want):
    case = {"op": "max", "input_shape": [1, 1, 1], "kernel": 1} | fields
    assert judged(case, Answer(status, "Error: no")).judgement.outcome == want


def test_an_error_in_the_backward_pass_says_so_and_is_no_refusal_of_the_forward_call():
    error = Answer("rejected", "Error: no", "backward")
    assert judged(TIED, error).difference.detail == "in the backward pass, Error: no"
    assert verdict(TIED | {"stride": 0}, error) == "fail accepts-invalid"


def test_overflow_and_subnormals_excuse_only_what_they_can_cause():
    assert verdict(line("avg", [3e38, 3e38], 2), [1e38]) == "fail value"
    assert verdict(line("avg", [3e38], 1), [INF]) == "fail value"
    assert verdict(line("avg", [4e-5, 4e-5], 2, dtype="float16"), [2e-5]) == "fail value"
    assert verdict(line("avg", [4e-5, 4e-5], 2, dtype="float16"), [0]) == "unspecified"
    assert verdict(line("max", [1e-40, 2e-40], 2), [5e-40]) == "fail value"
