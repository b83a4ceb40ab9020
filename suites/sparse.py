"""The one case of `large` whose input has more cells than an int32 can number."""

from __future__ import annotations

from poolcheck.arrays import inputs, sparse
from poolcheck.cases.case import Case
from poolcheck.cases.fields import Quantization
from poolcheck.cases.space import Space
from poolcheck.suites import draws, sizes
from poolcheck.suites.choices import choices_in

# By rank, a side at which the last window starts past cell 2^31. In 2D it fits a uint16.
_SIDES = (2**31 + 2, 46_342, 1292)


def past_int32(space: Space) -> list[Case]:
    """A window in each corner, of the first op that is offered, in its narrowest type."""
    for variant in space.variants:
        for choices in sizes.tuned_first(choices_in(space, variant)):
            rank, side = choices.rank, _SIDES[choices.rank - 1]
            case = Case(
                variant.op,
                (1, 1, *(side,) * rank),
                min(choices.options["dtype"], key=_preference),
                fill=sparse.FILL,
                kernel=(2,) * rank,
                stride=(side - 2,) * rank,
                auto_pad="NOTSET" if space.only("auto_pad", ["NOTSET"]) else "VALID",
                quantization=Quantization(1.0, 0, 1.0, 0) if variant.quantized else None,
                label="sparse-past-2-to-31",
            )
            if not sparse.LazyInput(case).fault() and draws.is_drawable(choices, case):
                return [case]
    return []


def _preference(dtype: str) -> tuple[bool, int]:
    """Some backends are handed bfloat16 as a copy in float32."""
    return dtype == "bfloat16", inputs.numpy_dtype(dtype).itemsize
