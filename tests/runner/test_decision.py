"""The gate's decision on one case."""

import pytest
from driving import judged, line

from poolcheck import Case
from poolcheck.features.region import Clause
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import Fault, Unpinned, decide
from poolcheck.workers.wire import Answer

PADDED = line("avg", [1, 2, 4], 3, pads=1)
UNPADDED = line("avg", [1, 2, 4], 3)
# WRONG is what counting the pads gives.
RIGHT, WRONG, OTHERWISE = [1.5, 7 / 3, 3], [1, 7 / 3, 2], [1, 7 / 3, 0]
REFUSAL = Answer("rejected", "KeyError", "call")
CRASH, UNSUPPORTED = Answer("crash", "killed"), Answer("unsupported", "no")
HUNTED = Unpinned.HUNTED
NEEDING_A_RULE = Unpinned.NEWLY_OFFERED, Unpinned.NEW_PATH, pins.UNSUPPORTED, pins.ANY_UNSPECIFIED


def known(*kinds, region=("avg", "padding"), **fields):
    return [Fault("pads", "pads", (Clause(region),), Case.from_dict(PADDED), [*kinds], **fields)]


def pin(case, answer):
    return pins.pin_of(judged(case, answer))


@pytest.mark.parametrize(
    ("pinned", "now", "is_new", "change"),
    [
        (HUNTED, WRONG, False, ""),
        (HUNTED, REFUSAL, True, "was never recorded"),
        (Unpinned.OF_A_MODEL, WRONG, True, "was never recorded"),
        (Unpinned.NEWLY_OFFERED, WRONG, True, "was not offered"),
        (Unpinned.NEW_PATH, WRONG, True, "takes a new path"),
        (pins.ANY_UNSPECIFIED, WRONG, True, "was unspecified"),
        (pins.UNSUPPORTED, WRONG, True, "was not offered"),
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
        (pins.ANY_UNSPECIFIED, UNSUPPORTED, True, "was supported"),
        (pin(PADDED, WRONG), UNSUPPORTED, True, "was supported"),
        (pins.UNSUPPORTED, UNSUPPORTED, False, ""),
        (HUNTED, UNSUPPORTED, False, ""),
    ],
)
def test_a_case_inside_a_region(pinned, now, is_new, change):
    assert decide(judged(PADDED, now), pinned, known("value", "crash"))[:2] == (is_new, change)


@pytest.mark.parametrize("pinned", [*NEEDING_A_RULE, HUNTED])
def test_a_rule_excuses_its_very_answer_wherever_the_region_lies(pinned):
    faults = known("value", region=("max",), rule="counts-pads")
    assert not decide(judged(PADDED, WRONG), pinned, faults).is_new
    assert decide(judged(PADDED, OTHERWISE), pinned, faults).is_new


@pytest.mark.parametrize("pinned", [pins.RIGHT, Unpinned.OF_A_MODEL, pin(PADDED, OTHERWISE)])
def test_no_rule_excuses_a_case_that_got_worse(pinned):
    assert decide(judged(PADDED, WRONG), pinned, known("value", rule="counts-pads")).is_new


def test_a_pinned_wrong_answer_needs_an_entry_but_no_region():
    result, pinned = judged(UNPADDED, [0]), pin(UNPADDED, [0])
    assert not decide(result, pinned, known("value")).is_new
    assert decide(result, pinned, known("crash")).is_new
    assert decide(result, pinned, []).is_new


def test_in_a_hunt_a_region_needs_every_kind_of_the_failure():
    both = judged(PADDED | {"gradient": True}, WRONG, gradient=[0, 0, 0])
    assert decide(both, HUNTED, known("value")).is_new
    assert not decide(both, HUNTED, known("value", "gradient")).is_new
    assert decide(judged(UNPADDED, [0]), HUNTED, known("value")).is_new


@pytest.mark.parametrize("kind", ["value", "crash", "timeout"])
@pytest.mark.parametrize("status", ["crash", "timeout"])
def test_a_crash_or_a_hang_needs_a_fault_of_its_kind(kind, status):
    assert decide(judged(PADDED, Answer(status)), HUNTED, known(kind)).is_new == (kind != status)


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


def test_a_wait_that_was_cut_short_gets_no_pin_and_mends_nothing():
    stopped = judged(PADDED, Answer("gave up", "no answer in 0.5 s"))
    assert pins.pin_of(stopped) == pins.NO_PIN
    assert decide(stopped, pins.CRASH, known("crash"))[:2] == (False, "")
