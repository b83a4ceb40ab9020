"""The gate's decision on one case, and the pins that it rests on."""

import numpy as np
import pytest
from driving import judged, line
from hypothesis import given
from hypothesis import strategies as st
from plain_pool import PlainPool

from poolcheck import Case
from poolcheck.oracles import bounds
from poolcheck.region import Clause
from poolcheck.runner.gate import Fault, Gate, pins
from poolcheck.suites.strategies import cases
from poolcheck.workers.wire import Answer

PADDED = line("avg", [1, 2, 4], 3, pads=1)
UNPADDED = line("avg", [1, 2, 4], 3)
WRONG, OTHERWISE = [1, 7 / 3, 2], [1, 7 / 3, 0]
CRASH, UNSUPPORTED = Answer("crash", "killed"), Answer("unsupported", "no")


def gate(*kinds, rule=""):
    region = (Clause(("avg", "padding")),)
    return Gate([Fault("pads", "pads", region, Case.from_dict(PADDED), [*kinds], rule=rule)])


def pin(case, answer):
    return pins.pin_of(judged(case, answer))


@pytest.mark.parametrize(
    ("pinned", "now", "red", "change"),
    [
        (None, WRONG, False, ""),
        (pins.NOT_RUN, WRONG, False, ""),
        (pin(PADDED, WRONG), WRONG, False, ""),
        (pins.ANYTHING, OTHERWISE, False, ""),
        (pin(PADDED, WRONG), OTHERWISE, True, "was wrong in another way"),
        (pin(PADDED, WRONG), WRONG[:2], True, "was wrong in another way"),
        (pin(PADDED, WRONG), CRASH, True, "was wrong in another way"),
        (
            pin(PADDED, WRONG),
            Answer("rejected", "KeyError", "call"),
            True,
            "was wrong in another way",
        ),
        (pins.RIGHT, WRONG, True, "was right"),
        (pins.UNSUPPORTED, WRONG, True, "was unsupported"),
        (pins.RIGHT, UNSUPPORTED, True, "was supported"),
        (pin(PADDED, WRONG), UNSUPPORTED, True, "was supported"),
        (pins.UNSUPPORTED, UNSUPPORTED, False, ""),
        (None, UNSUPPORTED, False, ""),
    ],
)
def test_a_case_inside_a_region(pinned, now, red, change):
    assert gate("value").decide(judged(PADDED, now), pinned)[:2] == (red, change)


@pytest.mark.parametrize("pinned", [None, pins.RIGHT, pins.ANYTHING, pin(UNPADDED, [0])])
def test_outside_every_region_no_pin_excuses_a_failure(pinned):
    assert gate("value").decide(judged(UNPADDED, [0]), pinned).is_red


def test_a_stray_write_may_crash_a_case_that_was_right_but_excuses_no_steady_error():
    assert not gate("crash").decide(judged(PADDED, CRASH), pins.RIGHT).is_red
    assert gate("crash").decide(judged(PADDED, WRONG), pins.RIGHT).is_red
    assert gate("crash").decide(judged(PADDED, Answer("timeout")), pins.RIGHT).is_red
    assert gate("value").decide(judged(PADDED, CRASH), pins.RIGHT).is_red


def test_an_error_of_rounding_may_move_between_cpus_but_not_grow():
    case = line("avg", [1000, 1001, 1003], 3, pads=1, dtype="float16")
    narrow = gate("value", rule="narrow-accumulator")
    assert not narrow.decide(judged(case, [1000.5, 1002.5, 1002]), pins.RIGHT).is_red
    assert narrow.decide(judged(case, [1000.5, 900, 1002]), pins.RIGHT).is_red


def test_a_float64_sum_that_is_kept_in_float32_may_round_otherwise_but_not_spread():
    case = line("avg", [0.1, 0.2, 0.4], 3, pads=1, dtype="float64")
    through = gate("value", rule="through-float32")
    one = np.float32([[[0.15, 0.7 / 3, 0.3]]])
    pinned, other = pin(case, one.astype(float)), np.nextafter(one, 1).astype(float)
    assert not through.decide(judged(case, other), pinned).is_red
    assert through.decide(judged(case, other * 1.001), pinned).is_red
    assert through.decide(judged(case, other), pins.RIGHT).is_red


def test_a_changed_open_answer_is_told_and_fails_nothing():
    case = line("max", [9, "nan", 1], 3)
    assert Gate().decide(judged(case, [9]), pin(case, [9]))[:2] == (False, "")
    assert Gate().decide(judged(case, [1]), pin(case, [9]))[:2] == (
        False,
        "was wrong in another way",
    )
    assert Gate().decide(judged(case, [1]), pins.RIGHT)[:2] == (False, "was right")


def test_the_wording_of_a_refusal_may_change_but_not_its_type():
    pinned = pin(PADDED, Answer("rejected", "ValueError: no pads", "call"))
    assert pins.matches(pinned, judged(PADDED, Answer("rejected", "ValueError: 1 pad", "call")))
    assert not pins.matches(pinned, judged(PADDED, Answer("rejected", "KeyError: 1", "call")))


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


@given(st.dictionaries(st.integers(0, 40), st.sampled_from(["-", "*", "?*", "9f3e01~-2.50"])))
def test_pins_survive_their_encoding(pinned):
    assert pins.decoded(pins.encoded(pinned)) == pinned


@pytest.mark.parametrize("p", [1.5, 3, 4])
def test_a_pin_holds_where_the_oracles_own_power_rounds_otherwise(monkeypatch, p):
    case, wrong = line("lp", [4, 1, 3, 2, 7], 2, p=p, dtype="float64"), [9, 9, 9, 9]
    pinned, interval = pin(case, wrong), bounds.lp_interval

    def wider(*arguments):
        low, high, error = interval(*arguments)
        return np.nextafter(low, 0), np.nextafter(high, np.inf), error

    monkeypatch.setattr(bounds, "lp_interval", wider)
    assert pin(case, wrong) != pinned
    assert pins.matches(pinned, judged(case, wrong))
    assert not pins.matches(pinned, judged(case, [9, 9, 9, 90]))
