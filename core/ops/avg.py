"""The average of each window."""

from __future__ import annotations

from functools import partial

from poolcheck.ops.op import Op


def _features(count_include_pad: bool, divisor_override: int | None) -> dict[str, object]:
    return {
        "pads counted": count_include_pad,
        "pads not counted": not count_include_pad,
        "divisor_override": divisor_override is not None,
        "negative divisor": (divisor_override or 0) < 0,
        "divisor 0": divisor_override == 0,
    }


_avg = partial(Op, family="avg", can_be_quantized=True)

SLIDING = _avg(
    "avg",
    windows="sliding",
    weight=7,
    options={"count_include_pad": (False, True), "divisor_override": (None,) * 14 + (1, 2, 5, -3)},
    features=_features,
    invalid_options=(("divisor_override", 0),),
)
ADAPTIVE = _avg("adaptive_avg", windows="adaptive", weight=2)
GLOBAL = _avg("global_avg", windows="global", weight=1)
