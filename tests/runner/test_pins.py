"""A pin tells wrong answers apart, and holds when only the rounding changes."""

import re

import numpy as np
import pytest
from driving import judged, line
from hypothesis import assume, given
from hypothesis import strategies as st
from plain_pool import PlainPool

from poolcheck import Case
from poolcheck.oracles import bounds
from poolcheck.runner.gate import pins
from poolcheck.suites.strategies import cases


@st.composite
def wrong_averages(draw):
    """A case, and a kernel that sums in a given order and divides by one too few."""
    dtype = draw(st.sampled_from(["int8", "uint8", "float16", "float32", "float64"]))
    kernel, windows = draw(st.integers(2, 9)), draw(st.sampled_from([1, 3, 40, 3000]))
    fields = {"op": "avg", "input_shape": [1, draw(st.integers(1, 8)), kernel * windows]}
    fields |= {"kernel": kernel, "stride": kernel, "dtype": dtype}
    fields["fill"] = draw(st.sampled_from(["scattered", "fractions", "negative", "distinct"]))
    if "int" in dtype:
        fields |= {"quantization": {"scale": 0.5, "zero_point": 0}, "fill": "scattered"}
    case = Case.from_dict(fields)

    def answer(order):
        taps = case.values().reshape(1, -1, windows, kernel)[..., order]
        if "int" in dtype:  # Its errors are small and of both signs, so that their sum is near 0.
            return ((taps.sum(3) / kernel).round() + (-1) ** np.arange(windows)).astype(dtype)
        wide = np.promote_types(dtype, "f4")
        return (taps.cumsum(3, dtype=wide)[..., -1] / (kernel - 1)).astype(dtype)

    return case, answer


@given(wrong_averages(), st.randoms(), st.sampled_from(["zeros", "scaled", "shifted"]))
def test_a_pin_holds_in_another_order_and_breaks_for_another_answer(drawn, chance, change):
    case, answer = drawn
    order = list(range(case.kernel[0]))
    wrong = answer(order)
    first = judged(case, wrong)
    assume(first.outcome == "fail" and wrong.any())
    pin = pins.pin_of(first)
    assert re.fullmatch(pins.WORD, f"0:{pin}")
    chance.shuffle(order)
    assert pins.matches(pin, judged(case, answer(order)))

    other = wrong.copy()
    if change == "zeros":
        other[...] = 0
    elif change == "scaled":
        other = (wrong * (0.5 if wrong.dtype.kind in "iu" else 1.25)).astype(wrong.dtype)
    else:
        step = 3 if wrong.dtype.kind in "iu" else np.abs(case.values()).max() / 2
        tenth = chance.sample(range(other.size), -(-other.size // 10))
        other.flat[tenth] += np.array(step, other.dtype)
    changed = judged(case, other)
    assume(changed.outcome == "fail")
    assert not pins.matches(pin, changed)


@given(
    cases(ops=["avg", "adaptive_avg"], dtypes=["float32", "float64"]), st.randoms(), st.booleans()
)
def test_a_pin_holds_when_the_last_bit_differs_and_moves_when_a_cell_does(case, chance, cropped):
    case = case.replace(input=None, fill="fractions", gradient=False)
    with np.errstate(all="ignore"):
        wrong = PlainPool().forward(case, case.array()) * case.values().dtype.type(1.5)
    wrong = wrong[..., : wrong.shape[-1] - cropped]
    first = judged(case, wrong)
    usable = np.flatnonzero(np.isfinite(wrong) & (wrong != 0))
    if first.judgement.outcome != "fail" or not usable.size:
        return
    ends = np.reshape([chance.choice((-9, 9)) for _ in range(wrong.size)], wrong.shape)
    nudged = np.where(wrong == 0, wrong, np.nextafter(wrong, (wrong * ends).astype(wrong.dtype)))
    assert pins.matches(pins.pin_of(first), judged(case, nudged))
    if wrong.size < 50:
        changed = wrong.copy()
        changed.flat[chance.choice(usable)] *= 3
        assert not pins.matches(pins.pin_of(first), judged(case, changed))


def test_an_unwritten_element_hides_no_change_in_another():
    case = line("avg", [1, 2, 4, 8], 2)
    assert not pins.matches(pins.pin_of(judged(case, [1e36, 4, 6])), judged(case, [1e36, 4.01, 6]))


def test_extreme_values_excuse_another_answer_only_where_a_sum_overflows():
    case = line("avg", [3e38, 3e38, 4, 8], 2, stride=2)
    pin = pins.pin_of(judged(case, [3e38, 12]))
    assert pins.matches(pin, judged(case, [np.inf, 12]))
    assert not pins.matches(pin, judged(case, [3e38, 0]))
    assert not pins.matches(pin, judged(case, [np.nan, np.nan]))


def test_an_overflow_excuses_no_changed_input_and_is_pinned_beside_one():
    case = line("avg", [3e38, 3e38, 4, 8], 2, stride=2)
    also_changes_input = judged(case, [np.inf, 12], kept_input=False)
    assert not pins.matches(pins.pin_of(judged(case, [3e38, 12])), also_changes_input)
    assert pins.matches(pins.pin_of(also_changes_input), also_changes_input)


def test_an_update_replaces_a_released_pin_and_keeps_another_cpus_answer():
    result = judged(line("avg", [1, 2, 4], 3, pads=1), [1, 7 / 3, 2])
    released = "991bec~-30.74"  # As release 0.3.0 wrote it.
    assert pins.matches(released, result)
    assert pins.pin_of(result, f"{released}|x") == f"{pins.pin_of(result)}|x"


@given(
    st.dictionaries(st.integers(0, 40), st.sampled_from(["-", "x", "?*", "9f3e01ab~2,-1e-07,3"]))
)
def test_pins_survive_their_encoding(pinned):
    assert pins.decoded(pins.encoded(pinned)) == pinned


@pytest.mark.parametrize("p", [1.5, 3, 4])
def test_a_pin_holds_where_the_oracles_own_power_rounds_otherwise(monkeypatch, p):
    case, wrong = line("lp", [4, 1, 3, 2, 7], 2, p=p, dtype="float64"), [9, 9, 9, 9]
    pinned, interval = pins.pin_of(judged(case, wrong)), bounds.lp_interval

    def wider(*arguments):
        low, high, error = interval(*arguments)
        return np.nextafter(low, 0), np.nextafter(high, np.inf), error

    monkeypatch.setattr(bounds, "lp_interval", wider)
    assert pins.matches(pinned, judged(case, wrong))
    assert not pins.matches(pinned, judged(case, [9, 9, 9, 90]))
