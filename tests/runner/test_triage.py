"""Failures are sorted into their causes: unrelated ones stay apart, and one defect stays one."""

import pytest
from driving import backend_file, case_file, in_process, judged, line

from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, holds
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.triage import regions
from poolcheck.suites import cases

LOWEST, NAN, INF = -3.4028234663852886e38, float("nan"), float("inf")
LOWER = {"auto_pad": "SAME_LOWER"}
RUN = "run", "-b", "mine.py:pool", "--profile=quick", "--op=max", "--dtype=float32"


def test_errors_without_words_are_told_apart_by_their_cases(here):
    source = """
def pool(case, x):
    assert max(case.dilation) < 2
    assert not case.ceil_mode
    return plain.forward(case, x)
pool.supports = {"return_indices": [False]}
"""
    backend_file(here, source)
    regions = sorted(finding["region"] for finding in in_process(*RUN).failing)
    assert regions == [[["max", "ceil mode"]], [["max", "dilation"]]]


def test_crashes_on_empty_inputs_do_not_claim_the_ordinary_ones(here):
    source = """
def pool(case, x):
    if not x.size:
        os.abort()
    return plain.forward(case, x)
"""
    backend_file(here, source)
    clauses = [clause for f in in_process(*RUN).failing for clause in f["region"]]
    assert {clause[-1] for clause in clauses} == {"empty batch", "empty axis"}


@pytest.mark.parametrize(
    ("condition", "needs"),
    [("not len(x)", ["empty batch"]), ("case.auto_pad == 'VALID'", ["VALID"])],
)
def test_a_padding_mode_is_a_trigger_only_if_the_other_one_passes(here, condition, needs):
    source = f"""
def pool(case, x):
    assert not ({condition})
    return plain.forward(case, x)
pool.supports = {{"auto_pad": ["SAME_UPPER", "VALID"], "pads": [0], "return_indices": [False]}}
"""
    backend_file(here, source)
    (finding,) = in_process(*RUN).failing
    assert finding["triggers"] == needs
    assert max(finding["case"]["input_shape"]) == 1


def test_a_huge_case_is_reported_as_it_is(here):
    spec = backend_file(here, "def pool(case, x):\n    return x[..., :-2000] + 1")
    huge = {"op": "max", "input_shape": [1, 1, 5000], "kernel": 2001}
    (finding,) = in_process("replay", case_file(here, huge), "-b", spec).failing
    assert (finding["case"]["input_shape"], finding["confirmed"]) == ([1, 1, 5000], False)


def test_a_fault_that_we_know_has_its_name_without_a_baseline(here):
    cases = case_file(here, line("max", [1, 2, 3, 4], 2, dilation=2, auto_pad="SAME_UPPER"))
    (finding,) = in_process("replay", cases, "-b", "onnxruntime").failing
    assert finding["id"] == "onnxruntime-same-ignores-dilation"


def test_a_rule_may_bear_only_on_the_windows_that_another_gives():
    case = {"op": "max", "input_shape": [1, 1, 2, 1, 2], "input": [1, 2, 3, 4], **LOWER}
    case |= {"kernel": 1, "stride": [2, 1, 2]}
    failure = Diagnosis(
        judged(case, [[[2]]])
    )  # Both axes are cropped, and the first at the other end.
    assert not failure.follows(("same-crops",)) and not failure.follows(("same-lower-depth",))
    assert failure.follows(("same-crops", "same-lower-depth"))


@pytest.mark.parametrize(("start", "follows"), [(-INF, True), (LOWEST, True), (0, False)])
def test_a_maximum_that_skips_nan_is_left_with_its_start_value(start, follows):
    failure = Diagnosis(judged(line("max", [NAN], 1), [start], dialect="torch"))
    assert failure.follows(("skips-nan",)) == follows


def test_a_region_holds_the_cases_that_it_was_drawn_around(here):
    population = list(map(features, cases("grid", "quick")))
    for start in range(0, 150, 3):
        members = population[start : start + 3]
        region = regions.simplified([regions.clause_around(members)])
        assert all(holds(region, member) for member in members)


def test_a_persons_clauses_stay_and_only_what_they_lack_is_added():
    own = (Clause(("max or avg", "padding", "not quantized")), Clause(("lp", "auto_pad")))
    more = Clause(("max", "padding", "3D")), Clause(("lp", "SAME_LOWER"))
    assert regions.joined(own, more) == (*own, more[0])
