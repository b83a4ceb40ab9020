"""The value of a case's `neighbours` field. `neighbours.py` says what follows from it."""

from __future__ import annotations

from typing import NamedTuple

PAD_MODES = ("constant", "reflect", "edge")


class Neighbours(NamedTuple):
    """The steps around a pool, in the order in which they run. Each of the three may be absent."""

    # A Pad before the pool. Its widths are all begins, then all ends.
    pad: tuple[int, ...] = ()
    pad_mode: str = "constant"
    pad_value: float = 0
    # A second pool, "max" or "avg". It pads both ends of an axis alike.
    next_op: str = ""
    next_kernel: tuple[int, ...] = ()
    next_stride: tuple[int, ...] = ()
    next_pads: tuple[int, ...] = ()
    # The ends of a Clip, which is a Relu if they are 0 and infinity.
    clip: tuple[float, ...] = ()

    @property
    def sizes(self) -> tuple[int, ...]:
        return (*self.pad, *self.next_kernel, *self.next_stride, *self.next_pads)
