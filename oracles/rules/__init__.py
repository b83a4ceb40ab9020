"""Single changed rules. One under which the oracle gives a backend's output names the cause.

Baselines store the names. Where several rules fit equally well, the first is taken; they also
compose in this order: pads, then sizes, then divisors, then values.
"""

from poolcheck.oracles.rules import (
    avg,
    clamp,
    fractional,
    garbage,
    lp,
    max,
    neighbours,
    precision,
    quantized,
    unpool,
    windows,
)

_FAMILIES = (
    *(windows, fractional, neighbours, clamp, avg, max),
    *(quantized, lp, unpool, precision, garbage),
)
RULES = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}
