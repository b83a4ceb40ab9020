"""The oracle beside things that share no code with it."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
from hypothesis import assume, given
from plain_pool import PlainPool

from poolcheck import expected
from poolcheck.arrays import inputs
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.oracles import loops, windows
from poolcheck.oracles.reading import reference_for
from poolcheck.suites.strategies import cases


@given(cases(dtypes=["float64"]))
def test_gradients_are_finite_differences(case):
    assume(0 < case.cells <= 150)
    case = case.replace(input=None, fill="distinct", gradient=True)
    x, result = case.values().ravel(), expected(case)
    upstream, filled = inputs.upstream_gradient(result.values.shape), np.isfinite(result.values)

    def loss(moved):
        return (expected(case.replace(input=tuple(moved))).values * upstream)[filled].sum()

    slopes = [(loss(x + step) - loss(x - step)) / 0.25 for step in np.eye(x.size) / 8]
    np.testing.assert_allclose(result.gradient.ravel(), slopes, atol=1e-6)


@given(cases(ops=["avg", "adaptive_avg"], dtypes=["float64"]))
def test_an_average_is_far_more_exact_than_its_own_bound(case):
    assume(0 < case.cells <= 400)
    reference = reference_for(case.replace(input=None, fill="fractions"), PORTABLE)
    for at in np.argwhere(reference.taps > 0)[:20]:
        at = tuple(at)
        taps = reference.x[at[:2]][np.ix_(*reference.window(at[2:]))].ravel()
        exact = sum(map(Fraction, taps)) / int(reference.divisors[at[2:]])
        assert abs(Fraction(reference.values[at]) - exact) <= 0.4 * reference.bound[at]


def windows_of(case):
    """Each output's flat position, its input cells in the flat input, and its divisor."""
    plain, plane = PlainPool(), math.prod(case.input_shape[2:])
    found = plain.windows(case)
    pairs = list(zip(found.cells, plain.divisor(case, found).tolist(), strict=True))
    for number in range(case.cells // plane):
        for at, (cells, divisor) in enumerate(pairs):
            yield number * len(pairs) + at, (cells[cells >= 0] + number * plane).tolist(), divisor


def is_small(case):
    return 0 < case.cells * math.prod(case.kernel) <= 1500


@given(cases(quantized=True).filter(is_small))
def test_a_quantised_pool_allows_the_nearest_steps_and_no_other(case):
    reference, x = reference_for(case, PORTABLE), case.values().ravel().tolist()
    scale, zero, output_scale, output_zero = case.quantization
    ratio = Fraction(float(np.float32(scale))) / Fraction(float(np.float32(output_scale)))
    limits = inputs.RANGES[case.dtype][:2]
    for at, cells, divisor in windows_of(case):
        assert reference.open_elements().flat[at] == (not cells)
        if not cells:
            continue
        steps = [x[cell] - zero for cell in cells]
        pooled = max(steps) if case.is_max else Fraction(sum(steps), divisor)
        exact = pooled * ratio + output_zero
        size = abs(pooled) if case.is_max else Fraction(sum(map(abs, steps)), abs(divisor))
        reach = Fraction(1, 2) + ((1 if case.is_max else len(steps)) + 5) * ratio * size / 2**24
        reach += Fraction(256, 2**24)
        want = np.clip([math.ceil(exact - reach), math.floor(exact + reach)], *limits).tolist()
        assert [reference.low.flat[at], reference.high.flat[at]] == want


@given(cases(ops=["lp", "global_lp"], dtypes=["float64"]).filter(is_small))
def test_an_lp_pool_and_its_gradient_are_far_more_exact_than_their_bounds(case):
    assume(case.p != math.inf)
    x = inputs.generate("fractions", case.cells, "float64") * np.resize([9, -1, 0.01], case.cells)
    reference = reference_for(case.replace(input=tuple(x)), PORTABLE)
    upstream, gradient = inputs.upstream_gradient(reference.shape), [Decimal(0)] * case.cells
    with localcontext(prec=30):
        p, x = Decimal(case.p), list(map(Decimal, x))
        powers = [abs(value) ** p for value in x]
        for at, cells, _ in windows_of(case):
            total = sum(powers[cell] for cell in cells)
            y = Decimal(total) ** (1 / p)
            assert abs(Decimal(reference.values.flat[at]) - y) <= 0.4 * reference.bound.flat[at]
            for cell in cells:
                gradient[cell] += Decimal(upstream.flat[at]) * powers[cell] / x[cell] * y / total
        for exact, own, bound in zip(gradient, *(a.flat for a in reference.backward), strict=True):
            assert abs(Decimal(own) - exact) <= 0.4 * bound


@given(cases(ops=["max_unpool"], dtypes=["float32"]).filter(is_small))
def test_unpooling_keeps_each_windows_winner_and_nothing_else(case):
    case = case.replace(input=None, fill="distinct")
    x, want = case.values().ravel(), np.zeros(case.cells)
    for _, cells, _ in windows_of(case):
        winner = max(cells, key=x.__getitem__)
        want[winner] = x[winner]
    assert expected(case).values.ravel().tolist() == want.tolist()


def test_compiled_loops_give_what_interpreted_ones_do(monkeypatch):
    drawn = []

    @given(cases())
    def draw(case):
        if case.cells * math.prod(case.kernel) < 3000:
            drawn.append((case, expected(case)))

    draw()
    for module in loops, windows:
        for name, function in vars(module).items():
            if hasattr(function, "py_func"):
                monkeypatch.setattr(module, name, function.py_func)
    assert len(drawn) > 50
    for case, compiled in drawn:
        with np.errstate(all="ignore"):
            interpreted = expected(case)
        for part in "values", "indices", "gradient":
            if getattr(compiled, part) is not None:
                both = (inputs.widened(getattr(each, part)) for each in (compiled, interpreted))
                np.testing.assert_array_equal(*both)
