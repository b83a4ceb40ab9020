"""Each changed rule names the answer of a kernel that has its fault, and no other answer."""

import math
from dataclasses import replace

import numpy as np
import pytest
from driving import judged, line
from hypothesis import given, settings
from hypothesis import strategies as st

from poolcheck import Case, expected
from poolcheck.arrays import inputs
from poolcheck.dialects.dialect import PORTABLE, Dialect, dialect_of
from poolcheck.ops import OPS
from poolcheck.oracles.reading import reading_of
from poolcheck.oracles.rules import RULES
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.judge import judge
from poolcheck.runner.result import CaseResult
from poolcheck.suites.strategies import cases
from poolcheck.workers.wire import Answer, pack

INF, NAN, HIGHEST = math.inf, math.nan, float(np.finfo("f4").max)
CEIL, COUNTED = {"stride": 2, "ceil_mode": True}, {"count_include_pad": True}
UPPER, LOWER = {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}
INDICES, GRADIENT = {"return_indices": True}, {"gradient": True}


def block(shape, values, kernel, **fields):
    return {"op": "max", "input_shape": shape, "input": values, "kernel": kernel} | fields


def adaptive(values, size):
    shape = [1, 1, len(values)]
    return {"op": "adaptive_avg", "input_shape": shape, "input": values, "output_size": size}


def fractional(sides, size, u):
    """Each cell holds its own index, so the output shows where the windows lie."""
    fields = {"op": "fractional_max", "output_size": [1, size], "random_u": u}
    return block([1, 1, *sides], list(range(math.prod(sides))), 1) | fields


def int8(*parameters):
    names = "scale", "zero_point", "output_scale", "output_zero_point"
    return {"dtype": "int8", "quantization": dict(zip(names, parameters, strict=False))}


def square_of_127(side):
    shape = [1, 1, side, side]
    return {"op": "global_avg", "input_shape": shape, "fill": "constant"} | int8(1, -128)


def fault(case, values=None, dialect="portable", **parts):
    return case, dialect, parts | ({} if values is None else {"values": values})


HALVES = line("avg", [-1, -2, 0, 1], 2, stride=2, **int8(1, 0))
# Worked out from each rule's text. A part of the answer that is not given is right.
FAULTS = {
    "same-ignores-dilation": fault(line("max", [1, 2, 3], 2, dilation=2, **UPPER), [3, 2]),
    "same-crops": fault(line("avg", [1, 2, 3, 4], 1, stride=4, **UPPER), [2]),
    "same-odd-cell": fault(line("max", [1, 2, 3], 2, **UPPER), [1, 2, 3]),
    "same-lower-depth": fault(
        block([1, 1, 2, 1, 2], [1, 2, 3, 4], [2, 1, 2], **LOWER), [[[3, 4]], [[3, 4]]]
    ),
    "same-lower-rounds-down": fault(line("max", [1, 2, 3, 4, 5], 4, stride=2, **LOWER), [3, 5]),
    "same-lower-floored": fault(line("max", [1, 2, 3, 4, 5], 2, stride=2, **LOWER), [3, 5]),
    "ignores-auto-pad": fault(line("max", [1, 2, 3], 2, **UPPER), [2, 3]),
    "ignores-dilation": fault(line("max", [1, 2, 3], 2, dilation=2), [2, 3]),
    "taps-ignore-dilation": fault(line("max", [1, 2, 3], 2, dilation=2), [2]),
    "ignores-pads": fault(line("max", [1, 2, 3], 2, pads=1), [2, 3]),
    "begin-pad-at-end": fault(line("max", [1, 2, 3], 2, pads=1), [2, 3, 3]),
    "begin-pad-twice": fault(line("max", [1, 2, 3], 2, pads=[1, 0]), [1, 2, 3, 3]),
    "pads-swapped": fault(line("max", [1, 2, 3], 2, pads=[1, 0]), [2, 3, 3]),
    "pads-interleaved": fault(
        block([1, 1, 2, 2], [1, 2, 3, 4], 2, pads=[1, 1, 0, 0]), [[2], [4], [4]]
    ),
    "axes-reversed": fault(block([1, 1, 2, 2], [1, 2, 3, 4], [1, 2]), [[3, 4]]),
    "stride-is-kernel": fault(line("max", [1, 2, 3, 4], 2), [2, 4]),
    "keeps-last-window": fault(line("max", [1, 2], 1, **CEIL), [1, -INF]),
    "drops-last-window": fault(line("max", [1, 2], 1, **CEIL), [1], "ncnn"),
    "ignores-ceil-mode": fault(line("max", [1, 2, 3], 2, **CEIL), [2]),
    "drop-forgets-pad": fault(line("max", [1, 2], 2, pads=1, **CEIL), [1]),
    "ceil-with-auto-pad": fault(line("max", [1, 2, 3], 2, auto_pad="VALID", **CEIL), [2, 3]),
    "negative-remainder": fault(line("max", [1, 2], 3, **CEIL), [2, -INF]),
    "ceil-pads-twice": fault(line("max", [1, 2], 2, pads=1, **CEIL), [1, 2, -INF, -INF]),
    "overhang-split": fault(line("max", [1, 2, 3, 4], 3, stride=3, ceil_mode=True), [2, 4]),
    "always-ceil": fault(line("max", [1, 2, 3], 2, stride=2), [2, 3]),
    "adaptive-floor-end": fault(adaptive([1, 2, 3, 4, 5], 3), [1, 2.5, 4.5]),
    "adaptive-fixed-window": fault(adaptive([1, 2, 3, 4, 5], 3), [2, 3, 4]),
    "divisor-begin-pad": fault(line("avg", [2, 4], 2, pads=[0, 1], **COUNTED), [3, 4]),
    "counts-overhang": fault(line("avg", [1, 2, 3], 2, **CEIL, **COUNTED), [1.5, 1.5]),
    "omits-overhang": fault(line("avg", [1, 2, 3], 2, **CEIL, **COUNTED), [1.5, 3], "ncnn"),
    "counts-pads": fault(line("avg", [2, 4], 2, pads=1), [1, 3, 2]),
    "whole-kernel": fault(line("avg", [1, 2, 3], 2, **CEIL), [1.5, 1.5]),
    "omits-pads": fault(line("avg", [2, 4], 2, pads=1, **COUNTED), [2, 3, 4]),
    "ignores-override": fault(line("avg", [2, 4], 2, divisor_override=1), [3]),
    "rescales-override": fault(line("avg", [2, 4], 2, pads=1, divisor_override=1), [4, 6, 8]),
    "skips-nan": fault(line("avg", [2, NAN, 4], 3), [3]),
    "skips-non-finite": fault(line("avg", [2, INF, 4], 3), [3]),
    "starts-from-lowest": fault(line("max", [-INF], 1, dtype="float16"), [-65504]),
    "starts-from-lowest-float32": fault(line("max", [-1e300], 1, dtype="float64"), [-HIGHEST]),
    "starts-from-zero": fault(line("max", [-1, -2, 3], 2), [0, 3]),
    "starts-from-minus-127": fault(line("max", [-128, 5], 1, **int8(1, 3)), [-127, 5]),
    "pads-with-zero": fault(line("max", [-1, -3], 2, pads=1), [0, -1, 0]),
    "starts-from-finite": fault(line("max", [-2e4, -1], 1), [-1e4, -1]),
    "forgets-at-nan": fault(line("max", [9, 8, NAN, 1, 2], 3), [NAN, 1, 2], "torch"),
    "whole-tensor-indices": fault(block([1, 2, 2], [1, 2, 3, 4], 2, **INDICES), indices=[1, 3]),
    "column-major-indices": fault(block([1, 1, 2, 2], [1, 4, 2, 3], 2, **INDICES), indices=[2]),
    "padded-indices": fault(line("max", [1, 2], 2, pads=[1, 0], **INDICES), indices=[1, 2]),
    "empty-window-points-outside": fault(
        line("max", [1, 2], 2, pads=1, dilation=3, **INDICES), indices=[2]
    ),
    "unset-index-lacks-depth": fault(
        block([1, 1, 2, 1, 2], [-INF] * 4, 1, **INDICES), indices=[0, 1, 0, 1]
    ),
    "index-left-at-start": fault(line("max", [5, -INF], 1, **INDICES), indices=[0, 0]),
    "gradient-follows-minus-one": fault(
        block([1, 2, 1], [1, -INF], 1, **GRADIENT), gradient=[3, 0]
    ),
    "shares-ties": fault(line("max", [1, 1], 2, **GRADIENT), None, "torch", gradient=[0.5, 0.5]),
    "splits-ties": fault(line("max", [1, 1], 2, **GRADIENT), None, "torch", gradient=[0.25, 0.75]),
    "gradient-overwrites": fault(line("max", [1, 3, 2], 2, **GRADIENT), gradient=[0, 2, 0]),
    "not-requantized": fault(line("max", [10, 20], 2, **int8(1, 0, 2, 3)), [20]),
    "ignores-output-zero-point": fault(line("max", [10, 20], 2, **int8(1, 0, 2, 5)), [10]),
    "ignores-zero-point": fault(line("max", [10, 20], 2, **int8(1, 4, 2, 0)), [10]),
    "pads-without-zero-point": fault(
        line("avg", [40, 40], 3, pads=1, **COUNTED, **int8(1, 10)), [27, 27]
    ),
    "truncates": fault(line("avg", [-1, -2, -2], 3, **int8(1, -10)), [-1]),
    "truncates-about-zero-point": fault(line("avg", [1, 1, 2], 3, **int8(1, 10)), [2]),
    "rounds-down": fault(line("avg", [-1, -1, -2], 3, **int8(1, 0)), [-2]),
    "no-saturation": fault(line("max", [100], 1, **int8(1, 0, 0.5, 0)), [-56]),
    "accumulator-of-32-bits": fault(square_of_127(2902), [[-128]]),
    "accumulator-of-16-bits": fault(square_of_127(17), [[-100]]),
    "channels-mixed": fault(block([1, 2, 2], [1, 2, 3, 4], 1, **int8(1, 0)), [1, 3, 2, 4]),
    "one-step-off": fault(line("avg", [10, 10], 2, **int8(1, 0)), [9]),
    "lp-keeps-sign": fault(
        line("lp", [4, -1, 9], 1, p=0.5, **GRADIENT), [4, NAN, 9], gradient=[1, NAN, 3]
    ),
    "lp-takes-absolute": fault(line("lp", [1, -3], 2, p=1), [4], "torch"),
    "lp-scales-to-kernel": fault(
        line("lp", [1, 2, 3], 2, p=1, **CEIL, **GRADIENT), [3, 6], gradient=[1, 1, 4]
    ),
    "lp-averages": fault(line("lp", [1, 7], 2, p=2, **GRADIENT), [5], gradient=[0.1, 0.7]),
    "lp-skips-nan": fault(line("lp", [1, NAN, 3], 3, p=1), [6]),
    "lp-no-root": fault(line("lp", [3, 4], 2, p=2, **GRADIENT), [25], gradient=[6, 8]),
    "unpool-adds": fault(line("max_unpool", [0, 0.1, 0, 0], 3, pads=[1, 0]), [0, 0.3, 0, 0]),
    "unpool-gradient-to-all": fault(line("max_unpool", [1, 5, 2], 2, **GRADIENT), gradient=[2, 2]),
    "lone-window-first": fault(fractional((1, 3), 1, 0.5), [0], "torch"),
    "lone-window-last": fault(fractional((1, 3), 1, 0.5), [2], "paddle"),
    "samples-reversed": fault(fractional((1, 6), 3, [0.5, 0.7]), [0, 2, 5]),
    "first-sample-everywhere": fault(fractional((1, 6), 3, [0.5, 0.7]), [0, 2, 5]),
    "ignores-sample": fault(fractional((1, 6), 3, 0.7), [0, 2, 5]),
    "sample-shifts-windows": fault(fractional((1, 6), 3, 0.7), [1, 4, 5]),
    "whole-fractional-step": fault(fractional((1, 6), 3, 0.7), [0, 2, 5]),
    "through-float32": fault(line("avg", [0.1], 1, dtype="float64"), [np.float32(0.1)]),
    "narrow-accumulator": fault(line("avg", [2048] + [1] * 7, 8, dtype="float16"), [256]),
    "wraps-int64": fault(line("max", [2**32 + 5], 1, dtype="int64"), [5]),
    "truncates-bfloat16": fault(line("avg", [128, 129, 129, 129], 4, dtype="bfloat16"), [128]),
    "nan-to-minus-infinity": fault(line("avg", [NAN, 1], 2), [-INF]),
    "clamps-to-finite": fault(line("max", [INF], 1), [HIGHEST]),
    "merges-pad": fault(line("max", [0, -1], 2, neighbours={"pad": [1, 0]}), [-1]),
    "merges-pad-uncounted": fault(line("avg", [0, 4], 2, neighbours={"pad": [1, 0]}), [4]),
    "loses-activation": fault(line("max", [-1, 9], 1, neighbours={"clip": [0, 6]}), [-1, 9]),
    "ignores-clamp": fault(line("max", [-1, 9], 1, clamp=[0, 6]), [-1, 9]),
    "ignores-clamp-min": fault(line("max", [-1, 9], 1, clamp=[0, 6]), [-1, 6]),
    "ignores-clamp-max": fault(line("max", [-1, 9], 1, clamp=[0, 6]), [0, 9]),
    "clamps-input": fault(line("avg", [-1, 9], 2, clamp=[0, 6]), [3]),
    "ties-to-even": fault(HALVES, [-2, 0], Dialect(quantized_ties="up")),
    "ties-away": fault(HALVES, [-2, 1], Dialect(quantized_ties="up")),
    "ties-up": fault(HALVES, [-1, 1], Dialect(quantized_ties="even")),
    "ties-either-way": fault(HALVES, [-1, 0], Dialect(quantized_ties="away")),
    "keeps-garbage": fault(line("max", [1, 2, 9], 1, clamp=[0, 6], **int8(1, 0)), [1, 123, -127]),
}
UNPREDICTABLE = ("accumulator-of-32-bits", "accumulator-of-16-bits")
# These allow more answers than the oracle does, the right one among them.
WIDENING = (
    *UNPREDICTABLE,
    *("one-step-off", "through-float32", "narrow-accumulator", "starts-from-finite"),
    *("truncates-bfloat16", "ties-either-way", "keeps-garbage"),
)


def answered(fields, dialect, parts):
    case, dialect = Case.from_dict(fields), dialect_of(dialect)
    result = expected(case, dialect)
    for part, given_ in parts.items():
        right = getattr(result, part)
        array = np.array(given_, right.dtype)
        if array.ndim == 0:
            array = np.full_like(right, given_)
        elif array.size == right.size and array.ndim == 1:
            array = array.reshape(right.shape)
        result = replace(
            result, **{part: array.reshape(right.shape[:2] + array.shape[-case.rank :])}
        )
    arrays = result.values, result.indices, result.gradient, None
    answer = Answer("returned", parts=tuple(None if a is None else pack(a) for a in arrays))
    return CaseResult(case, dialect, answer, judge(case, dialect, answer))


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_names_its_fault_and_not_the_right_answer(rule):
    case, dialect, parts = FAULTS[rule]
    faulty, right = answered(case, dialect, parts), answered(case, dialect, {})
    assert (faulty.judgement.outcome, Diagnosis(faulty).follows((rule,))) == ("fail", True)
    assert (right.judgement.outcome, Diagnosis(right).follows((rule,))) == ("pass", False)
    if "values" in parts:  # A right index or gradient passes under any rule.
        assert Diagnosis(right).refutes((rule,)) == (rule not in WIDENING)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule not in UNPREDICTABLE])
def test_a_rule_does_not_name_an_arbitrary_answer(rule):
    case, dialect, parts = FAULTS[rule]
    arbitrary = answered(case, dialect, dict.fromkeys(parts, 37))
    assert (arbitrary.judgement.outcome, Diagnosis(arbitrary).follows((rule,))) == ("fail", False)


@pytest.mark.parametrize("rule", UNPREDICTABLE)
def test_an_accumulator_is_not_blamed_for_a_sum_that_fits_it(rule):
    assert not Diagnosis(answered(square_of_127(11), "portable", {"values": 37})).follows((rule,))


@pytest.mark.parametrize("p", [1, 2, 0.5])
def test_no_lp_rule_explains_a_gradient_that_has_only_lost_its_sign(p):
    case = line("lp", [-3], 1, p=p, **GRADIENT)
    assert Diagnosis(answered(case, "portable", {"gradient": [1]})).rules() == []


@pytest.mark.parametrize("rule", [name for name, rule in RULES.items() if rule.convention])
def test_a_rules_convention_accepts_its_fault(rule):
    case, dialect, parts = FAULTS[rule]
    accepting = dialect_of(dialect).changed(**RULES[rule].convention)
    assert answered(case, accepting, parts).judgement.outcome != "fail"


def under(case, names):
    reading = reading_of(case, PORTABLE)
    for name, rule in RULES.items():
        if name in names and rule.is_for(reading):
            reading = rule.change(reading)
    return reading


def test_an_index_past_its_plane_receives_no_gradient():
    case = Case("max", (1, 2, 1), "float64", kernel=(1,), gradient=True)
    reference = under(case, {"whole-tensor-indices"}).reference()
    assert reference.backward.gradient.ravel().tolist() == [1, 0]


@settings(max_examples=300)
@given(
    cases(ops=list(OPS)) | cases(quantized=True),
    st.sets(st.sampled_from(list(RULES)), min_size=3, max_size=12),
)
def test_any_rules_together_stay_inside_the_arrays(case, names):
    reading = under(case, names)
    if all(axis.size > 0 for axis in reading.axes):
        with np.errstate(all="ignore"):
            reference = reading.reference()
            assert reference.shape[:2] == case.input_shape[:2]
            if case.dtype in inputs.FLOAT_DTYPES:
                assert reference.backward.gradient.shape == reference.gradient_shape


def test_a_sum_that_overflows_is_not_called_a_truncation():
    case = {"op": "global_avg", "input_shape": [1, 1, 2902, 2902], "dtype": "uint8"}
    case |= {"fill": "constant", "quantization": {"scale": 1, "zero_point": 0}}
    failure = judged(case, np.zeros((1, 1, 1, 1), np.uint8))
    assert Diagnosis(failure).rules() == ["accumulator-of-32-bits", "accumulator-of-16-bits"]
