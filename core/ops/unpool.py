"""The inverse of a max pool. The case describes the pool; the backend only undoes it."""

from __future__ import annotations

from poolcheck.ops.op import Op

MAX_UNPOOL = Op(
    "max_unpool",
    family="unpool",
    windows="sliding",
    weight=2,
    has_gradient=False,
    inverts=True,
    never_drawn=("empty window", "dropped window", "dilation", "auto_pad", "invalid"),
    opt_in=True,
)
