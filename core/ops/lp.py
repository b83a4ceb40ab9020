"""The p-norm of each window."""

from __future__ import annotations

import math
from functools import partial

from poolcheck.ops.op import Op


def _features(p: float) -> dict[str, object]:
    return {
        "p other than 1": p != 1,
        "fractional p": math.isfinite(p) and p % 1,
        "infinite p": p == math.inf,
        "p 0": p == 0,
        "negative p": p < 0,
    }


_lp = partial(
    Op,
    family="lp",
    options={"p": (1, 1, 2, 2, 2, 3, 4, 0.5, 1.5, math.inf)},
    features=_features,
    invalid_options=(("p", 0), ("p", -1)),
    required=("p",),
    # Where no absolute value is taken, most windows with a negative cell have no one answer.
    favoured_fills=("positive", "positive", "fractions"),
    opt_in=True,
)

SLIDING = _lp("lp", windows="sliding", weight=4)
GLOBAL = _lp("global_lp", windows="global", weight=1)
