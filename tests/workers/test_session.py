"""A session reports what its worker did, and draws no conclusion."""

import pytest
from fake_process import ASLEEP, BUSY, RETURNED, SEGFAULT, at_length, case_of, fake_backend

from poolcheck import UsageError
from poolcheck.workers.process import Allowance, Exited, Message, Overgrown, Stopped
from poolcheck.workers.session import Session
from poolcheck.workers.wire import Answer, Item

ALLOWED = Allowance(7, 2**20)
ITEMS = [Item(case_of(length), {}, 1, 100, False) for length in (1, 2, 3)]


@pytest.mark.parametrize(
    ("event", "fact"),
    [
        (ASLEEP, ASLEEP),
        (BUSY, BUSY),
        (SEGFAULT, Answer("crash", "killed by SIGSEGV; its last output: oops")),
        (Exited(0), Answer("crash", "exited with status 0; its last output: oops")),
        (Message(("crash", "it writes astray")), Answer("crash", "it writes astray")),
        (Overgrown(2**40), Answer("out of memory", "it kept taking memory, and was stopped")),
    ],
)
def test_a_death_is_the_last_fact_and_the_next_call_gets_a_new_worker(event, fact):
    session = Session(backend := fake_backend(at_length({2: event})))
    assert list(session.call(ITEMS, ALLOWED)) == [RETURNED, fact]
    assert list(session.call(ITEMS[2:], ALLOWED)) == [RETURNED]
    assert [worker.is_killed for worker in backend.workers] == [True, False]
    assert backend.workers[0].allowances == [ALLOWED, ALLOWED]


@pytest.mark.parametrize("event", [Message(("error", "the disk is full")), Exited(-25)])
def test_our_own_trouble_and_that_of_a_ulimit_blame_no_backend(event):
    with pytest.raises(UsageError, match="cannot be judged"):
        list(Session(fake_backend(at_length({1: event}))).call(ITEMS, ALLOWED))


@pytest.mark.parametrize(("event", "status"), [(None, None), (SEGFAULT, "crash")])
def test_a_worker_may_die_only_at_exit(event, status):
    session = Session(fake_backend(at_length({None: event})))
    list(session.call(ITEMS, ALLOWED))
    death = session.retire(ALLOWED)
    assert (death and death.status, session.is_alive) == (status, False)


def test_past_its_deadline_it_starts_no_worker():
    with pytest.raises(Stopped):
        list(Session(backend := fake_backend(), deadline=1).call(ITEMS, ALLOWED))
    assert backend.workers == []
