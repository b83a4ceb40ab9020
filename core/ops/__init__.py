"""The ops by name."""

from __future__ import annotations

from typing import NamedTuple

from poolcheck.ops import avg, lp, max, unpool
from poolcheck.ops.op import Op

OPS: dict[str, Op] = {
    op.name: op
    for op in (
        *(max.SLIDING, avg.SLIDING, max.ADAPTIVE, avg.ADAPTIVE, max.GLOBAL, avg.GLOBAL),
        *(lp.SLIDING, lp.GLOBAL, unpool.MAX_UNPOOL, max.FRACTIONAL),
    )
}
DEFAULT_OPS = tuple(name for name, op in OPS.items() if not op.opt_in)


class Variant(NamedTuple):
    """An op, quantised or not: the unit in which work is shared out and baselines cover."""

    op: str
    quantized: bool = False

    def __str__(self) -> str:
        return f"quantized {self.op}" if self.quantized else self.op

    @property
    def is_opt_in(self) -> bool:
        return self.quantized or OPS[self.op].opt_in

    @property
    def weight(self) -> int:
        """A quantised op has fewer options to cover."""
        return -(-OPS[self.op].weight // (1 + self.quantized))


VARIANTS = {
    str(variant): variant
    for quantized in (False, True)
    for variant in (Variant(name, quantized) for name, op in OPS.items() if op.dtypes(quantized))
}
