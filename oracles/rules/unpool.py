"""Changed rules for max unpooling."""

from __future__ import annotations

from poolcheck.oracles.rules.rule import Rule, amending
from poolcheck.oracles.unpool import Unpool


def _adds(reference: Unpool) -> None:
    reference.values = reference.scattered(reference.chosen, add=True)


RULES = {
    "unpool-adds": Rule(
        "a cell that wins several windows gets their sum", (Unpool,), amending(_adds)
    ),
}
