"""The bounds blame no right kernel, and still catch a small fault."""

import math
from collections import Counter

import numpy as np
import pytest
from driving import line

from poolcheck import Case, Result, expected
from poolcheck.adapters.spec import parse_spec
from poolcheck.arrays import inputs
from poolcheck.cases.fields import Quantization
from poolcheck.dialects.dialect import PORTABLE, dialect_of
from poolcheck.oracles.differences import compare
from poolcheck.oracles.reading import reference_for
from poolcheck.runner.asking import Asker
from poolcheck.runner.judge import judge
from poolcheck.workers.backend import Loader

BYTES = "int8", "uint8"  # Neither framework has int16 kernels.
POWERS = (1, 2, 2, 3, 4, 7, 0.5, 1.5, 0.3, 1.01, 2.3, math.inf)


def pick(chance, choices):
    return choices[chance.randint(len(choices))]


def windows(chance, ops, ranks, padded):
    """Without ceil mode or dilation, where the frameworks have faults of their own."""
    op, rank = pick(chance, ops), pick(chance, ranks)
    longest = pick(chance, [(12, 6, 3)] * 9 + [(300, 20, 7)])[rank - 1]
    kernel = chance.randint(1, longest + 1, rank)
    lengths = (kernel + chance.randint(0, 5, rank)).tolist()
    shape = (pick(chance, [1, 2]), pick(chance, [1, 2, 3, 8, 17]), *lengths)
    if op.startswith("global"):
        return Case(op, shape)
    pads = chance.randint(0, kernel // 2 + 1) * padded
    sizes = {"kernel": kernel, "stride": chance.randint(1, 4, rank), "pads": np.tile(pads, 2)}
    return Case(op, shape, **{name: tuple(each.tolist()) for name, each in sizes.items()})


def lp_cases(count, dtypes, ranks, padded):
    """Cells of every size that the type has. A few cases have negative ones, or zeros."""
    chance = np.random.RandomState(0)
    for _ in range(count):
        case = windows(chance, ["lp", "lp", "global_lp"], ranks, padded)
        dtype, p = pick(chance, dtypes), pick(chance, POWERS)
        top = math.log(inputs.RANGES[dtype].highest)
        centre = chance.uniform(-1, 1) * pick(chance, [1, 1, top / 4, top])
        logarithms = chance.normal(centre, pick(chance, [0, 0.3, 1, top / 8]), case.cells)
        x = np.exp(logarithms.clip(-top, top - 0.01))
        # At a zero, a p below 1 has an infinite slope, which torch turns into NaN.
        factors = pick(chance, [[1]] * 4 + [[1, 1, -1], [1, 0] if p >= 1 else [1]])
        x = inputs.cast(x * chance.choice(factors, case.cells), dtype)
        yield case.replace(dtype=dtype, p=p, gradient=True, input=inputs.numbers(x))


def quantised_cases(count, requantises):
    chance = np.random.RandomState(0)
    for _ in range(count):
        case = windows(chance, ["avg", "avg", "global_avg", "max"], [1, 2, 2, 3], True)
        dtype = pick(chance, BYTES)
        lowest, highest = inputs.RANGES[dtype][:2]
        scale, zero = 10 ** chance.uniform(-4, 2), chance.randint(lowest, highest + 1)
        output = scale * 2 ** chance.uniform(-2, 2), chance.randint(lowest, highest + 1)
        x = chance.randint(chance.randint(lowest, highest), highest + 1, case.cells)
        yield case.replace(
            dtype=dtype,
            input=tuple(x.tolist()),
            count_include_pad=case.op == "avg" and pick(chance, [False, True]),
            quantization=Quantization(scale, zero, *(output if requantises else (scale, zero))),
        )


def judged(spec, cases):
    """The cases of each outcome."""
    loader = Loader(parse_spec(spec), 60)
    try:
        backend = loader.backend(print)
        cases = [case for case in cases if not backend.space.refusal(case)]
        with Asker(backend) as asker:
            answers = asker.answers(cases)
    finally:
        loader.stop()
    outcomes = {"pass": [], "fail": [], "unspecified": [], "unsupported": []}
    for case, answer in zip(cases, answers, strict=True):
        outcomes[judge(case, backend.dialect, answer).outcome].append(case)
    return outcomes


def test_torch_is_within_the_bounds():
    drawn = [
        *lp_cases(1200, inputs.FLOAT_DTYPES, [1, 2, 2, 3], False),
        *quantised_cases(800, False),
    ]
    outcomes = judged("torch", drawn)
    assert outcomes["fail"] == []
    passed = Counter(case.dtype for case in outcomes["pass"])
    assert min(passed[dtype] for dtype in (*inputs.FLOAT_DTYPES, *BYTES)) > 100


@pytest.mark.slow
def test_paddle_is_within_the_lp_bounds():
    """Its float64 pools compute in float32, and its CPU has no 16-bit ones."""
    outcomes = judged("paddle", lp_cases(800, ["float32"], [1, 2], True))
    assert (outcomes["fail"], len(outcomes["pass"]) > 550) == ([], True)


def test_onnxruntime_is_within_the_quantised_bound_at_any_output_scale():
    outcomes = judged("onnxruntime", quantised_cases(300, True))
    assert (outcomes["fail"], len(outcomes["pass"])) == ([], 300)


def differences(case, dialect=PORTABLE, **parts):
    right = vars(expected(case, dialect))
    return compare(reference_for(case, dialect), Result(**right | parts))


def outcomes_of(case, dialect=PORTABLE, **parts):
    return [each.outcome for each in differences(case, dialect, **parts)]


@pytest.mark.parametrize("p", [1, 2, 3, 0.5, 1.5])
@pytest.mark.parametrize("dtype", inputs.FLOAT_DTYPES)
@pytest.mark.parametrize(("part", "roundoffs"), [("values", 80), ("gradient", 120)])
def test_an_lp_answer_that_is_slightly_off_fails_in_every_cell(p, dtype, part, roundoffs):
    case = Case("lp", (1, 2, 5, 5), dtype, fill="fractions", kernel=(2, 2), p=p, gradient=True)
    right = inputs.widened(getattr(expected(case), part))
    for sign in 1, -1:
        off = right * (1 + sign * roundoffs * inputs.RANGES[dtype].roundoff)
        (found,) = differences(case, **{part: off})
        assert (found.outcome, found.mask.all()) == ("fail", True)


@pytest.mark.parametrize(
    ("x", "fields", "dialect", "outcome"),
    [
        ([1, 2, -1], {"p": 1.5}, "torch", "unspecified"),  # The unread cell has no real power.
        ([1, 2, -1], {"p": 1.5}, "portable", "fail"),
        ([0, 0, 0], {"p": 2}, "torch", "fail"),
        ([0, 0], {"p": 2}, "paddle", "unspecified"),
        ([1, 0], {"p": 0.5}, "portable", "unspecified"),
        ([1, 0], {"p": 2}, "portable", "fail"),
        ([30, 40], {"p": 2, "dtype": "float16"}, "portable", "fail"),
        ([300, 400], {"p": 2, "dtype": "float16"}, "portable", "unspecified"),
    ],
)
def test_a_nan_in_an_lp_gradient_is_open_only_where_there_is_no_finite_one(
    x, fields, dialect, outcome
):
    case = Case.from_dict(line("lp", x, 2, stride=2, gradient=True, **fields))
    gradient = expected(case, dialect).gradient
    gradient.flat[-1] = np.nan
    assert outcomes_of(case, dialect_of(dialect), gradient=gradient) == [outcome]


def test_a_quantised_answer_has_one_right_value_but_at_a_tie():
    for case in quantised_cases(300, True):
        reference = reference_for(case, PORTABLE)
        at_tie = abs(reference.exact % 1 - 0.5) < 0.03
        assert (reference.high - reference.low <= at_tie).all()


def test_a_dialect_may_allow_further_steps():
    quantised = {"dtype": "int8", "quantization": {"scale": 1, "zero_point": 0}}
    case = Case.from_dict(line("avg", [10, 11], 2, **quantised))

    def passing(dialect):
        tried = (np.full((1, 1, 1), value) for value in range(5, 15))
        return [y.item() for y in tried if not differences(case, dialect, values=y)]

    assert passing(PORTABLE) == [10, 11]
    assert passing(PORTABLE.changed(quantized_steps=2)) == [8, 9, 10, 11, 12, 13]


def test_an_average_that_drifts_is_unspecified_and_its_error_is_stated():
    case = Case("global_avg", (1, 1, 2048, 2048), fill="constant")
    reference, x = reference_for(case, PORTABLE), case.values()

    def found(total):
        return compare(reference, Result(np.full((1, 1, 1, 1), total / np.float32(x.size))))

    (drift,) = found(x.cumsum()[-1])
    error = abs(x.cumsum()[-1] / x.size / 0.1 - 1)
    assert (drift.outcome, f"{error:.2%}" in drift.detail) == ("unspecified", True)
    assert found(x.sum()) == []  # numpy sums in pairs.
    assert [each.outcome for each in found(x.sum() * 2)] == ["fail"]


def running_means(x):
    """In float32, in three of the forms that people write."""
    means = np.zeros(3, np.float32)
    for k, cell in enumerate(x, 1):
        one, k = np.float32(1), np.float32(k)
        first, second, third = means
        means[0] = first + (cell - first) / k
        means[1] = (second * (k - one) + cell) * (one / k)
        means[2] = third * (one - one / k) + cell / k
    return means


@pytest.mark.parametrize("side", [5, 20, 64, 96, 256])
def test_a_long_exact_sum_has_a_tight_bound_that_blames_no_right_kernel(side):
    case = Case("global_avg", (1, 1, side, side), fill="mixed_4")
    x, count = case.values().ravel(), np.float32(side * side)

    def outcomes(mean):
        return outcomes_of(case, values=np.full((1, 1, 1, 1), mean, np.float32))

    rows = x.reshape(side, side).mean(1)
    right = [*running_means(x), *running_means(x[::-1]), (x / count).cumsum()[-1], rows.mean()]
    assert [outcomes(mean) for mean in right] == [[]] * len(right)
    assert outcomes(x.sum() / (count + 1 if side < 100 else count * 0.999)) == ["fail"]


def test_the_bound_stays_loose_where_a_prefix_sum_of_the_plane_would_round():
    def bounds_with(first_cell):
        x = (first_cell, *[0] * 200, 1)
        reference = reference_for(Case("avg", (1, 1, 202), input=x, kernel=(200,)), PORTABLE)
        return reference.bound[0, 0, -1], reference.loose_bound[0, 0, -1]

    tight, loose = bounds_with(3)
    assert tight < loose / 2
    assert bounds_with(0.1) == bounds_with(2**25) == (loose, loose)
