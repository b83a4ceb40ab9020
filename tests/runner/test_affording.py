"""The number of cases falls smoothly as a backend's cost rises."""

from itertools import pairwise

import pytest
from fake_process import fake_backend

from poolcheck.cases.space import Space
from poolcheck.runner import affording
from poolcheck.suites.blocks import DRAWN_SUITES
from poolcheck.suites.profiles import PROFILES


def planned(suite, profile, milliseconds):
    def in_blocks(cost):
        blocks = affording.affordable_blocks(suite, Space(), profile, 0, 0, cost)
        return sum(block.size for block in blocks)

    if not fake_backend(milliseconds=milliseconds).is_slow:
        return in_blocks(milliseconds)
    return affording.cover_size(suite, profile, milliseconds, in_blocks(20))


@pytest.mark.parametrize("profile", PROFILES)
def test_a_tenth_more_cost_never_takes_a_third_of_the_cases(profile):
    costs = [1.1**step for step in range(70)]
    counts = [sum(planned(s, PROFILES[profile], cost) for s in DRAWN_SUITES) for cost in costs]
    assert all(2 / 3 < dearer / cheaper < 1.02 for cheaper, dearer in pairwise(counts))
    assert counts[-1] * costs[-1] / 1000 < 1.3 * PROFILES[profile].seconds
