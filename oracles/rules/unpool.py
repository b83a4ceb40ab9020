"""Changed rules for max unpooling."""

from __future__ import annotations

import numpy as np

from poolcheck.oracles import bounds
from poolcheck.oracles.rules.rule import Rule, amending
from poolcheck.oracles.unpool import Unpool


def _adds(reference: Unpool) -> None:
    pooled = reference.pooled
    reference.values, sizes, wins = (
        reference.scattered(each, add=True) for each in (pooled, abs(pooled), np.ones_like(pooled))
    )
    rounding = bounds.gradient_bound(reference.case.dtype, sizes, wins)
    reference.bound = np.where((wins > 1) & np.isfinite(rounding), rounding, 0)


RULES = {
    "unpool-adds": Rule(
        "a cell that wins several windows gets their sum", (Unpool,), amending(_adds)
    ),
}
