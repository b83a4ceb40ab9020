"""What a worker's facts mean, and what each call is allowed."""

import pytest
from fake_process import (
    ASLEEP,
    BUSY,
    KILLED,
    SEGFAULT,
    at_length,
    case_of,
    fake_backend,
    raises,
)

from poolcheck.cases.space import Space
from poolcheck.runner.allowance import Question, allowance
from poolcheck.runner.answers import TaskAnswers
from poolcheck.runner.asking import Asker
from poolcheck.workers.process import Overgrown

CASES = [case_of(length) for length in range(1, 9)]
HUGE_STRIDE = case_of(2, stride=2**20)
HUGE_PADS = case_of(2, kernel=2**30, pads=2**29, stride=2**29)
STATES_LIMIT = {"space": Space.of({"limit": 2**31 - 1})}


def statuses(asker, questions):
    return [answer.status for answer in asker.until_death(questions)]


@pytest.mark.parametrize(
    ("events", "last", "stalls"),
    [
        ([ASLEEP], "timeout", 0),
        ([SEGFAULT], "crash", 0),
        ([BUSY], "returned", 1),
        ([KILLED], "returned", 1),
        ([BUSY, BUSY], "timeout", 0),
        ([KILLED, KILLED], "crash", 0),
    ],
)
def test_only_what_the_machine_may_have_caused_is_tried_again(events, last, stalls):
    asker = Asker(fake_backend(at_length({6: events})))
    assert statuses(asker, map(Question, CASES[:6])) == [*["returned"] * 5, last]
    assert asker.stalls == stalls


def test_the_second_try_comes_after_the_same_calls():
    backend = fake_backend(at_length({6: [BUSY]}))
    statuses(Asker(backend), map(Question, CASES))
    first, second = backend.workers
    assert first.requests == second.requests


@pytest.mark.parametrize("event", [ASLEEP, BUSY])
def test_a_brief_wait_proves_no_hang(event):
    asker = Asker(fake_backend(at_length({1: event})))
    assert statuses(asker, [Question(CASES[0], is_brief=True)]) == ["cut short"]


@pytest.mark.parametrize(
    ("case", "fields", "event", "if_drawn", "if_brought"),
    [
        (HUGE_STRIDE, {}, raises("IndexError"), "gave up", "rejected"),
        (HUGE_STRIDE, {}, ASLEEP, "gave up", "timeout"),
        (HUGE_STRIDE, {}, Overgrown(2**40), "gave up", "out of memory"),
        (HUGE_STRIDE, {}, SEGFAULT, "crash", "crash"),
        (HUGE_STRIDE, STATES_LIMIT, raises("IndexError"), "rejected", "rejected"),
        (HUGE_STRIDE, STATES_LIMIT, ASLEEP, "timeout", "timeout"),
        (HUGE_PADS, STATES_LIMIT, BUSY, "gave up", "timeout"),
        (HUGE_PADS, STATES_LIMIT, raises("MemoryError"), "gave up", "rejected"),
        (HUGE_PADS, STATES_LIMIT, raises("IndexError"), "rejected", "rejected"),
        (CASES[1], {}, raises("IndexError"), "rejected", "rejected"),
    ],
)
def test_a_huge_argument_excuses_only_a_case_that_we_drew(
    case, fields, event, if_drawn, if_brought
):
    asker = Asker(fake_backend(at_length({2: event}), **fields))
    found = [asker.answers([case], is_excusable=is_drawn)[0].status for is_drawn in (True, False)]
    assert found == [if_drawn, if_brought]


def test_a_pool_that_kills_a_shared_model_is_found_by_halves():
    def script(item, request):
        return SEGFAULT if item and any(each.case == CASES[6] for each in request) else None

    backend = fake_backend(script, batch=8)
    found = [answer.status for answer in Asker(backend).answers(CASES)]
    assert found == [*["returned"] * 6, "crash", "returned"]
    sizes = [len(request) for worker in backend.workers for request in worker.requests]
    assert sizes == [8, 4, 4, 2, 2, 1, 1]


def test_the_allowance_grows_smoothly_with_the_declared_cost():
    costs = 0.3, 49, 51, 700
    seconds = [allowance([Question(CASES[0])], fake_backend(milliseconds=c)).seconds for c in costs]
    assert seconds == pytest.approx([10, 11.5, 11.5, 31], abs=0.1)


def test_a_brief_wait_is_a_twentieth_unless_answers_have_been_slower():
    brief, backend = [Question(CASES[0], is_brief=True)], fake_backend()
    seconds = [allowance(brief, backend, slowest).seconds for slowest in (0, 2, 60)]
    assert seconds == pytest.approx([0.5, 6, 10], abs=0.05)


def test_only_an_excused_case_gets_little_time_and_memory():
    drawn, brought = (allowance([Question(HUGE_PADS, 1, d)], fake_backend()) for d in (True, False))
    assert (drawn.seconds < 1 < 10 < brought.seconds, drawn.memory < 2**28 < brought.memory) == (
        1,
        1,
    )


@pytest.mark.parametrize(("patience", "hangs"), [(0, [1]), (15, [1, 3]), (60, [1, 3, 5])])
def test_once_patience_is_spent_a_hang_gets_no_answer_at_all(patience, hangs):
    asker = Asker(fake_backend(at_length(dict.fromkeys((2, 4, 6), ASLEEP))))
    found = TaskAnswers(asker, list(map(Question, CASES)), [], patience)
    by_position = {each.position: each.answer.status for each in found}
    assert by_position == dict.fromkeys((0, 2, 4, 6, 7), "returned") | dict.fromkeys(
        hangs, "timeout"
    )
