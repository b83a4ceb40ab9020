"""Changed rules for the steps around a pool, which an optimiser may merge or lose."""

from __future__ import annotations

from collections.abc import Callable

from poolcheck.arrays import inputs
from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.cases.neighbours import inner_cells, pad_widths
from poolcheck.oracles import windows
from poolcheck.oracles.reading import Reading
from poolcheck.oracles.rules.clamp import EVERY_POOL
from poolcheck.oracles.rules.rule import Rule


def _merges_pad(counts_padding: bool) -> Callable[[Reading], Reading]:
    def change(reading: Reading) -> Reading:
        case, around = reading.case, reading.case.neighbours
        if not (around and around.pad):
            return reading
        fed = inner_cells(around, case.values())
        rest = around._replace(pad=(), pad_mode="constant", pad_value=0)
        axes = [
            axis._replace(length=length, begin=axis.begin + begin, end=axis.end + end)
            for axis, length, (begin, end) in zip(
                reading.axes, fed.shape[2:], pad_widths(around), strict=True
            )
        ]
        merged = reading._replace(
            case=case.replace(input_shape=fed.shape, input=inputs.numbers(fed), neighbours=rest),
            axes=tuple(axes),
            divided_by=windows.PADDED_TAPS if counts_padding else reading.divided_by,
        )
        # In ceil mode, a last window that starts in the border now starts in padding.
        return merged.resized() if reading.ceil_mode else merged

    return change


def _loses_clip(reading: Reading) -> Reading:
    around = reading.case.neighbours or Neighbours()
    if not around.clip:
        return reading
    return reading._replace(case=reading.case.replace(neighbours=around._replace(clip=())))


RULES = {
    "merges-pad": Rule(
        "the Pad before the pool becomes the pool's own padding, which a maximum skips and an "
        "average then counts",
        "sliding",
        _merges_pad(counts_padding=True),
    ),
    "merges-pad-uncounted": Rule(
        "the Pad before the pool becomes the pool's own padding, which its average does not count",
        "sliding",
        _merges_pad(counts_padding=False),
        one_with="merges-pad",
    ),
    "loses-activation": Rule(
        "the Relu or Clip after the pool is lost", EVERY_POOL, _loses_clip, ("value",)
    ),
}
