"""Failures are sorted into their causes: unrelated ones stay apart, and one defect stays one."""

import pytest
from driving import backend_file, case_file, judged, line, poolcheck

from poolcheck.region import Clause
from poolcheck.runner.gate import Gate
from poolcheck.runner.reduce.cause import Cause
from poolcheck.runner.reduce.causes import Causes
from poolcheck.runner.reduce.faces import defects
from poolcheck.workers.wire import Answer

LOWEST, NAN, INF = -3.4028234663852886e38, float("nan"), float("inf")
LOWER = {"auto_pad": "SAME_LOWER"}
RUN = "run", "-b", "mine.py:pool", "--profile=quick", "--op=max", "--dtype=float32", "-j1"


def cause(failure, rule="", count=0, needs=()):
    found = Cause(failure, Clause(needs), rule, count=count, region=(Clause(needs),))
    found.learn([failure])
    return found


def test_errors_without_words_are_told_apart_by_their_cases(tmp_path):
    source = """
def pool(case, x):
    assert max(case.dilation) < 2
    assert not case.ceil_mode
    return plain.forward(case, x)
pool.supports = {"return_indices": [False]}
"""
    backend_file(tmp_path, source)
    regions = sorted(finding["region"] for finding in poolcheck(tmp_path, *RUN).failing)
    assert regions == [[["max", "ceil mode"]], [["max", "dilation"]]]


def test_crashes_on_empty_inputs_do_not_claim_the_ordinary_ones(tmp_path):
    source = """
def pool(case, x):
    if not x.size:
        os.abort()
    return plain.forward(case, x)
"""
    backend_file(tmp_path, source)
    clauses = [clause for f in poolcheck(tmp_path, *RUN).failing for clause in f["region"]]
    assert {clause[-1] for clause in clauses} == {"empty batch", "empty axis"}


def test_a_case_that_hangs_alone_is_no_victim_of_earlier_calls(tmp_path):
    source = """
called = []
def pool(case, x):
    if case.kernel == (3,):
        os.abort() if called else time.sleep(999)
    called.append(case)
    return plain.forward(case, x)
"""
    cases = case_file(tmp_path, line("max", [1, 2], 2), line("max", [1, 2, 3], 3))
    ran = poolcheck(tmp_path, "replay", cases, "-b", backend_file(tmp_path, source), "--timeout=.3")
    assert [(f["kind"], f["earlier"]) for f in ran.failing] == [("timeout", [])]


def test_a_rule_may_bear_only_on_the_windows_that_another_gives():
    case = {"op": "max", "input_shape": [1, 1, 2, 1, 2], "input": [1, 2, 3, 4], **LOWER}
    case |= {"kernel": 1, "stride": [2, 1, 2]}
    failure = judged(case, [[[2]]])  # Both axes are cropped, and the first at the other end.
    assert not failure.follows(("same-crops",)) and not failure.follows(("same-lower-depth",))
    assert failure.follows(("same-crops", "same-lower-depth"))


@pytest.mark.parametrize(("start", "follows"), [(-INF, True), (LOWEST, True), (0, False)])
def test_a_maximum_that_skips_nan_is_left_with_its_start_value(start, follows):
    failure = judged(line("max", [NAN], 1), [start], dialect="torch")
    assert failure.follows(("skips-nan",)) == follows


@pytest.mark.parametrize(("others", "stays"), [([], False), ([(INF, -LOWEST)], True)])
def test_a_rule_is_dropped_only_if_the_others_explain_all_its_cases(others, stays):
    nan, *failures = (
        judged(line("max", [x], 1), [y], dialect="torch") for x, y in [(NAN, LOWEST), *others]
    )
    clamps, skips = cause(nan, "clamps-to-finite"), cause(nan, "skips-nan", count=5)
    causes = Causes([clamps, skips], Gate())
    causes.drop_needless([nan, *failures])
    assert list(causes) == [clamps] * stays + [skips]


def test_stray_answers_go_with_the_fault_that_also_crashes():
    cropped = {"op": "avg", "input_shape": [1, 1, 1, 2], "kernel": [3, 1], "stride": [1, 2]} | LOWER
    counts = cause(judged(line("avg", [3], 3, **LOWER), [1]), "counts-pads", 260)
    crops = cause(judged(cropped, [[37]]), "same-crops", 60)
    crash = cause(judged(cropped, Answer("crash", "killed by SIGABRT")), count=3)
    stray = cause(judged(cropped, [[38]]), count=5)
    assert defects([counts, crops, crash, stray], False) == [[counts], [crops, stray, crash]]


@pytest.mark.parametrize(("count", "findings"), [(2, 1), (50, 2)])
def test_a_few_cases_beside_a_region_are_its_corner(count, findings):
    dilated = line("max", [1, 2, 3], 2, dilation=2)
    main = cause(judged(dilated, [37]), count=100, needs=("max", "dilation"))
    padded = judged(dilated | {"pads": 1, "ceil_mode": True}, [37, 37, 37])
    corner = cause(padded, count=count, needs=("max", "ceil mode"))
    assert len(defects([main, corner], False)) == findings
