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
from poolcheck.runner.gate.decision import Fault, decide, pins
from poolcheck.suites.strategies import cases
from poolcheck.workers.wire import Answer

PADDED = line("avg", [1, 2, 4], 3, pads=1)
UNPADDED = line("avg", [1, 2, 4], 3)
RIGHT, WRONG, OTHERWISE = [1.5, 7 / 3, 3], [1, 7 / 3, 2], [1, 7 / 3, 0]
REFUSAL = Answer("rejected", "KeyError", "call")
CRASH, UNSUPPORTED = Answer("crash", "killed"), Answer("unsupported", "no")


def known(*kinds, **fields):
    region = (Clause(("avg", "padding")),)
    return [Fault("pads", "pads", region, Case.from_dict(PADDED), [*kinds], **fields)]


def pin(case, answer):
    return pins.pin_of(judged(case, answer))


@pytest.mark.parametrize(
    ("pinned", "now", "is_new", "change"),
    [
        (None, WRONG, False, ""),
        (pins.ANY_OPEN, WRONG, False, ""),
        (pins.UNSUPPORTED, WRONG, False, ""),
        (pin(PADDED, WRONG), WRONG, False, ""),
        (pin(PADDED, WRONG), OTHERWISE, True, "was wrong in another way"),
        (pin(PADDED, WRONG), WRONG[:2], True, "was wrong in another way"),
        (pin(PADDED, WRONG), CRASH, True, "was wrong in another way"),
        (pin(PADDED, WRONG), REFUSAL, True, "was wrong in another way"),
        (pin(PADDED, CRASH), WRONG, True, "was wrong in another way"),
        (pin(PADDED, CRASH), Answer("timeout"), True, "was wrong in another way"),
        (pin(PADDED, CRASH), Answer("out of memory"), False, ""),
        (pin(PADDED, REFUSAL), Answer("rejected", "ValueError: other", "build"), False, ""),
        (pin(PADDED, WRONG), RIGHT, False, "was wrong"),
        (pins.RIGHT, WRONG, True, "was right"),
        (pins.RIGHT, CRASH, True, "was right"),
        (pins.RIGHT, UNSUPPORTED, True, "was supported"),
        (pins.ANY_OPEN, UNSUPPORTED, True, "was supported"),
        (pin(PADDED, WRONG), UNSUPPORTED, True, "was supported"),
        (pins.UNSUPPORTED, UNSUPPORTED, False, ""),
        (None, UNSUPPORTED, False, ""),
    ],
)
def test_a_case_inside_a_region(pinned, now, is_new, change):
    assert decide(judged(PADDED, now), pinned, known("value", "crash"))[:2] == (is_new, change)


@pytest.mark.parametrize("pinned", [None, pins.RIGHT, pins.ANY_OPEN, pin(UNPADDED, [0])])
def test_outside_every_region_no_pin_excuses_a_failure(pinned):
    assert decide(judged(UNPADDED, [0]), pinned, known("value")).is_new


@pytest.mark.parametrize("kind", ["value", "crash", "timeout"])
@pytest.mark.parametrize("status", ["crash", "timeout"])
def test_a_crash_or_a_hang_needs_a_fault_of_its_kind(kind, status):
    assert decide(judged(PADDED, Answer(status)), None, known(kind)).is_new == (kind != status)


def test_a_flaky_entry_excuses_its_own_kinds_in_its_own_region():
    faults = known("value", flaky=True)
    assert decide(judged(PADDED, WRONG), pins.RIGHT, faults) == (False, "", ("pads",), True)
    assert decide(judged(PADDED, REFUSAL), pins.RIGHT, faults).is_new
    assert decide(judged(PADDED, UNSUPPORTED), pins.RIGHT, faults).is_new
    assert decide(judged(UNPADDED, [0]), pins.RIGHT, faults).is_new
    assert decide(judged(PADDED, RIGHT), pin(PADDED, WRONG), faults).change == ""


def test_a_changed_open_answer_is_told_and_fails_nothing():
    case = line("max", [9, "nan", 1], 3)
    assert decide(judged(case, [9]), pin(case, [9]), [])[:2] == (False, "")
    assert decide(judged(case, [1]), pin(case, [9]), [])[:2] == (False, "was wrong in another way")
    assert decide(judged(case, [1]), pins.RIGHT, [])[:2] == (False, "was right")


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


@given(st.dictionaries(st.integers(0, 40), st.sampled_from(["-", "x", "?*", "9f3e01~-2.50"])))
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
