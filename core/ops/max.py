"""The maximum of each window, and where it lies."""

from __future__ import annotations

from functools import partial

from poolcheck.ops.op import Op

_max = partial(
    Op,
    family="max",
    options={"return_indices": (False, False, True)},
    features=lambda return_indices: {"indices": return_indices, "no indices": not return_indices},
    takes_integers=True,
    can_be_quantized=True,
)

SLIDING = _max("max", windows="sliding", weight=8)
ADAPTIVE = _max("adaptive_max", windows="adaptive", weight=2)
GLOBAL = _max("global_max", windows="global", weight=1)
FRACTIONAL = _max(
    "fractional_max",
    windows="fractional",
    weight=2,
    ranks=(2, 3),
    takes_integers=False,
    can_be_quantized=False,
    opt_in=True,
)
