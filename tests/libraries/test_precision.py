"""The rules that name the libraries' faults, on answers that were seen. These need no library."""

from math import inf, nan

import pytest
from driving import line

from poolcheck import Case
from poolcheck.arrays.inputs import RANGES, cast
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.judge import judge
from poolcheck.runner.result import CaseResult
from poolcheck.workers.wire import Answer, pack

TOP = RANGES["float32"].highest


def explanations(op, dtype, values, kernel, got):
    case = Case.from_dict(line(op, values, kernel, dtype=dtype))
    answer = Answer("returned", "", "", (pack(cast([[got]], dtype)), None, None, None))
    verdict = judge(case, PORTABLE, answer)
    assert verdict.outcome == "fail"
    return Diagnosis(CaseResult(case, PORTABLE, answer, verdict)).rules()


@pytest.mark.parametrize(
    ("rule", "op", "dtype", "values", "kernel", "follows", "does_not"),
    [
        ("through-float32", "max", "int32", [2**24 + 1, 2], 2, [2**24], [2**24 - 1]),
        ("through-float32", "max", "int32", [2**31 - 1], 1, [-(2**31)], [0]),
        ("through-float32", "max", "int64", [2**40 + 1], 1, [2**40], [1]),
        ("through-float32", "max", "float64", [1e300, 1], 1, [TOP, 1], [7, 1]),
        ("through-float32", "max", "float64", [1e300, 1], 1, [inf, 1], [-inf, 1]),
        ("through-float32", "avg", "float64", [1, 0, 0], 3, [0.3333333432674408], [0.3334]),
        ("through-float32", "avg", "float64", [inf, 0], 2, [TOP / 2], [TOP / 3]),
        ("wraps-int64", "max", "int64", [2**32 + 1, 5], 2, [5], [1]),
        ("truncates-bfloat16", "avg", "bfloat16", [11, 0, 0, 0, 0], 5, [2.1875], [2.171875]),
        ("narrow-accumulator", "avg", "float16", [534, 427, 205, 636, 503], 5, [460.75], [450]),
        ("narrow-accumulator", "avg", "float16", [2000] * 49, 49, [inf], [7]),
        ("clamps-to-finite", "max", "float32", [inf, -inf], 1, [TOP, -TOP], [TOP, 0]),
        ("clamps-to-finite", "avg", "float32", [inf, nan], 1, [TOP, nan], [TOP, 0]),
        ("clamps-to-finite", "avg", "float32", [inf, nan], 1, [TOP, -TOP], [nan, nan]),
        ("nan-to-minus-infinity", "avg", "float32", [nan, 1], 1, [-inf, 1], [0, 1]),
        ("starts-from-finite", "max", "float32", [-1e9, -1], 1, [-(2**24), -1], [-1e9, -2]),
    ],
)
def test_a_rule_explains_its_fault_and_no_other(rule, op, dtype, values, kernel, follows, does_not):
    assert rule in explanations(op, dtype, values, kernel, follows)
    assert rule not in explanations(op, dtype, values, kernel, does_not)
