"""Seeded random cases, and a comparison of the kernels with the oracle."""

import math
import random
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from poolcheck import Case, InvalidPool, expected, kernels
from poolcheck.kernels import lp, running, scatter

OPS = ("max", "avg", "adaptive_max", "adaptive_avg", "global_max", "global_avg")
FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int8", "uint8", "int32", "int64")
LAYOUTS = ("contiguous", "channels_last", "transposed")
INTEGER_FILLS = ("distinct", "positive", "negative", "ties", "extremes")
FILLS = (*INTEGER_FILLS, "fractions", "nan", "infinities", "negative_infinity", "subnormal")


def random_fields(draw, op, lengths):
    def each(*choices):
        return tuple(draw.randint(1, draw.choice(choices)) for _ in lengths)

    if op.startswith("adaptive"):
        return {"output_size": each(3, 8, 40 // len(lengths))}
    if op.startswith("global"):
        return {}
    fields = {"ceil_mode": draw.random() < 0.4}
    if draw.random() < 0.3:  # As networks have them, which is what the tuned paths are for.
        kernel, stride = draw.choice([(2, 2), (3, 2), (3, 1), (3, 3), (5, 1), (5, 3), (4, 4)])
        fields["pads"] = (draw.choice([0, kernel // 2]),) * 2 * len(lengths)
        fields |= {"kernel": (kernel,) * len(lengths), "stride": (stride,) * len(lengths)}
    else:
        kernel = each(3, 5, 9, 90 // len(lengths) ** 2 + 6)
        fields |= {"kernel": kernel, "stride": each(1, 2, 4, 9), "dilation": each(1, 1, 4)}
        if draw.random() < 0.2:
            fields["auto_pad"] = draw.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
        elif draw.random() < 0.7:
            fields["pads"] = tuple(draw.randint(0, taps + 1) for taps in kernel * 2)
    if op == "avg":
        fields["count_include_pad"] = draw.random() < 0.5
        fields["divisor_override"] = draw.choice([None, None, None, 7, -3])
    return fields


def random_case(draw, ops):
    while True:
        op, rank = draw.choice(ops), draw.randint(1, 3)
        longest = draw.choice([(8, 70, 400, 9000), (6, 20, 90, 200), (4, 9, 20, 40)][rank - 1])
        lengths = tuple(draw.randint(1, longest) for _ in range(rank))
        shape = (draw.randint(1, 3), draw.choice([1, 1, 2, 3, 9, 17, 35, 70, 150]), *lengths)
        is_max = op.endswith("max")
        dtype = draw.choice(("float32", *FLOATS, *INTEGERS * is_max))
        case = Case(
            op,
            shape,
            dtype,
            fill=draw.choice(FILLS if dtype in FLOATS else INTEGER_FILLS),
            layout=draw.choice(LAYOUTS),
            return_indices=is_max and draw.random() < 0.4,
            gradient=dtype in FLOATS and draw.random() < 0.6,
            **random_fields(draw, op, lengths),
        )
        taps = math.prod(case.kernel) // math.prod(case.stride) + 8
        if math.prod(shape) * taps < 1e6 and is_valid(case):
            return case


def is_valid(case):
    try:
        expected(case.replace(input_shape=(1, 1, *case.input_shape[2:]), gradient=False))
    except InvalidPool:
        return False
    return True


def arguments_of(case):
    names = ["output_size"] * case.op.startswith("adaptive")
    if case.op in ("max", "avg"):
        names = ["kernel", "stride", "dilation", "pads", "auto_pad", "ceil_mode"]
    names += ["count_include_pad", "divisor_override"] * (case.op == "avg")
    return {name: getattr(case, name) for name in names}


def laid_out(array, layout):
    order = list(range(array.ndim))
    if layout == "channels_last":
        order.append(order.pop(1))
    elif layout == "transposed":
        order[-2:] = order[:-3:-1]
    return array.transpose(order).copy().transpose(np.argsort(order))


def oracle_on(case, x, **changes):
    """The oracle's answer for the case's windows over other values, in float64."""
    values = tuple(x.astype(np.float64).ravel().tolist())
    plain = {"dtype": "float64", "input": values, "gradient": False, "return_indices": False}
    with np.errstate(all="ignore"):
        return expected(case.replace(**plain | changes))


def assert_close(got, want, error, case, left_open=False):
    """Within `error`, and the rounding of both to their type."""
    limits = ml_dtypes.finfo(got.dtype)
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        bound = error + float(limits.eps) * np.abs(want) + 2 * float(limits.smallest_subnormal)
        close = (got == want) | (np.abs(got - want) <= np.nan_to_num(bound))
    assert got.shape == want.shape, case
    assert (close | (np.isnan(got) & np.isnan(want)) | left_open).all(), case


def assert_averages(got, want, case, x):
    limits = ml_dtypes.finfo(x.dtype)
    sizes = np.nan_to_num(np.abs(x.astype(np.float64)), nan=0, posinf=0)
    mean_size = np.abs(oracle_on(case, sizes).values)
    taps = math.prod(case.kernel or case.input_shape[2:])
    summed = np.finfo(np.float64 if x.itemsize == 8 else np.float32)
    with np.errstate(all="ignore"):
        overflows = mean_size * max(taps, 7) > float(limits.max) / 2
    assert_close(got, want, (taps + 3) * float(summed.eps) / 2 * mean_size, case, overflows)


def assert_unpools(values, indices, shape, case):
    planes = shape[0] * shape[1], math.prod(shape[2:])
    want = np.zeros(planes, values.dtype)
    if want.size:
        np.put_along_axis(want, *(a.reshape(planes[0], -1) for a in (indices, values)), axis=1)
    assert kernels.max_unpool(values, indices, shape).tobytes() == want.tobytes(), case


def assert_conforms(case, arrange=None):
    """`arrange` puts each array passed to the kernels in memory; by default the layout does."""
    arrange = arrange or (lambda array: laid_out(array, case.layout))
    case = case.replace(unbatched=False)
    want, x, fields = expected(case), arrange(case.values()), arguments_of(case)
    forward = getattr(kernels, f"{case.op}_pool")
    if case.return_indices:
        values, fields["indices"] = forward(x, return_indices=True, **fields)
        assert fields["indices"].dtype == np.int64
        assert np.array_equal(fields["indices"], want.indices), case
        if (want.indices >= 0).all():
            assert_unpools(values, fields["indices"], x.shape, case)
    else:
        values = forward(x, **fields)
    assert (values.shape, values.dtype) == (want.values.shape, x.dtype), case
    if case.op.endswith("max"):
        both = [
            each if each.dtype.kind in "iu" else each.astype("f8") for each in (values, want.values)
        ]
        assert np.array_equal(*both, equal_nan=True), case
    else:
        assert_averages(values, want.values, case, x)
    if case.gradient:
        # The oracle's upstream gradient. It is positive, so no sum of shares cancels.
        upstream = (np.arange(values.size) % 61 + 1).reshape(values.shape).astype(x.dtype)
        gradient = getattr(kernels, f"{case.op}_pool_backward")(x, arrange(upstream), **fields)
        assert gradient.dtype == x.dtype, case
        shares = min(math.prod(case.kernel or values.shape[2:]), math.prod(values.shape[2:]))
        roundoff = (shares + 3) * 2.0 ** (-53 if x.itemsize == 8 else -24)
        error = roundoff * np.abs(want.gradient.astype(np.float64))
        assert_close(gradient, want.gradient, error, case)
    assert x.tobytes() == case.values().tobytes(), case


def assert_quantised(case, draw, arrange=None):
    """The case's windows over random stored integers, with random scales and zero points."""
    limits = np.iinfo(draw.choice([np.int8, np.uint8]))
    stored = np.random.default_rng(draw.getrandbits(32)).integers(
        draw.choice([limits.min, limits.max - 2]), limits.max + 1, case.input_shape, limits.dtype
    )
    zero, output_zero = (draw.randint(limits.min, limits.max) for _ in range(2))
    scale, output_scale = (float(np.float32(draw.uniform(0.01, 0.1))) for _ in range(2))
    if draw.random() < 0.5:
        output_scale, output_zero = scale, zero
    x = arrange(stored) if arrange else laid_out(stored, case.layout)
    fields = (
        arguments_of(case) | {"return_indices": True} if case.return_indices else arguments_of(case)
    )
    got = getattr(kernels, f"{case.op}_pool")(
        x, quantization=(scale, zero, output_scale, output_zero), **fields
    )
    want = oracle_on(case, stored.astype(int) - zero, return_indices=case.return_indices)
    if case.return_indices:
        got, indices = got
        assert np.array_equal(indices, want.indices), case
    exact = np.where(np.isnan(want.values), 0, want.values) * (scale / output_scale) + output_zero
    assert (got.shape, got.dtype) == (exact.shape, x.dtype), case
    # Sums of integers are exact, so only a few roundings stand between the two.
    assert (np.abs(got - np.clip(exact, limits.min, limits.max)) <= 0.5 + 1e-4).all(), case


def assert_lp(case, p, arrange=None):
    """`case` is an average, whose windows the oracle sums for the definition of a norm."""
    arrange = arrange or (lambda array: laid_out(array, case.layout))
    x = arrange(case.values())
    fields = arguments_of(case.replace(op=case.op.replace("avg", "max")))
    got = (kernels.lp_pool if fields else kernels.global_lp_pool)(x, p=p, **fields)
    assert got.dtype == x.dtype, case
    case = case.replace(op="avg", kernel=case.kernel or case.input_shape[2:])
    sizes, taps, limits = (
        np.abs(x.astype(np.float64)),
        math.prod(case.kernel),
        ml_dtypes.finfo(x.dtype),
    )
    if p == math.inf:
        largest = oracle_on(case, sizes, op="max", count_include_pad=False, divisor_override=None)
        assert np.array_equal(got.astype("f8"), np.maximum(largest.values, 0), equal_nan=True), case
        return
    with np.errstate(all="ignore"):
        total = oracle_on(case, sizes**p, divisor_override=1).values
        want = total ** (1 / p)
        roundoff = 2.0 ** (-53 if x.itemsize == 8 else -24)
        high = (total * (1 + (taps + 7) * roundoff) + 2 * taps * float(limits.tiny)) ** (1 / p)
        error = np.nan_to_num(high - want + want * roundoff * (4 + 4 * np.abs(np.log(want))))
        overflows = np.maximum(total, high) > float(limits.max) / 2
    assert_close(got, want, error, case, overflows)
    if case.gradient and np.isfinite(sizes).all() and case.fill not in ("extremes", "subnormal"):
        upstream = arrange((np.arange(got.size) % 7 + 1).reshape(got.shape).astype(x.dtype))
        backward = kernels.lp_pool_backward if fields else kernels.global_lp_pool_backward
        with np.errstate(all="ignore"):
            shares = np.where(total == 0, 0, upstream.astype(np.float64) * want ** (1 - p))
            # The gradient of a sum, which `assert_conforms` holds to the oracle.
            spread = kernels.avg_pool_backward(
                sizes, shares, **arguments_of(case) | {"divisor_override": 1}
            )
            slopes = np.where(sizes == 0, 0, np.sign(x.astype(np.float64)) * sizes ** (p - 1))
            wanted = (spread * slopes).astype(x.dtype)
        error = np.abs(spread * slopes) * (3 * taps + 40) * roundoff
        assert_close(backward(x, upstream, p=p, **fields), wanted, error, case)


@pytest.fixture
def random_cases():
    def generate(seed, count, ops=OPS + OPS[:2] * 3):
        draw = random.Random(seed)
        return (random_case(draw, ops) for _ in range(count))

    return generate


@pytest.fixture
def check():
    return assert_conforms


@pytest.fixture
def check_quantised():
    draw = random.Random(0)
    return lambda case, arrange=None: assert_quantised(case, draw, arrange)


@pytest.fixture
def check_lp():
    return assert_lp


@pytest.fixture
def lay_out():
    return laid_out


@pytest.fixture
def programs(monkeypatch):
    """Collects the program of every call, which says what path the call took."""
    seen = []

    def recording(choose, *arguments):
        seen.append(choose(*arguments))
        return seen[-1]

    for module, name in (
        (running, "program_for"),
        (lp, "program_for"),
        (scatter, "scatter_program"),
    ):
        monkeypatch.setattr(module, name, partial(recording, getattr(module, name)))
    return seen
