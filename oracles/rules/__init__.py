"""Single changed rules. One under which the oracle gives a backend's output names the cause.

Baselines store the names. Where several rules fit equally well, the first is taken; they also
compose in this order: pads, then sizes, then divisors, then values.
"""

from poolcheck.oracles.rules import (
    avg,
    clamp,
    garbage,
    lp,
    max,
    precision,
    quantized,
    unpool,
    windows,
)

RULES = {
    name: rule
    for family in (windows, clamp, avg, max, quantized, lp, unpool, precision, garbage)
    for name, rule in family.RULES.items()
}
