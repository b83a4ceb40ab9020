import pytest
from hypothesis import given

from poolcheck import suites
from poolcheck.cases.space import Space
from poolcheck.cases.validity import invalidity
from poolcheck.features.names import EDGE_CLASSES
from poolcheck.features.of_case import features
from poolcheck.ops import DEFAULT_OPS
from poolcheck.suites import strategies


@pytest.fixture(scope="module")
def search():
    return list(suites.cases("search"))


@pytest.fixture(scope="module")
def grid():
    return list(suites.cases("grid"))


@given(strategies.cases(ops=["avg"], ranks=[2], dtypes=["float16"]))
def test_the_public_strategy_keeps_to_what_is_asked(case):
    assert (case.op, case.rank, case.dtype) == ("avg", 2, "float16")


def test_generated_cases_are_valid_and_nearly_all_distinct(search, grid):
    assert not [case for case in search + grid if invalidity(case)]
    assert len(set(search)) > 0.97 * len(search) > 2500


def test_a_seed_repeats_and_another_differs():
    first, again, other = (list(suites.cases("search", "quick", seed)) for seed in (1, 1, 2))
    assert first == again
    assert len(set(first) & set(other)) < len(first) / 10


def test_the_default_suites_reach_every_edge_class(search, grid):
    every = (*search, *grid, *suites.cases("invalid"))
    assert set(EDGE_CLASSES) <= frozenset().union(*map(features, every))


def test_the_grid_reaches_the_region_of_paddle2onnxs_own_test(grid):
    region = [
        case
        for case in grid
        if case.is_sliding
        and case.rank == 2
        and all(7 <= kernel <= 10 for kernel in case.kernel)
        and all(10 <= side <= 20 for side in case.input_shape[2:])
    ]
    assert {case.op for case in region} == {"max", "avg"}
    assert {"padding", "SAME"} <= frozenset().union(*map(features, region))


def test_a_smaller_profile_is_part_of_a_larger_one(grid):
    assert set(suites.cases("grid", "quick")) <= set(grid)


def test_nothing_opt_in_is_drawn_unless_it_is_named(search, grid):
    listed = [case for name in ("invalid", "regressions", "large") for case in suites.cases(name)]
    every = [*search, *grid, *listed]
    assert {case.variant for case in every} == {(op, False) for op in DEFAULT_OPS}
    assert {case.op for case in suites.cases("grid", "quick", ops=["lp"])} == {"lp"}
    assert all(case.quantization for case in suites.cases("search", "quick", quantized=True))


@pytest.mark.parametrize("edge", ["padding", "overhang", "uneven pads", "dilation", "SAME"])
@pytest.mark.parametrize("size", ["16 or more channels", "wide output", "window past 255 taps"])
def test_each_edge_class_meets_each_size(grid, edge, size):
    assert {case.op for case in grid if {edge, size} <= features(case)} == {"max", "avg"}


@pytest.mark.parametrize(
    "supports",
    [
        {"op": ["avg"], "rank": [2], "dtype": ["int8"], "quantization": [True], "dilation": [1]},
        {"op": ["max"], "kernel": [7], "stride": [8], "pads": [0], "layout": ["channels_last"]},
        {"op": ["adaptive_avg"], "output_size": [7], "gradient": [False], "unbatched": [False]},
        {"op": ["avg"], "auto_pad": ["VALID", "SAME_UPPER"], "divisor_override": [True]},
    ],
)
def test_a_narrow_space_gets_the_whole_profile(supports):
    space = Space.of(supports)
    drawn = set(suites.cases_within(space, "grid", "quick", 0))
    assert (len(drawn) > 1800, [case for case in drawn if space.refusal(case)]) == (True, [])


def test_the_stored_suites():
    assert len(list(suites.cases("upstream"))) == 388
    large = list(suites.cases("large"))
    assert (1, 12, 96, 128, 128) in {case.input_shape for case in large}
    assert max(case.input_shape[0] for case in large) == 65_536
    assert max(case.input_shape[-1] for case in large) > 2**24
