"""The `search` suite: what Hypothesis draws, each draw in several variants."""

from __future__ import annotations

import random
import threading

import hypothesis
from hypothesis.errors import Unsatisfiable

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import draws, strategies
from poolcheck.suites.choices import Choices, choices_in

_CASES_A_DRAW = 16
_drawing = threading.Lock()


def block(space: Space, variant: Variant, seed: int, index: int, count: int) -> list[Case]:
    """A draw costs far more than a run, so its windows are run under other options as well."""
    key = f"search {variant} {seed} {index}"
    ranks, pick = choices_in(space, variant), draws.seeded(key)
    found: list[Case] = []
    for case in _drawn(ranks, -(-count // _CASES_A_DRAW), random.Random(key).getrandbits(64)):
        choices = next(each for each in ranks if each.rank == case.rank)
        found.append(case)
        for _ in range(2 if case.cells < 500 else 0):
            if draws.is_drawable(choices, other := draws.with_options(pick, choices, case)):
                found += draws.in_other_fills(pick, choices, other, 4)
        # Hypothesis draws in clumps, which these fill the gaps between.
        for hostile in False, True, True:
            if other_windows := draws.draw(pick, choices := pick(ranks), pick(strategies.SIZES)):
                if hostile:
                    found.append(strategies.with_hostile_input(pick, choices, other_windows))
                else:
                    found += draws.in_other_fills(pick, choices, other_windows, 6)
    return list(dict.fromkeys(found))


def _drawn(ranks: list[Choices], count: int, seed: int) -> list[Case]:
    drawn: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # Not whichever a host test suite has loaded.
        max_examples=count + 1,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.cases_among([ranks]))
    def collect(case: Case) -> None:
        drawn.append(case)

    with _drawing:
        try:
            if ranks:
                collect()
        except Unsatisfiable:
            return []
    return drawn[1:]  # The first is always the simplest.
