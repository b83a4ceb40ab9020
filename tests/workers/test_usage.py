"""Telling a sleeping process from a busy one, and from one that gets no core."""

import pytest

from poolcheck.workers.usage import Stopwatch, Usage


def waited(share_of_a_core, is_awake):
    """The stopwatch once 2 seconds are up, and the time on the clock. Both are of the time."""
    watch, clock, used = Stopwatch(2), 0.0, 0.0
    while not watch.is_up:
        clock, used = clock + 0.05, used + 0.05 * share_of_a_core(clock)
        watch.count(0.05, Usage(0, used, is_awake(clock)))
    return watch, clock


@pytest.mark.parametrize(
    ("share", "is_awake", "was_asleep", "on_the_clock"),
    [
        (0, False, True, 2),
        (0.01, False, True, 2),  # It polls.
        (1, True, False, 2),
        (1, False, False, 2),  # Another thread than its first is busy.
        (0.25, True, False, 8),  # It shares its core with three others.
        (0, True, False, 20),  # It is paused.
    ],
)
def test_waiting_for_a_core_hardly_counts(share, is_awake, was_asleep, on_the_clock):
    watch, clock = waited(lambda _: share, lambda _: is_awake)
    assert (watch.was_asleep, clock) == (was_asleep, pytest.approx(on_the_clock, abs=0.3))


def test_a_call_that_works_and_then_deadlocks_was_asleep():
    watch, _ = waited(lambda clock: clock < 0.5, lambda clock: clock < 0.5)
    assert (watch.was_asleep, watch.cpu_seconds) == (True, pytest.approx(0.5, abs=0.1))
