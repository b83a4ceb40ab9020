"""Clamps, int16 and the rounding of ties."""

import math

import pytest
from driving import judged, line

from poolcheck import Case, Dialect, InvalidPool, UsageError, expected
from poolcheck.oracles.differences import compare
from poolcheck.oracles.reading import reading_of
from poolcheck.oracles.rules import RULES
from poolcheck.reports.vectors import vector

EQUAL = {"scale": 0.1, "zero_point": 3}
HALVES = line("avg", [-3, -2, -1, 2, 3, 4], 2, dtype="int8", quantization=EQUAL)
ROUNDED = {"even": [-2, -2, 0, 2, 4], "away": [-3, -2, 1, 3, 4], "up": [-2, -1, 1, 3, 4]}


def outcome(case, answer, **more):
    return judged(case, answer, **more).judgement.outcome


@pytest.mark.parametrize("way", ROUNDED)
def test_a_dialect_may_demand_one_rounding_of_ties(way):
    dialect = Dialect(quantized_ties=way)
    assert expected(Case.from_dict(HALVES), dialect).values.ravel().tolist() == ROUNDED[way]
    assert [w for w in ROUNDED if outcome(HALVES, ROUNDED[w], dialect=dialect) == "pass"] == [way]
    assert outcome(HALVES, ROUNDED[way]) == "pass"
    record = vector(Case.from_dict(HALVES), dialect)
    assert (record["values"], record["bounds"]) == (ROUNDED[way], [0] * 5)


def test_ties_stay_open_where_the_pool_rescales():
    case = line("avg", [1], 1, dtype="int8", quantization={"scale": 1, "zero_point": 0})
    case["quantization"]["output_scale"] = 2
    dialect = Dialect(quantized_ties="up")
    assert [outcome(case, [y], dialect=dialect) for y in (0, 1, 2)] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("case", "right", "wrong", "rule"),
    [
        (line("max", [-5, -1, 3, 9], 2, clamp=[0, 6]), [0, 3, 6], [-1, 3, 9], "ignores-clamp"),
        (line("avg", [-5, -1, 5, 9], 2, clamp=[0, 6]), [0, 2, 6], [0, 2, 7], "ignores-clamp-max"),
        (line("avg", [-5, -1, 5, 9], 2, clamp=[0, 6]), [0, 2, 6], [0, 2.5, 5.5], "clamps-input"),
        (line("lp", [3, 4, 0], 2, p=2, clamp=[4.5, "inf"]), [5, 4.5], [5, 4], "ignores-clamp-min"),
        (
            line("avg", [-900, -100, 30000], 2, dtype="int16", quantization=EQUAL, clamp=[3, 63]),
            *([3, 63], [-500, 63], "ignores-clamp-min"),
        ),
    ],
)
def test_a_clamp_is_applied_last(case, right, wrong, rule):
    case = Case.from_dict(case)
    assert expected(case).values.ravel().tolist() == right
    assert (outcome(case, right), outcome(case, wrong)) == ("pass", "fail")
    changed = RULES[rule].change(reading_of(case, Dialect())).reference()
    assert compare(changed, judged(case, wrong).answer.result) == []


def test_an_end_of_the_clamp_is_wrong_where_the_answer_lies_within():
    assert outcome(line("avg", [1, 3], 2, clamp=[0, 6]), [6]) == "fail"


def test_the_clamp_of_nan_is_nan_or_an_end():
    case = line("avg", ["nan", 1], 2, clamp=[0, 6])
    outcomes = [outcome(case, [y]) for y in (math.nan, 0, 6, 3, 7)]
    assert outcomes == ["pass", "unspecified", "unspecified", "fail", "fail"]


def test_indices_name_the_maximum_before_the_clamp():
    case = line("max", [7, 9], 2, clamp=[0, 6], return_indices=True)
    assert [outcome(case, [6], indices=[at]) for at in (0, 1)] == ["fail", "pass"]


def test_a_vector_allows_nothing_beyond_the_clamp():
    record = vector(Case.from_dict(HALVES | {"clamp": [-2, 2]}), Dialect())
    assert (record["values"], record["bounds"]) == ([-2, -1.5, 0.5, 2, 2], [0, 0.5, 0.5, 0, 0])


@pytest.mark.parametrize(
    "fields",
    [
        *({"clamp": clamp} for clamp in ([1], [2, 1], ["nan", 1], [0, 1e39])),
        *({"clamp": clamp, "dtype": "int8"} for clamp in ([0, 128], [0.5, 1], [0, "inf"])),
        {"clamp": [0, 1], "gradient": True},
    ],
)
def test_a_bad_clamp_is_refused(fields):
    with pytest.raises(UsageError, match="clamp: "):
        Case.from_dict(line("max", [1, 2], 2, **fields))


def test_a_case_gives_its_geometry_under_a_dialect():
    case = Case.from_dict(line("max", [1, 2, 3, 4], 1, stride=2, ceil_mode=True))
    kept = case.under(Dialect(last_ceil_window="kept"))
    assert (case.output_shape, kept.output_shape, kept) == ((1, 1, 2), (1, 1, 3), case)
    assert Case.from_dict(line("max", [1, 2], 2, auto_pad="SAME_LOWER")).resolved_pads == (1, 0)
    with pytest.raises(InvalidPool, match="torch"):
        assert Case.from_dict(line("max", [1, 2], 2, pads=2)).under("torch").output_shape
