"""Fractional max pooling: its oracle, its case fields, our kernel, and planted faults."""

import math
from fractions import Fraction

import mutants
import numpy as np
import pytest
from driving import ROOT, judged, slow_after
from hypothesis import given, settings

from poolcheck import Case, InvalidPool, UsageError, expected, kernels
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.space import Space
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner
from poolcheck.suites.strategies import cases


def row(length, kernel, size, u, **fields):
    """A falling row, so that each window's index is its first cell."""
    return Case.from_dict({
        "op": "fractional_max",
        "input_shape": [1, 1, 1, length],
        "input": list(range(length, 0, -1)),
        "kernel": [1, kernel],
        "output_size": [1, size],
        "random_u": u,
        **fields,
    })  # fmt: skip


def starting_at(case, starts, dialect):
    return judged(case, case.values()[..., starts], dialect=dialect).outcome


@pytest.mark.parametrize(
    ("case", "dialect", "starts"),
    [
        (row(7, 2, 3, 0.5), "portable", [0, 2, 5]),
        (row(7, 2, 3, 0.7), "portable", [0, 3, 5]),
        (row(4, 2, 3, 0.9), "paddle", [0, 1, 2]),
        (row(7, 2, 1, 0.5), "torch", [5]),
        (row(7, 2, 1, 0.5), "paddle", [0]),
    ],
)
def test_the_windows_start_where_the_formula_says(case, dialect, starts):
    assert expected(case.replace(return_indices=True), dialect).indices.ravel().tolist() == starts


def test_portable_allows_a_lone_window_at_either_end_and_nowhere_else():
    outcomes = [starting_at(row(7, 2, 1, 0.5), [start], "portable") for start in (5, 0, 2)]
    assert outcomes == ["pass", "unspecified", "fail"]


def test_a_start_that_rounding_decides_is_open():
    # In bfloat16 this sample is 1, which moves the second window from cell 3 to cell 2.
    case = row(6, 1, 4, 0.999, dtype="bfloat16")
    assert [starting_at(case, s, "torch") for s in ([0, 2, 3, 5], [0, 2, 4, 5], [0, 1, 3, 5])] == [
        *("pass", "unspecified", "fail")
    ]
    assert starting_at(case.replace(dtype="float32"), [0, 2, 4, 5], "torch") == "fail"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(cases(ops=["fractional_max"], dtypes=["float64"]))
def test_the_oracle_agrees_with_exact_fractions(case):
    x = want = case.values()
    for axis, (k, count, u) in enumerate(
        zip(case.kernel, case.output_size, case.random_u, strict=True), 2
    ):
        last, u = x.shape[axis] - k, Fraction(str(u))
        step = Fraction(last, max(count - 1, 1))
        starts = [math.floor((i + u) * step) - math.floor(u * step) for i in range(count - 1)]
        maxima = [want.take(range(at, at + k), axis).max(axis) for at in [*starts, last]]
        want = np.stack(maxima, axis)
    assert np.array_equal(expected(case).values, want, equal_nan=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"random_u": 1}, "random_u.*above 0 and below 1"),
        ({"random_u": "nan"}, "random_u.*above 0 and below 1"),
        ({"random_u": [0.5] * 3}, "random_u: expected one number, or a list of 2"),
        ({"stride": 2}, "stride: not a field"),
        ({"input_shape": [1, 1, 7]}, "takes 2 or 3 spatial sizes"),
        ({"op": "adaptive_max"}, "not a field"),
    ],
)
def test_a_malformed_case_is_refused_by_name(change, message):
    with pytest.raises(UsageError, match=message):
        Case.from_dict(row(7, 2, 3, 0.5).to_dict() | change)


@pytest.mark.parametrize("case", [row(4, 2, 4, 0.5), row(4, 5, 1, 0.5), row(4, 0, 2, 0.5)])
def test_windows_that_do_not_fit_are_invalid_to_the_oracle_and_to_our_kernel(case):
    with pytest.raises(InvalidPool):
        expected(case)
    with pytest.raises(InvalidPool):
        kernels.fractional_max_pool(case.values(), case.kernel, case.output_size, case.random_u)


def test_our_kernel_finds_the_indices_of_its_gradient_by_itself():
    case = row(7, 2, 3, 0.7, gradient=True)
    shares = case.upstream(case.output_shape).astype("f4")
    got = kernels.fractional_max_pool_backward(case.values(), shares, (1, 2), (1, 3), 0.7)
    assert got.ravel().tolist() == [1, 0, 0, 2, 0, 3, 0]


def test_it_is_drawn_only_for_a_backend_that_names_it():
    assert "fractional_max" not in {variant.op for variant in Space.of({}).variants}
    for name in "onnxruntime", "torch-onnx", "pnnx", "paddle2onnx", "torch@ops=some.library":
        assert "fractional_max" not in parse_spec(name).adapter().supports["op"]


PLANTED = [
    *("samples_reversed", "whole_fractional_step", "first_sample_everywhere"),
    *("ignores_sample", "sample_shifts_windows"),
]


def failing(target):
    with Runner([parse_spec(target)], jobs=1) as runner:
        report = runner.run(Plan(profile="quick", suites=["grid", "invalid"]))
    return [finding for finding in report.findings if finding.outcome == "fail"]


@pytest.mark.parametrize("name", slow_after(1, PLANTED))
def test_a_planted_fault_is_caught_and_named(here, name):
    (finding,) = failing(f"{mutants.__file__}:{name}")
    assert (finding.rule, finding.case.cells <= 36) == (name.replace("_", "-"), True)


@pytest.mark.slow
def test_a_missing_check_is_caught_and_the_right_kernel_is_not_blamed(here):
    (finding,) = failing(f"{mutants.__file__}:accepts_too_many_windows")
    assert (finding.kind, finding.symptom) == ("accepts-invalid", "too many windows")
    assert failing(f"{ROOT}/benchmarks/mutants_fractional.py:plain") == []
