"""Changed rules for max unpooling."""

from __future__ import annotations

import numpy as np

from poolcheck.oracles import bounds
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.rules.rule import Rule, amending
from poolcheck.oracles.unpool import Unpool


def _adds(reference: Unpool) -> None:
    pooled = reference.pooled
    reference.values, sizes, wins = (
        reference.scattered(each, add=True) for each in (pooled, abs(pooled), np.ones_like(pooled))
    )
    rounding = bounds.gradient_bound(reference.case.dtype, sizes, wins)
    reference.bound = np.where((wins > 1) & np.isfinite(rounding), rounding, 0)


def _gradient_to_all(reading: Reading) -> Reading:
    def amend(reference: Unpool) -> None:
        due = reference.gathered(reference.upstream)
        reference.backward = reference.backward._replace(gradient=due)

    # Where no two windows share a cell, a failure is another fault, and must not be filed here.
    can_share = "overlapping windows" in reading.case.windows.features
    return reading.amended(amend) if can_share and reading.case.gradient else reading


RULES = {
    "unpool-gradient-to-all": Rule(
        "every window that chose a cell gets its whole gradient, though only one is written there",
        (Unpool,),
        _gradient_to_all,
        ("gradient",),
    ),
    "unpool-adds": Rule(
        "a cell that wins several windows gets their sum", (Unpool,), amending(_adds)
    ),
}
